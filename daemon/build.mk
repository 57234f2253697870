# SPDX-License-Identifier: MIT

SERVER_PACKAGES := libsystemd libbpf libacl json-c inih
CTL_PACKAGES := libsystemd inih json-c smartcols libelf libzstd nettle libdw libarchive capstone \
	libprotobuf-c zlib
SERVER_LIBS = $(shell $(PKG_CONFIG) --libs $(SERVER_PACKAGES))
# Zydis and libiberty have no pkg-config file.
CTL_LIBS = $(shell $(PKG_CONFIG) --libs $(CTL_PACKAGES)) -lZydis -liberty -lm

# Archives, so that a program or a test links only the modules that it uses.
COMMON_ARCHIVES := $(BUILD)/obj/store.a $(BUILD)/obj/base.a
$(BUILD)/obj/base.a: $(call objects,daemon/base)
$(BUILD)/obj/store.a: $(call objects,daemon/store daemon/model)
$(BUILD)/obj/server.a: $(filter-out %/main.o,$(call objects,daemon/server daemon/server/*))
$(BUILD)/obj/ctl.a: $(filter-out %/main.o,$(call objects,daemon/ctl/* daemon/disasm daemon/elf daemon/inject daemon/native daemon/perfdata daemon/symbolize daemon/unwind))

PROTOC ?= protoc
$(BUILD)/obj/ctl.a: $(BUILD)/obj/pprof.pb-c.o
$(BUILD)/include/%.pb-c.c $(BUILD)/include/%.pb-c.h: daemon/ctl/report/%.proto
	@mkdir -p $(@D)
	$(PROTOC) --proto_path=$(<D) --c_out=$(@D) $<
$(BUILD)/obj/pprof.pb-c.o: $(BUILD)/include/pprof.pb-c.c
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<
$(BUILD)/obj/daemon/ctl/report/pprof.o: $(BUILD)/include/pprof.pb-c.h
$(BUILD)/obj/daemon/ctl/report/pprof.o: INCLUDES += -isystem $(BUILD)/include

$(BUILD)/obj/%.a:
	rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/obj/daemon/%.o: INCLUDES += -Idaemon
$(BUILD)/obj/daemon/ctl/%.o $(BUILD)/obj/daemon/store/%.o: INCLUDES += -Iuserlib
$(BUILD)/obj/daemon/inject/%.o $(BUILD)/obj/daemon/disasm/%.o $(BUILD)/obj/daemon/unwind/%.o: INCLUDES += -Iuserlib
$(BUILD)/obj/daemon/server/%.o: INCLUDES += -Iuserlib -Ibpf -isystem $(BUILD)/include

# The assembler embeds the report's page, so the compiler cannot list it among the dependencies.
PAGE_DIR := daemon/ctl/report/page
$(BUILD)/obj/daemon/ctl/report/html.o: $(wildcard $(addprefix $(PAGE_DIR)/*.,css html js))

# jitdumpctl finds its parts relative to itself. The file changes only when the paths do.
from_bindir = $(shell realpath -ms --relative-to=$(BINDIR) $(1))
BINDIR_TO_LIBDIR := $(call from_bindir,$(LIBDIR))
BINDIR_TO_LIBEXECDIR := $(call from_bindir,$(LIBEXECDIR))
PROJECT_CPPFLAGS += -DBINDIR_TO_LIBDIR='"$(BINDIR_TO_LIBDIR)"' \
	-DBINDIR_TO_LIBEXECDIR='"$(BINDIR_TO_LIBEXECDIR)"'
$(BUILD)/obj/daemon/base/paths.o: $(BUILD)/obj/from-bindir
ifneq ($(file <$(BUILD)/obj/from-bindir),$(BINDIR_TO_LIBDIR) $(BINDIR_TO_LIBEXECDIR))
.PHONY: $(BUILD)/obj/from-bindir
endif
$(BUILD)/obj/from-bindir:
	@mkdir -p $(@D)
	@echo $(BINDIR_TO_LIBDIR) $(BINDIR_TO_LIBEXECDIR) >$@

$(BUILD)/bin/jitdumpd: $(BUILD)/obj/daemon/server/main.o $(BUILD)/obj/server.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SERVER_LIBS)

WHOLE_CTL := $(BUILD)/libexec/jitdump/jitdumpctl
$(WHOLE_CTL): $(BUILD)/obj/daemon/ctl/main.o $(BUILD)/obj/ctl.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(CTL_LIBS)

# Each library here delays every `jitdumpctl run`; see front.c.
$(BUILD)/bin/jitdumpctl: $(BUILD)/obj/daemon/ctl/front.o $(BUILD)/obj/ctl.a $(COMMON_ARCHIVES) \
		| $(WHOLE_CTL)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(shell $(PKG_CONFIG) --libs json-c)

PROGRAMS := $(BUILD)/bin/jitdumpd $(BUILD)/bin/jitdumpctl
all: $(PROGRAMS) $(WHOLE_CTL)

.PHONY: install-programs
INSTALLED += $(addprefix $(BINDIR)/,$(notdir $(PROGRAMS))) $(LIBEXECDIR)/jitdump/jitdumpctl
install: install-programs
install-programs: $(PROGRAMS) $(WHOLE_CTL)
	install -Dm755 -t $(DESTDIR)$(BINDIR) $(PROGRAMS)
	install -Dm755 -t $(DESTDIR)$(LIBEXECDIR)/jitdump $(WHOLE_CTL)
