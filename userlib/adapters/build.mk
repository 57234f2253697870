# SPDX-License-Identifier: MIT
# Each adapter is one folder, and becomes libjitdump-FOLDER.so and libjitdump-FOLDER-musl.so.

ifndef JDK
JDK := $(or $(JAVA_HOME),$(patsubst %/bin/javac,%,$(realpath $(shell command -v javac))))
endif
JDK_INCLUDES := -isystem $(JDK)/include -isystem $(JDK)/include/linux
$(foreach set,plain musl,$(BUILD)/obj/$(set)/userlib/adapters/jvm/%.o): INCLUDES += $(JDK_INCLUDES)

MUSL_CC ?= musl-gcc
MACHINE := $(shell $(CC) -dumpmachine)
ARCHITECTURE := $(firstword $(subst -, ,$(MACHINE)))
MUSL_MACHINE := $(filter $(ARCHITECTURE)-%,$(shell $(MUSL_CC) -dumpmachine 2>/dev/null))

ADAPTERS := dotnet itt jvm preload
BUILT_ADAPTERS := $(filter-out $(if $(wildcard $(JDK)/include/jvmti.h),,jvm),$(ADAPTERS))
MUSL_ADAPTERS := $(if $(MUSL_MACHINE),$(if $(SANITIZE),,$(BUILT_ADAPTERS:%=%-musl)))
ADAPTER_DIR := $(BUILD)/lib/jitdump
adapter_files = $(1:%=$(ADAPTER_DIR)/libjitdump-%.so)

# A sanitizer must be in a process from its start, so all that an adapter holds is built without.
$(BUILD)/obj/plain/%.o $(BUILD)/obj/musl/%.o $(ADAPTER_DIR)/%.so: SANITIZERS :=
adapter_objects = $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/$(1)/%,$(call objects,$(2)))
COMPILE_ADAPTER = $(COMPILE) -Iuserlib -include userlib/adapters/libc/prelude.h -fPIC \
	-fvisibility=hidden

$(BUILD)/obj/plain/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE_ADAPTER) -c -o $@ $<

# musl comes without <sys/queue.h> and the kernel's headers, which depend on no C library.
$(BUILD)/obj/musl/%.o: override CC = $(MUSL_CC)
$(BUILD)/obj/musl/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE_ADAPTER) -idirafter /usr/include/$(ARCHITECTURE)-linux-gnu -idirafter /usr/include \
		-c -o $@ $<

# An adapter takes from such an archive only what it needs, and exports none of it.
ADAPTER_PARTS := userlib $(addprefix userlib/adapters/,agent cells libc)
$(BUILD)/obj/adapters.a: $(call adapter_objects,plain,$(ADAPTER_PARTS))
$(BUILD)/obj/adapters-musl.a: $(call adapter_objects,musl,$(ADAPTER_PARTS))

$(foreach name,$(ADAPTERS), \
	$(eval $(call adapter_files,$(name)): $(call adapter_objects,plain,userlib/adapters/$(name))) \
	$(eval $(call adapter_files,$(name)-musl): $(call adapter_objects,musl,userlib/adapters/$(name))))

# nodelete: a runtime may unload an adapter that has a thread or a fork handler.
ADAPTER_LDFLAGS := -shared -Wl,--exclude-libs,ALL,--build-id -Wl,-z,defs,-z,nodelete
# Older loaders do not know packed relocations, which some distributions ask for.
$(ADAPTER_DIR)/%.so: override LDFLAGS := $(filter-out %pack-relative-relocs,$(LDFLAGS))
LINK_NOTHING := -shared -nostdlib -Wl,-z,noexecstack,-z,relro,-z,now -xc /dev/null

# An "undefined reference" to a function of glibc means that it is newer than this. See missing.c.
OLD_GLIBC := $(BUILD)/obj/glibc-2.17
$(OLD_GLIBC)/libc.so: userlib/adapters/libc/old-glibc.sh
	$< 17 $(@D) $(CC)

$(call adapter_files,$(ADAPTERS)): $(BUILD)/obj/adapters.a $(OLD_GLIBC)/libc.so
	@mkdir -p $(@D)
	$(filter-out -pthread,$(LINK)) $(ADAPTER_LDFLAGS) -Wl,-soname,$(@F) -o $@ $(filter %.o,$^) \
		$(filter %.a,$^) -nodefaultlibs $(OLD_GLIBC)/libc.so -lgcc $(OLD_GLIBC)/libc.so

$(call adapter_files,$(ADAPTERS:%=%-musl)): $(BUILD)/obj/adapters-musl.a
	@mkdir -p $(@D)
	$(MUSL_CC) $(CFLAGS) $(LDFLAGS) $(ADAPTER_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(OWN_NAME)

# An agent that is loaded already is asked for by its name, as its file may be gone. musl ignores a
# soname, and knows a library by name only once it has searched for it. So an agent needs itself.
MUSL_AGENTS := $(call adapter_files,dotnet-musl jvm-musl)
$(MUSL_AGENTS): OWN_NAME = -Wl,--no-as-needed,-rpath,'$$ORIGIN' $(BUILD)/obj/musl/$(@F)
$(MUSL_AGENTS): $(ADAPTER_DIR)/%: $(BUILD)/obj/musl/%
$(BUILD)/obj/musl/%.so:
	@mkdir -p $(@D)
	$(CC) $(LINK_NOTHING) -Wl,-soname,$(@F) -o $@

# `run` names two adapters by ${PLATFORM}, so that each process's loader picks its own. These are
# the values that glibc gives it, and musl takes it as it stands.
PLATFORMS_x86_64 := x86_64 haswell xeon_phi
PLATFORMS_aarch64 := aarch64
PLATFORMS := $(PLATFORMS_$(ARCHITECTURE))
MUSL_PLATFORM := $${PLATFORM}
GLIBC_LINKS := $(if $(PLATFORMS),$(PLATFORMS:%=preload-%) $(PLATFORMS:%=itt-%) itt-)
MUSL_LINKS := $(if $(PLATFORMS),preload-$(MUSL_PLATFORM) itt-$(MUSL_PLATFORM))
ADAPTER_LINKS := $(call adapter_files,$(GLIBC_LINKS) $(if $(MUSL_ADAPTERS),$(MUSL_LINKS)))
linked_adapter = $(word 2,$(subst -, ,$(@F)))$(if $(findstring $(MUSL_PLATFORM),$@),-musl)

$(ADAPTER_LINKS):
	@mkdir -p $(@D)
	ln -sf libjitdump-$(linked_adapter).so '$@'

# Empty libraries. ld.so complains of a preload of the wrong class, so 32-bit programs get these.
STUBS_x86_64 := preload-i586 preload-i686
STUBS_aarch64 := preload-v8l
STUBS := $(if $(PLATFORMS),preload- $(STUBS_$(ARCHITECTURE)))

$(call adapter_files,$(STUBS_x86_64)):
	@mkdir -p $(@D)
	$(CC) -m32 $(LINK_NOTHING) -o $@

# There GCC has no 32-bit mode, though its linker has.
$(call adapter_files,$(STUBS_aarch64)):
	@mkdir -p $(@D) $(BUILD)/obj
	$(CLANG) --target=armv7-linux-gnueabihf -c -o $(BUILD)/obj/armhf.o -xc /dev/null
	$$($(CC) -print-prog-name=ld) -m armelf_linux_eabi -shared -z noexecstack -z relro -z now \
		-o $@ $(BUILD)/obj/armhf.o

# A shell expands ${PLATFORM} to nothing. glibc then loads the adapter in this one's place, and
# musl, which would refuse to start the program with that, goes without.
$(call adapter_files,preload-): userlib/adapters/build.mk
	@mkdir -p $(@D)
	rm -f $@
	$(CC) $(LINK_NOTHING) -Wl,--auxiliary,'$$ORIGIN/libjitdump-preload.so' -o $@

ADAPTER_FILES := $(call adapter_files,$(BUILT_ADAPTERS) $(MUSL_ADAPTERS) $(STUBS))

.PHONY: adapters jvm-agent musl-adapters install-adapters
all: adapters
adapters: $(ADAPTER_FILES) $(ADAPTER_LINKS) jvm-agent musl-adapters
jvm-agent: $(filter %-jvm.so,$(ADAPTER_FILES))
ifeq ($(filter jvm,$(BUILT_ADAPTERS)),)
	@echo "Skipping the JVM agent: no JDK found. Install one, or name it with JDK=DIRECTORY."
endif
musl-adapters: $(call adapter_files,$(MUSL_ADAPTERS))
ifeq ($(MUSL_MACHINE),)
	@echo "Skipping the adapters for musl: no musl-gcc for $(ARCHITECTURE) found." \
		"Install musl-tools, or name one with MUSL_CC=COMMAND."
endif

INSTALLED += $(patsubst %,$(LIBDIR)/jitdump/libjitdump-%.so,$(ADAPTERS) $(ADAPTERS:%=%-musl) \
	$(STUBS) $(GLIBC_LINKS) $(subst $$,\$$,$(MUSL_LINKS)))
install: install-adapters
install-adapters: adapters
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $(ADAPTER_FILES)
	$(if $(ADAPTER_LINKS),cp -Pf -t $(DESTDIR)$(LIBDIR)/jitdump $(ADAPTER_LINKS:%='%'))
