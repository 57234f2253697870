# SPDX-License-Identifier: MIT
# `make test-guest` boots every guest at once; `make test-guest-6.1` boots one.
# GUEST_DOTNET=1 also attaches to .NET there, which tests/runtimes.sh must have installed.

GUEST_TESTS := test-guest-6.1 test-guest-6.12 test-guest-remedies

test-guest-6.1 test-guest-6.12: GUEST_KERNEL = $*
test-guest-6.1 test-guest-6.12: GUEST_FILES := test_service.py
# The remedies change the guest's mounts and packages, so no other test follows them.
test-guest-remedies: GUEST_KERNEL := 6.1
test-guest-remedies: GUEST_FILES := test_whole_machine.py test_service_remedies.py
# Not among those, as it builds everything again.
test-guest-rpm: GUEST_KERNEL := 6.12
test-guest-rpm: GUEST_FILES := test_rpm.py
test-guest-rpm: rpm

.PHONY: test-guest $(GUEST_TESTS) test-guest-rpm
test-guest:
	@tests/packages.sh install build deb guest
	$(MAKE) $(SUBMAKE_FLAGS) -j$(words $(GUEST_TESTS)) --keep-going --output-sync $(GUEST_TESTS)

$(GUEST_TESTS): $(DEB_STAMP)
$(GUEST_TESTS) test-guest-rpm: test-guest-%: $(addprefix $(BUILD)/tests/,flood puppet shared-address)
	@tests/packages.sh install guest
	JITDUMP_BUILD=$(abspath $(BUILD)) JITDUMP_GUEST_KERNEL=$(GUEST_KERNEL) \
		JITDUMP_GUEST_DOTNET=$(GUEST_DOTNET) PYTHONPATH=tests/integration \
		$(PYTHON) -m pytest -v $(addprefix tests/guest/,$(GUEST_FILES)) $(PYTEST_FLAGS)

# `make test-arm64` cross-builds everything against that guest's own root, and boots each kernel.
ARM64_BUILD := $(BUILD)/arm64
ARM64_TESTS := test-arm64-6.1 test-arm64-6.12

.PHONY: test-arm64 arm64-programs $(ARM64_TESTS)
test-arm64:
	$(MAKE) $(SUBMAKE_FLAGS) -j$(words $(ARM64_TESTS)) --keep-going --output-sync $(ARM64_TESTS)

arm64-programs:
	@tests/packages.sh install build arm64
	image=$$(tests/guest/image-arm64.sh) && PKG_CONFIG_SYSROOT_DIR=$$image/sysroot \
		PKG_CONFIG_LIBDIR=$$image/sysroot/usr/lib/aarch64-linux-gnu/pkgconfig \
		$(MAKE) $(SUBMAKE_FLAGS) BUILD=$(ARM64_BUILD) AR=aarch64-linux-gnu-ar \
		CC="aarch64-linux-gnu-gcc --sysroot=$$image/sysroot" \
		all $(addprefix $(ARM64_BUILD)/tests/,flood puppet shared-address)

$(ARM64_TESTS): test-arm64-%: arm64-programs
	JITDUMP_BUILD=$(abspath $(ARM64_BUILD)) JITDUMP_GUEST_KERNEL=$* PYTHONPATH=tests/integration \
		$(PYTHON) -m pytest -v tests/guest/test_arm64.py $(PYTEST_FLAGS)
