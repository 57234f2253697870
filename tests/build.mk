# SPDX-License-Identifier: MIT

PYTHON ?= /usr/bin/python3
SUBMAKE_FLAGS := --no-print-directory

# Says what is missing before the compiler fails over it. The library alone needs none of this.
.PHONY: requirements
$(call objects,daemon/server daemon/server/* daemon/ctl daemon/ctl/*) $(BUILD)/obj/bpf/tracker.bpf.o: | requirements
requirements:
	@missing=; \
	for tool in $(PKG_CONFIG) $(CLANG) $(BPFTOOL); do \
		command -v $$tool >/dev/null || missing="$$missing $$tool"; \
	done; \
	for library in $(sort $(SERVER_PACKAGES) $(CTL_PACKAGES)); do \
		$(PKG_CONFIG) --exists $$library 2>/dev/null || missing="$$missing $$library"; \
	done; \
	[ -z "$$missing" ] || { \
		echo "Cannot build the programs without:$$missing. On Debian 12, run:"; \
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

.PHONY: example test-programs check test test-unit test-integration demo
example: $(EXAMPLE)
test-programs: $(EXAMPLE) $(TEST_PROGRAMS) $(UNIT_TESTS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do echo $$test; $$test || status=1; done; exit $$status

# Most tests wait more than they compute. A file stays with one worker, which makes its fixtures once.
TEST_JOBS ?= $(shell echo $$((3 * $$(nproc))))
TESTS ?= tests/integration

# Under a sanitizer, the tests take the adapters from the plain build, one directory up.
test-integration: $(if $(SANITIZE),$(PROGRAMS),all) $(EXAMPLE) $(TEST_PROGRAMS)
	JITDUMP_BUILD=$(abspath $(BUILD)) $(if $(SANITIZE),JITDUMP_SANITIZE=$(SANITIZE)) \
		$(PYTHON) -m pytest -n $(TEST_JOBS) --maxprocesses 16 --dist loadfile \
		$(if $(SANITIZE),-m 'not plain') $(TESTS) $(PYTEST_FLAGS)

# Debian 12 has promtool only in the server's package, whose installation would start that server.
$(BUILD)/tools/promtool:
	mkdir -p $(@D)
	package=$$(tests/packages.sh list promtool) && cd $(@D) && apt-get -qq download $$package
	dpkg-deb --fsys-tarfile $(@D)/*.deb | tar -xC $(@D) --strip-components=3 ./usr/bin/promtool
	rm $(@D)/*.deb

SANITIZED_BUILD := BUILD=$(BUILD)/sanitize SANITIZE=address,undefined

# These call make again, which then sees what was installed a line earlier.
test:
	@tests/packages.sh install build deb test
	-@command -v promtool >/dev/null || $(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/tools/promtool
	$(MAKE) $(SUBMAKE_FLAGS) test-unit
	$(MAKE) $(SUBMAKE_FLAGS) test-integration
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
		PYTEST_FLAGS='-q -m "not slow"'

demo:
	@tests/packages.sh install build demo
	@$(MAKE) $(SUBMAKE_FLAGS) -s all
	@tests/demo/demo.sh $(BUILD)

include tests/bench/bench.mk
include tests/fuzz/fuzz.mk
include tests/guest/guest.mk
include tests/lint.mk
