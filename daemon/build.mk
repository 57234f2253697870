# SPDX-License-Identifier: MIT

SERVER_PACKAGES := libsystemd libbpf libacl json-c inih
CTL_PACKAGES := libsystemd json-c smartcols libelf libzstd nettle libdw libarchive capstone
SERVER_LIBS = $(shell $(PKG_CONFIG) --libs $(SERVER_PACKAGES))
# Zydis has no pkg-config file.
CTL_LIBS = $(shell $(PKG_CONFIG) --libs $(CTL_PACKAGES)) -lZydis

# Archives, so that a program or a test links only the modules that it uses.
COMMON_ARCHIVES := $(BUILD)/obj/store.a $(BUILD)/obj/base.a
$(BUILD)/obj/base.a: $(call objects,daemon/base)
$(BUILD)/obj/store.a: $(call objects,daemon/store daemon/model)
$(BUILD)/obj/server.a: $(filter-out %/main.o,$(call objects,daemon/server daemon/server/*))
$(BUILD)/obj/ctl.a: $(filter-out %/main.o,$(call objects,daemon/ctl/* daemon/disasm daemon/elf daemon/inject daemon/perfdata daemon/symbolize))

$(BUILD)/obj/%.a:
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/obj/daemon/%.o: INCLUDES += -Idaemon
$(BUILD)/obj/daemon/ctl/%.o: INCLUDES += -Iuserlib
$(BUILD)/obj/daemon/server/%.o: INCLUDES += -Iuserlib -Ibpf -isystem $(BUILD)/include

# jitdumpctl finds the adapters relative to itself. The file changes only when the path does.
BINDIR_TO_LIBDIR := $(shell realpath -ms --relative-to=$(BINDIR) $(LIBDIR))
PROJECT_CPPFLAGS += -DBINDIR_TO_LIBDIR='"$(BINDIR_TO_LIBDIR)"'
$(BUILD)/obj/daemon/base/paths.o: $(BUILD)/obj/bindir-to-libdir
ifneq ($(file <$(BUILD)/obj/bindir-to-libdir),$(BINDIR_TO_LIBDIR))
.PHONY: $(BUILD)/obj/bindir-to-libdir
endif
$(BUILD)/obj/bindir-to-libdir:
	@mkdir -p $(@D)
	@echo $(BINDIR_TO_LIBDIR) >$@

$(BUILD)/bin/jitdumpd: $(BUILD)/obj/daemon/server/main.o $(BUILD)/obj/server.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SERVER_LIBS)

$(BUILD)/bin/jitdumpctl: $(BUILD)/obj/daemon/ctl/main.o $(BUILD)/obj/ctl.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(CTL_LIBS)

PROGRAMS := $(BUILD)/bin/jitdumpd $(BUILD)/bin/jitdumpctl
all: $(PROGRAMS)

.PHONY: install-programs
INSTALLED += $(addprefix $(BINDIR)/,$(notdir $(PROGRAMS)))
install: install-programs
install-programs: $(PROGRAMS)
	install -Dm755 -t $(DESTDIR)$(BINDIR) $^
