# SPDX-License-Identifier: MIT

PRELOAD_ADAPTER := $(ADAPTER_DIR)/libjitdump-preload.so

# Every process under `jitdumpctl run` loads it, so it takes only what it needs of the library.
$(PRELOAD_ADAPTER): userlib/adapters/preload/preload.map \
	$(filter %/handshake.o %/system.o $(BUILD)/obj/plain/userlib/adapters/%, \
		$(call adapter_objects,preload))

.PHONY: install-preload-adapter
all: $(PRELOAD_ADAPTER)
INSTALLED += $(LIBDIR)/jitdump/$(notdir $(PRELOAD_ADAPTER))
install: install-preload-adapter
install-preload-adapter: $(PRELOAD_ADAPTER)
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $^
