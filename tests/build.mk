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

.PHONY: example test-programs test test-unit test-integration demo
example: $(EXAMPLE)
test-programs: $(EXAMPLE) $(TEST_PROGRAMS) $(UNIT_TESTS)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do echo $$test; $$test || status=1; done; exit $$status

test-integration: all test-programs
	JITDUMP_BUILD=$(abspath $(BUILD)) $(if $(SANITIZE),JITDUMP_SANITIZE=$(SANITIZE)) \
		$(PYTHON) -m pytest -ra -p no:cacheprovider tests/integration $(PYTEST_FLAGS)

# Debian 12 has promtool only in the server's package, whose installation would start that server.
$(BUILD)/tools/promtool:
	mkdir -p $(@D)
	package=$$(tests/packages.sh list promtool) && cd $(@D) && apt-get -qq download $$package
	dpkg-deb --fsys-tarfile $(@D)/*.deb | tar -xC $(@D) --strip-components=3 ./usr/bin/promtool
	rm $(@D)/*.deb

# These call make again, which then sees what was installed a line earlier.
test:
	@tests/packages.sh install build deb test
	-@command -v promtool >/dev/null || $(MAKE) $(SUBMAKE_FLAGS) $(BUILD)/tools/promtool
	$(MAKE) $(SUBMAKE_FLAGS) test-unit
	$(MAKE) $(SUBMAKE_FLAGS) test-integration
	$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/sanitize SANITIZE=address,undefined test-unit
	$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(BUILD)/sanitize SANITIZE=address,undefined test-integration

demo:
	@tests/packages.sh install build demo
	@$(MAKE) $(SUBMAKE_FLAGS) -s all
	@tests/demo/demo.sh $(BUILD)

include tests/bench/bench.mk
include tests/fuzz/fuzz.mk
include tests/guest/guest.mk
include tests/lint.mk
