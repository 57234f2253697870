# SPDX-License-Identifier: MIT
# `make test-guest` boots every kernel at once; `make test-guest-6.1` boots one.

GUEST_TESTS := test-guest-6.1 test-guest-6.12

.PHONY: test-guest $(GUEST_TESTS)
test-guest:
	@tests/packages.sh install build deb guest
	$(MAKE) $(SUBMAKE_FLAGS) -j$(words $(GUEST_TESTS)) --keep-going --output-sync $(GUEST_TESTS)

$(GUEST_TESTS): test-guest-%: $(DEB_STAMP) $(addprefix $(BUILD)/tests/,flood puppet shared-address)
	@tests/packages.sh install guest
	JITDUMP_BUILD=$(abspath $(BUILD)) JITDUMP_GUEST_KERNEL=$* PYTHONPATH=tests/integration \
		$(PYTHON) -m pytest -v tests/guest $(PYTEST_FLAGS)
