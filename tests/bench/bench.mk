# SPDX-License-Identifier: MIT
# docs/reference/performance.md has the method.

BENCH_OBJECTS := $(BUILD)/obj/tests/bench/programs
BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,aging bystander call-cost delivery empty-hook \
	first-load population prefork steady)

# LTTng includes its tracepoint's header by a path from here.
$(BENCH_OBJECTS)/%.o: INCLUDES += -iquote .

# With the shared library, as a runtime would have it. LTTng starts threads, so only one has it.
$(BENCH_PROGRAMS): $(BUILD)/bench/%: $(BENCH_OBJECTS)/%.o $(LIBRARY_SHARED) \
		$(addprefix $(BENCH_OBJECTS)/,timing.o writers.o writer-ring.o)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(LIBRARY_SHARED) -Wl,-rpath,'$$ORIGIN/../lib' $(LDLIBS)

$(BUILD)/bench/call-cost: $(BENCH_OBJECTS)/writer-lttng.o
$(BUILD)/bench/call-cost: LDLIBS += -llttng-ust -llttng-ust-common
$(BUILD)/bench/empty-hook: LDLIBS += $(shell $(PKG_CONFIG) --libs libbpf)

.PHONY: bench bench-programs
bench-programs: all $(BUILD)/tests/many-functions $(BENCH_PROGRAMS)
bench:
	@tests/packages.sh install build bench guest
	$(MAKE) $(SUBMAKE_FLAGS) bench-programs
	JITDUMP_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/bench/run.py $(BENCH_FLAGS)
