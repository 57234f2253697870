# SPDX-License-Identifier: MIT

VERSION := 0.1.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
BUILD ?= build

CFLAGS ?= -O2 -g
CLANG ?= clang
PKG_CONFIG ?= pkg-config

WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wundef -Wvla \
	-Wmissing-prototypes -Wstrict-prototypes -Wwrite-strings $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
PROJECT_CPPFLAGS := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DPROJECT_VERSION='"$(VERSION)"'
COMPILE = $(CC) -std=gnu11 $(PROJECT_CPPFLAGS) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) \
	$(CFLAGS) $(OBJECT_FLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install clean
all:

# The build tree is laid out like an installation, so programs find each other alike in both.
include userlib/build.mk
include $(wildcard userlib/adapters/*/build.mk bpf/build.mk)
include daemon/build.mk
include $(wildcard systemd/build.mk docs/build.mk tests/build.mk)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
