# SPDX-License-Identifier: MIT
# docs/performance.md has the method.

.PHONY: bench
bench: all $(BUILD)/tests/many-functions
	@tests/packages.sh install bench
	JITDUMP_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/bench/run.py $(BENCH_FLAGS)
