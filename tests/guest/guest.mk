# SPDX-License-Identifier: MIT
# `make test-guest` boots every guest at once; `make test-guest-6.1` boots one.

GUEST_TESTS := test-guest-6.1 test-guest-6.12 test-guest-remedies

test-guest-6.1 test-guest-6.12: GUEST_KERNEL = $*
test-guest-6.1 test-guest-6.12: GUEST_FILE := test_service.py
# These change the guest's mounts and packages, so they share it with no other test.
test-guest-remedies: GUEST_KERNEL := 6.1
test-guest-remedies: GUEST_FILE := test_service_remedies.py

.PHONY: test-guest $(GUEST_TESTS)
test-guest:
	@tests/packages.sh install build deb guest
	$(MAKE) $(SUBMAKE_FLAGS) -j$(words $(GUEST_TESTS)) --keep-going --output-sync $(GUEST_TESTS)

$(GUEST_TESTS): test-guest-%: $(DEB_STAMP) $(addprefix $(BUILD)/tests/,flood puppet shared-address)
	@tests/packages.sh install guest
	JITDUMP_BUILD=$(abspath $(BUILD)) JITDUMP_GUEST_KERNEL=$(GUEST_KERNEL) \
		PYTHONPATH=tests/integration \
		$(PYTHON) -m pytest -v tests/guest/$(GUEST_FILE) $(PYTEST_FLAGS)
