# SPDX-License-Identifier: MIT
# docs/internals/development.md has the method.

SOAK_SECONDS ?= 60
SOAK_SEED ?= 1

$(BUILD)/tests/soak-client: $(BUILD)/obj/tests/soak/programs/client.o $(LIBRARY_STATIC)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^

test-programs: $(BUILD)/tests/soak-client

.PHONY: soak
soak: all $(BUILD)/tests/soak-client
	JITDUMP_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/soak/run.py \
		--seconds $(SOAK_SECONDS) --seed $(SOAK_SEED)
