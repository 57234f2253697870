# SPDX-License-Identifier: MIT

# Debian keeps it in /usr/sbin, which is not on a user's PATH.
BPFTOOL ?= $(shell PATH="$$PATH:/usr/sbin" command -v bpftool || echo bpftool)

BPF_ARCH = $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
# The kernel's headers are those that CC sees, which may be another machine's.
BPF_INCLUDES = $(shell LC_ALL=C $(CC) $(CPPFLAGS) $(CFLAGS) -E -v -xc /dev/null 2>&1 | \
	sed -n '/<...> search starts/,/^End of search/s/^ /-idirafter /p')
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -DTARGET_$(BPF_ARCH) \
	-nostdlibinc $(BPF_INCLUDES) $(shell $(PKG_CONFIG) --cflags libbpf)

$(BUILD)/obj/bpf/tracker.bpf.o: bpf/tracker.bpf.c $(wildcard bpf/*.h)
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -fdebug-prefix-map=$(CURDIR)=. \
		$(filter-out -Wmissing-prototypes,$(WARNINGS)) -c -o $@ $<

# Linking leaves the DWARF behind, which would otherwise be embedded.
$(BUILD)/obj/bpf/tracker.linked.o: $(BUILD)/obj/bpf/tracker.bpf.o
	$(BPFTOOL) gen object $@ $<

$(BUILD)/include/tracker.skel.h: $(BUILD)/obj/bpf/tracker.linked.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen skeleton $< name tracker_bpf >$@

$(BUILD)/obj/daemon/server/tracker/kernel.o: $(BUILD)/include/tracker.skel.h
