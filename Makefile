# SPDX-License-Identifier: MIT

VERSION := 0.7.0

PREFIX ?= /usr/local
# Units and jitdump.pc need absolute paths, and not every shell expands the ~ in PREFIX=~/x.
override PREFIX := $(abspath $(patsubst ~/%,$(HOME)/%,$(PREFIX)))
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
LIBEXECDIR ?= $(PREFIX)/libexec
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSTEM_PREFIX := $(filter /usr /usr/local,$(PREFIX))
SYSCONFDIR ?= $(if $(SYSTEM_PREFIX),,$(PREFIX))/etc
BUILD ?= build

# make would take such a path for two, and install or remove the wrong files.
$(foreach name,DESTDIR PREFIX BINDIR LIBDIR LIBEXECDIR INCLUDEDIR DATADIR MANDIR DOCDIR UNITDIR \
	SYSUSERSDIR SYSCONFDIR,$(if $(word 2,$($(name))),$(error $(name) must not contain a space)))

CFLAGS ?= -O2 -g
CLANG ?= clang
PKG_CONFIG ?= pkg-config

WARNINGS = -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wundef -Wvla \
	-Wmissing-prototypes -Wstrict-prototypes -Wwrite-strings $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
PROJECT_CPPFLAGS := -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DPROJECT_VERSION='"$(VERSION)"'
COMPILE = $(CC) -std=gnu11 $(PROJECT_CPPFLAGS) $(INCLUDES) $(CPPFLAGS) $(WARNINGS) $(SANITIZERS) \
	$(CFLAGS) $(OBJECT_FLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -pthread

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$(1))))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install uninstall clean
all:

# Beside each install rule, the files that it makes are added here for `make uninstall`.
INSTALLED :=

# The build tree is laid out like an installation, so programs find each other alike in both.
include userlib/build.mk userlib/adapters/build.mk
include $(wildcard bpf/build.mk)
include daemon/build.mk
include $(wildcard systemd/build.mk docs/build.mk tests/build.mk)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

# This file changes only when the version does, and what states the version is then made again.
VERSIONED := $(shell grep -rl --include='*.c' PROJECT_VERSION daemon)
$(VERSIONED:%.c=$(BUILD)/obj/%.o) $(MAN_PAGES): $(BUILD)/obj/version
ifneq ($(file <$(BUILD)/obj/version),$(VERSION))
.PHONY: $(BUILD)/obj/version
endif
$(BUILD)/obj/version:
	@mkdir -p $(@D)
	@echo $(VERSION) >$@

# An installation lists its files, so that the next can remove those that it no longer has, and the
# directories that it made, which alone uninstalling removes. A staged one is the package manager's.
FILE_LIST := $(LIBDIR)/jitdump/installed-files
DIRECTORY_LIST := $(LIBDIR)/jitdump/installed-directories
# Before 0.7.0 there was no list of files.
EARLIER_FILES = $(or $(strip $(file <$(FILE_LIST))),$(LIBDIR)/jitdump/php/jitdump.ini)
parents = $(if $(1),$(1) $(call parents,$(patsubst %/,%,$(dir $(1)))))
DIRECTORIES := $(sort $(foreach file,$(INSTALLED) $(CONFIGURATION) $(DIRECTORY_LIST), \
	$(call parents,$(filter-out /,$(abspath $(dir $(file)))))))
NEW_DIRECTORIES := $(filter-out $(wildcard $(DIRECTORIES)),$(DIRECTORIES))

install:
ifeq ($(DESTDIR),)
	@install -d $(dir $(DIRECTORY_LIST))
	@rm -f $(filter-out $(INSTALLED),$(EARLIER_FILES))
	@printf '%s\n' $(INSTALLED:%='%') | install -m644 /dev/stdin $(FILE_LIST)
	@for new in $(NEW_DIRECTORIES); do echo $$new; done >>$(DIRECTORY_LIST)
	@printf '%s\n' 'To start the service, now and at each boot, run as root:' '    $(START_COMMAND)'
endif

uninstall:
	rm -f $(addprefix $(DESTDIR),$(INSTALLED))
ifeq ($(DESTDIR),)
	@rm -f $(EARLIER_FILES) $(FILE_LIST)
endif
	@list=$(DESTDIR)$(DIRECTORY_LIST); [ ! -e $$list ] || { \
		made=$$(LC_ALL=C sort -ru $$list) && rm $$list && for directory in $$made; do \
			[ ! -d $$directory ] || rmdir --ignore-fail-on-non-empty $$directory || exit; \
		done; \
	}

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
