# SPDX-License-Identifier: MIT
# Each adapter is one folder, and becomes libjitdump-FOLDER.so.

ifndef JDK
JDK := $(or $(JAVA_HOME),$(patsubst %/bin/javac,%,$(realpath $(shell command -v javac))))
endif
JDK_INCLUDES := -isystem $(JDK)/include -isystem $(JDK)/include/linux
$(BUILD)/obj/plain/userlib/adapters/jvm/%.o: INCLUDES += $(JDK_INCLUDES)

ADAPTERS := dotnet itt jvm preload
BUILT_ADAPTERS := $(filter-out $(if $(wildcard $(JDK)/include/jvmti.h),,jvm),$(ADAPTERS))
ADAPTER_DIR := $(BUILD)/lib/jitdump
ADAPTER_FILES := $(BUILT_ADAPTERS:%=$(ADAPTER_DIR)/libjitdump-%.so)

# A sanitizer must be in a process from its start, so all that an adapter holds is built without.
plain_objects = $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/plain/%,$(call objects,$(1)))
$(BUILD)/obj/plain/%.o: SANITIZERS :=
$(ADAPTER_DIR)/%.so: SANITIZERS :=

$(BUILD)/obj/plain/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Iuserlib -fPIC -fvisibility=hidden -c -o $@ $<

# An adapter takes from this archive only what it needs, and exports none of it.
$(BUILD)/obj/adapters.a: $(call plain_objects,userlib userlib/adapters/agent userlib/adapters/cells)

$(foreach name,$(ADAPTERS),$(eval \
	$(ADAPTER_DIR)/libjitdump-$(name).so: $(call plain_objects,userlib/adapters/$(name))))

# nodelete: a runtime may unload an adapter that has a thread or a fork handler.
$(ADAPTER_DIR)/%.so: $(BUILD)/obj/adapters.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL -Wl,-z,defs -Wl,-z,nodelete -Wl,-soname,$(@F) \
		-o $@ $(filter %.o,$^) $<

# ld.so complains of a preload of the wrong class, so `run` names ours by ${PLATFORM}. These are the
# values that glibc gives it on x86, and the empty one that a shell leaves. 32 bits get an empty file.
ifneq ($(filter-out %-musl %x32,$(filter x86_64-%,$(shell $(CC) -dumpmachine))),)
PLATFORM_LINKS := $(patsubst %,libjitdump-preload%.so,- -x86_64 -haswell -xeon_phi)
PLATFORM_STUBS := $(patsubst %,libjitdump-preload%.so,-i586 -i686)
endif
PLATFORM_FILES := $(addprefix $(ADAPTER_DIR)/,$(PLATFORM_LINKS) $(PLATFORM_STUBS))

$(PLATFORM_LINKS:%=$(ADAPTER_DIR)/%): | $(ADAPTER_DIR)/libjitdump-preload.so
	ln -sf libjitdump-preload.so $@

$(PLATFORM_STUBS:%=$(ADAPTER_DIR)/%):
	@mkdir -p $(@D)
	$(CC) -m32 -shared -nostdlib -Wl,-z,noexecstack,-z,relro,-z,now -o $@ -xc /dev/null

.PHONY: jvm-agent install-adapters
all: $(ADAPTER_FILES) $(PLATFORM_FILES) jvm-agent
jvm-agent: $(filter %-jvm.so,$(ADAPTER_FILES))
ifeq ($(filter jvm,$(BUILT_ADAPTERS)),)
	@echo "Skipping the JVM agent: no JDK found. Install one, or name it with JDK=DIRECTORY."
endif

INSTALLED += $(addprefix $(LIBDIR)/jitdump/,$(ADAPTERS:%=libjitdump-%.so) \
	$(PLATFORM_LINKS) $(PLATFORM_STUBS))
install: install-adapters
install-adapters: $(ADAPTER_FILES) $(PLATFORM_FILES) jvm-agent
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $(ADAPTER_FILES) $(PLATFORM_STUBS:%=$(ADAPTER_DIR)/%)
	for link in $(PLATFORM_LINKS); do \
		ln -sf libjitdump-preload.so $(DESTDIR)$(LIBDIR)/jitdump/$$link || exit; \
	done
