# SPDX-License-Identifier: MIT

DOTNET_AGENT := $(ADAPTER_DIR)/libjitdump-dotnet.so
$(DOTNET_AGENT): $(call adapter_objects,dotnet attach) userlib/adapters/dotnet/agent.map

.PHONY: install-dotnet-agent
all: $(DOTNET_AGENT)
INSTALLED += $(LIBDIR)/jitdump/$(notdir $(DOTNET_AGENT))
install: install-dotnet-agent

install-dotnet-agent: $(DOTNET_AGENT)
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $^
