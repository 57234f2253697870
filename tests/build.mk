# SPDX-License-Identifier: MIT

PYTHON ?= /usr/bin/python3
SUBMAKE_FLAGS := --no-print-directory

# Says what is missing before the compiler fails over it. The library alone needs none of this.
.PHONY: requirements
$(call objects,daemon/server daemon/server/* daemon/ctl daemon/ctl/*) $(BUILD)/obj/bpf/tracker.bpf.o \
	$(BUILD)/include/pprof.pb-c.c $(BUILD)/include/pprof.pb-c.h: | requirements
requirements:
	@missing=; \
	for tool in $(PKG_CONFIG) $(CLANG) $(BPFTOOL) $(PROTOC) protoc-gen-c; do \
		command -v $$tool >/dev/null || missing="$$missing $$tool"; \
	done; \
	for library in $(sort $(SERVER_PACKAGES) $(CTL_PACKAGES)); do \
		$(PKG_CONFIG) --exists $$library 2>/dev/null || missing="$$missing $$library"; \
	done; \
	[ -z "$$missing" ] || { \
		echo "Cannot build the programs without:$$missing. On Debian, run:"; \
		echo "    apt-get install $$(tests/packages.sh list build)"; \
		exit 1; \
	} >&2

EXAMPLE := $(BUILD)/tests/example-jit
TEST_PROGRAMS := $(patsubst tests/programs/%.c,$(BUILD)/tests/%,$(wildcard tests/programs/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test-*.c))

$(BUILD)/obj/tests/%.o: INCLUDES += -Iuserlib
$(BUILD)/obj/tests/unit/%.o: INCLUDES += -Idaemon -Ibpf

$(EXAMPLE): $(call objects,tests/example) $(LIBRARY_STATIC)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

$(TEST_PROGRAMS): $(BUILD)/tests/%: $(BUILD)/obj/tests/programs/%.o $(LIBRARY_STATIC)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(LDLIBS)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/obj/server.a \
		$(BUILD)/obj/ctl.a $(COMMON_ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SERVER_LIBS) $(CTL_LIBS) $(shell $(PKG_CONFIG) --libs cmocka) -lm

$(BUILD)/tests/test-dotnet-row: $(BUILD)/obj/userlib/adapters/preload/dotnet-row.o
$(BUILD)/tests/test-segments: $(BUILD)/obj/userlib/adapters/preload/segments.o
$(BUILD)/tests/test-records: $(patsubst %,$(BUILD)/obj/userlib/%.o,handshake seccomp system \
	$(addprefix adapters/preload/,daemon gaps records spool))

.PHONY: example test-programs check test test-unit test-integration demo
example: $(EXAMPLE)
test-programs: $(EXAMPLE) $(TEST_PROGRAMS) $(UNIT_TESTS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do echo $$test; $$test || status=1; done; exit $$status

# Most tests wait more than they compute. A file stays with one worker, which makes its fixtures once.
TEST_JOBS ?= $(shell echo $$((3 * $$(nproc))))
TESTS ?= tests/integration
MARKS ?= $(if $(SANITIZE),not plain)

# Under a sanitizer, the tests take the adapters from the plain build, one directory up.
test-integration: $(if $(SANITIZE),$(PROGRAMS),all) $(EXAMPLE) $(TEST_PROGRAMS)
	JITDUMP_BUILD=$(abspath $(BUILD)) $(if $(SANITIZE),JITDUMP_SANITIZE=$(SANITIZE)) \
		$(PYTHON) -m pytest -n $(TEST_JOBS) --maxprocesses 16 --dist loadfile \
		-m '$(MARKS)' $(TESTS) $(PYTEST_FLAGS)

.PHONY: trace-table
trace-table: all $(BUILD)/tests/stepper
	@JITDUMP_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/integration \
		$(PYTHON) -B tests/integration/trace/table.py $(TRACE_FLAGS)

$(BUILD)/obj/tests/programs/stacks/chains-jni.o: INCLUDES += $(JDK_INCLUDES)

.PHONY: test-jdks compare-jfr
test-jdks: all
	homes=$$(tests/jdks.sh 11 21 25) && JITDUMP_TEST_JDKS=$$homes JITDUMP_BUILD=$(abspath $(BUILD)) \
		$(PYTHON) -m pytest $(addprefix tests/integration/,runtimes/test_jvm_frames.py \
		stacks/test_java_stacks.py) $(PYTEST_FLAGS)

compare-jfr: all
	@home=$(or $(JFR_JDK),$$(tests/jdks.sh 21)) && JITDUMP_BUILD=$(abspath $(BUILD)) \
		PYTHONPATH=tests/integration $(PYTHON) -B tests/integration/stacks/jfr.py "$$home" $(JFR_FLAGS)

TOOLS := $(BUILD)/tools/stamp
$(TOOLS): tests/packages.txt
	tests/packages.sh unpack $(@D) tools
	touch $@

.PHONY: test-runtimes
test-runtimes: all test-programs $(TOOLS)
	@JITDUMP_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/integration \
		$(PYTHON) -B tests/matrix/run.py $(MATRIX_FLAGS)

.PHONY: test-libcs
test-libcs: all
	JITDUMP_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/matrix \
		$(PYTHON) -B -m pytest tests/integration/runtimes/other_libcs.py $(PYTEST_FLAGS)

.PHONY: test-debian-12 test-debian-13
test-debian-12 test-debian-13: test-debian-%:
	@tests/packages.sh add git mmdebstrap
	tests/matrix/fresh.sh $* $(STEPS)

SANITIZED_BUILD := BUILD=$(BUILD)/sanitize SANITIZE=address,undefined

# These call make again, which then sees what was installed a line earlier.
test:
	@tests/packages.sh install build deb test
	-@$(MAKE) $(SUBMAKE_FLAGS) $(TOOLS)
	$(MAKE) $(SUBMAKE_FLAGS) test-unit
	$(MAKE) $(SUBMAKE_FLAGS) test-integration MARKS='plain or twice'
	$(MAKE) $(SUBMAKE_FLAGS) $(SANITIZED_BUILD) test-unit
	$(MAKE) $(SUBMAKE_FLAGS) $(SANITIZED_BUILD) test-integration

# The way of a record from the library to perf, every verb, and the test files that have changed.
CHECK_TESTS := $(addprefix tests/integration/,library server verbs profile/test_record.py \
	profile/test_inject.py profile/test_export.py runtimes/test_php.py)
CHECK_CHANGED = $(filter-out $(CHECK_TESTS) $(CHECK_TESTS:=/%),$(filter $(wildcard \
	tests/integration/*/test_*.py),$(CHANGED)))

check:
	$(MAKE) $(SUBMAKE_FLAGS) -sj$$(nproc) WERROR=1 all test-programs
	$(MAKE) $(SUBMAKE_FLAGS) -sj$$(nproc) lint-changed test-unit
	$(MAKE) $(SUBMAKE_FLAGS) -s test-integration TESTS='$(CHECK_TESTS) $(CHECK_CHANGED)' \
		MARKS='not slow' PYTEST_FLAGS=-q

demo:
	@tests/packages.sh install build demo
	@$(MAKE) $(SUBMAKE_FLAGS) -s all
	@tests/demo/demo.sh $(BUILD)

include tests/bench/bench.mk
include tests/fuzz/fuzz.mk
include tests/guest/guest.mk
include tests/soak/soak.mk
include tests/lint.mk
