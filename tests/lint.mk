# SPDX-License-Identifier: MIT
# `make lint` checks everything; `make build/lint/FILE.ok` checks one C file or header.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

lint_files = $(shell find $(wildcard bpf daemon docs systemd tests userlib) -name '$(1)')
lint_stamps = $(patsubst %,$(BUILD)/lint/%.ok,$(call lint_files,$(1)))

LINT_FLAGS = -std=gnu11 $(PROJECT_CPPFLAGS) $(WARNINGS) -Idaemon -Iuserlib -Ibpf \
	-isystem $(BUILD)/include $(JDK_INCLUDES)
$(BUILD)/lint/%.bpf.c.ok: LINT_FLAGS = $(BPF_FLAGS) $(filter-out -Wmissing-prototypes,$(WARNINGS))
$(BUILD)/lint/tests/bench/%.ok: LINT_FLAGS += -iquote .
$(BUILD)/lint/tests/%.ok: TIDY_FLAGS = '--checks=-clang-analyzer-*'
# The analyzer does not follow CLEANUP(), and would take each use for a leak.
$(BUILD)/lint/daemon/%.ok: TIDY_FLAGS = --checks=-clang-analyzer-unix.Malloc
# The budget of its shallow mode for each function, which halves the time. The deep one has 225000.
ANALYZER_NODES ?= 75000
ANALYZER_FLAGS = -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

$(BUILD)/lint/%.h.ok: %.h .clang-format
	@mkdir -p $(@D)
	@$(CLANG_FORMAT) --dry-run --Werror $<
	@touch $@

# The build's own object stands for the headers that a file includes, and for the compiler's verdict.
object_of = $(patsubst %.c,$(BUILD)/obj/%.o,$(1:userlib/adapters/%=plain/userlib/adapters/%))
$(BUILD)/lint/%.ok: WERROR = 1
lint-layers: WERROR = 1

.SECONDEXPANSION:
$(BUILD)/lint/%.c.ok: %.c $$(call object_of,$$*.c) .clang-format .clang-tidy
	@mkdir -p $(@D)
	@echo lint $<
	@$(CLANG_FORMAT) --dry-run --Werror $<
	@$(CLANG_TIDY) --quiet $(TIDY_FLAGS) $< -- $(LINT_FLAGS) $(ANALYZER_FLAGS) -fno-caret-diagnostics
	@touch $@

.PHONY: lint lint-changed lint-c lint-layers lint-page lint-python lint-shell
lint: lint-c lint-layers lint-page lint-python lint-shell
lint-c: $(call lint_stamps,*.[ch])

# The files that differ from the commit SINCE: by default the last commit's, and the work since.
SINCE ?= HEAD~
CHANGED = $(shell git diff --name-only $(SINCE) -- && git ls-files --others --exclude-standard)
lint-changed:
	$(MAKE) $(SUBMAKE_FLAGS) lint-layers lint-page lint-python lint-shell \
		$(filter $(CHANGED:%=$(BUILD)/lint/%.ok),$(call lint_stamps,*.[ch]))

lint-layers: $(call object_of,$(filter-out tests/%,$(call lint_files,*.c)))
	$(PYTHON) tests/layers.py $(BUILD)/obj

# Only Debian's own build of Node looks for modules where Debian keeps them.
lint-page:
	tsc --project $(PAGE_DIR)
	NODE_PATH=/usr/share/nodejs eslint --format unix $(PAGE_DIR)

lint-python:
	$(PYTHON) -m flake8 tests

lint-shell:
	shellcheck .ci/run $(call lint_files,*.sh) $(call lint_files,*.bash) systemd/debian/*.post*
