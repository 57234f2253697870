# SPDX-License-Identifier: MIT
# What the adapters share. A sanitizer must be in a process from its start, so they are built from
# plain objects, the library's too.

ADAPTER_DIR := $(BUILD)/lib/jitdump

# The objects of these folders of userlib/adapters, and of the library.
adapter_objects = $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/plain/%, \
	$(call objects,$(addprefix userlib/adapters/,$(1)) userlib))

$(BUILD)/obj/plain/%.o: SANITIZERS :=
$(ADAPTER_DIR)/%.so: SANITIZERS :=

$(BUILD)/obj/plain/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Iuserlib -fPIC -fvisibility=hidden -c -o $@ $<

# An adapter names its objects and its version script as prerequisites.
# nodelete: a runtime may unload an adapter that has a thread or a fork handler.
$(ADAPTER_DIR)/%.so:
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script,$(filter %.map,$^) -Wl,-z,defs -Wl,-z,nodelete \
		-Wl,-soname,$(@F) -o $@ $(filter %.o,$^)

include $(wildcard userlib/adapters/*/build.mk)
