# SPDX-License-Identifier: MIT

ifndef JDK
JDK := $(or $(JAVA_HOME),$(patsubst %/bin/javac,%,$(realpath $(shell command -v javac))))
endif
JDK_INCLUDES := -isystem $(JDK)/include -isystem $(JDK)/include/linux

JVM_AGENT := $(BUILD)/lib/jitdump/libjitdump-jvm.so
JVM_AGENT_OBJECTS := $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/jvm/%, \
	$(call objects,userlib/adapters/jvm userlib/adapters/attach userlib))

# A sanitizer must be in a process from its start, so the agent has plain objects of its own.
$(JVM_AGENT) $(JVM_AGENT_OBJECTS): SANITIZERS :=

$(BUILD)/obj/jvm/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -Iuserlib $(JDK_INCLUDES) -fPIC -fvisibility=hidden -c -o $@ $<

# nodelete: a JVM unloads an agent whose attach failed, even one that has started a thread.
$(JVM_AGENT): $(JVM_AGENT_OBJECTS) userlib/adapters/jvm/agent.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--version-script,userlib/adapters/jvm/agent.map -Wl,-z,defs \
		-Wl,-z,nodelete -Wl,-soname,$(@F) -o $@ $(JVM_AGENT_OBJECTS)

.PHONY: jvm-agent install-jvm-agent
all: jvm-agent
INSTALLED += $(LIBDIR)/jitdump/$(notdir $(JVM_AGENT))
install: install-jvm-agent

ifneq ($(wildcard $(JDK)/include/jvmti.h),)
jvm-agent: $(JVM_AGENT)
install-jvm-agent: $(JVM_AGENT)
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $^
else
jvm-agent install-jvm-agent:
	@echo "Skipping the JVM agent: no JDK found. Install one, or name it with JDK=DIRECTORY."
endif
