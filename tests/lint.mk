# SPDX-License-Identifier: MIT
# `make lint` checks everything; `make build/lint/FILE.ok` checks one C file or header.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

lint_files = $(shell find $(wildcard bpf daemon docs systemd tests userlib) -name '$(1)')
lint_stamps = $(patsubst %,$(BUILD)/lint/%.ok,$(call lint_files,$(1)))

LINT_CC = $(CC)
LINT_FLAGS = -std=gnu11 $(PROJECT_CPPFLAGS) $(WARNINGS) -Idaemon -Iuserlib -Ibpf \
	-isystem $(BUILD)/include $(JDK_INCLUDES)
$(BUILD)/lint/%.bpf.c.ok: LINT_CC = $(CLANG)
$(BUILD)/lint/%.bpf.c.ok: LINT_FLAGS = $(BPF_FLAGS) $(filter-out -Wmissing-prototypes,$(WARNINGS))
$(BUILD)/lint/tests/bench/%.ok: LINT_FLAGS += -iquote .
$(BUILD)/lint/tests/%.ok: TIDY_FLAGS = '--checks=-clang-analyzer-*'
# The analyzer does not follow CLEANUP(), and would take each use for a leak.
$(BUILD)/lint/daemon/%.ok: TIDY_FLAGS = --checks=-clang-analyzer-unix.Malloc
$(BUILD)/lint/daemon/server/tracker-kernel.c.ok: $(BUILD)/include/tracker.skel.h

$(BUILD)/lint/%.h.ok: %.h .clang-format
	@mkdir -p $(@D)
	@$(CLANG_FORMAT) --dry-run --Werror $<
	@touch $@

# A real compilation, since some warnings come from the optimizer.
$(BUILD)/lint/%.c.ok: %.c .clang-format .clang-tidy
	@mkdir -p $(@D)
	@echo lint $<
	@$(CLANG_FORMAT) --dry-run --Werror $<
	@$(LINT_CC) $(LINT_FLAGS) -O2 -Werror -MMD -MP -MT $@ -MF $@.d -S -o /dev/null $<
	@$(CLANG_TIDY) --quiet $(TIDY_FLAGS) $< -- $(LINT_FLAGS) -fno-caret-diagnostics
	@touch $@

.PHONY: lint lint-c lint-layers lint-python lint-shell
lint: lint-c lint-layers lint-python lint-shell
lint-c: $(call lint_stamps,*.[ch])

lint-layers:
	$(PYTHON) tests/layers.py

lint-python:
	$(PYTHON) -m flake8 tests

lint-shell:
	shellcheck .ci/run $(call lint_files,*.sh) $(call lint_files,*.bash) systemd/debian/*.post*

-include $(shell find $(BUILD)/lint -name '*.d' 2>/dev/null)
