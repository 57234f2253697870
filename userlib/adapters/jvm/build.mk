# SPDX-License-Identifier: MIT

ifndef JDK
JDK := $(or $(JAVA_HOME),$(patsubst %/bin/javac,%,$(realpath $(shell command -v javac))))
endif
JDK_INCLUDES := -isystem $(JDK)/include -isystem $(JDK)/include/linux

JVM_AGENT := $(ADAPTER_DIR)/libjitdump-jvm.so
$(JVM_AGENT): $(call adapter_objects,jvm attach) userlib/adapters/jvm/agent.map
$(BUILD)/obj/plain/userlib/adapters/jvm/%.o: INCLUDES += $(JDK_INCLUDES)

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
