# SPDX-License-Identifier: MIT

LOWDOWN ?= lowdown
DOCDIR ?= $(DATADIR)/doc/jitdumpd

DOC_PAGES := $(wildcard docs/*.md docs/reference/*.md docs/internals/*.md)
DOC_FILES := $(patsubst docs/%,%,$(DOC_PAGES) $(wildcard docs/images/*))
MAN_NAMES := $(notdir $(basename $(wildcard docs/man/*.md)))
MAN_PAGES := $(addprefix $(BUILD)/man/,$(MAN_NAMES))
MAN_LINKS := $(shell grep -o 'jitdump_[a-z_]*' userlib/jitdump.map) jitdump_timer_start \
	jitdump_timer_stop
man_path = $(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)

# docs/man/ has the frame of each page; its text comes from the manual.
$(BUILD)/man/%: docs/man/%.md docs/man/assemble.awk $(DOC_PAGES) $(wildcard userlib/jitdump*.h)
	@mkdir -p $(@D)
	awk -f docs/man/assemble.awk $< >$@.md
	$(LOWDOWN) -s -tman --out-no-smarty --parse-no-metadata --parse-no-autolink --parse-no-super \
		--nroff-no-skiphtml -M title=$$(echo $(basename $*) | tr a-z A-Z) \
		-M section=$(subst .,,$(suffix $*)) -M source='jitdumpd $(VERSION)' \
		-M date=$$(date -u +%F $${SOURCE_DATE_EPOCH:+-d @$$SOURCE_DATE_EPOCH}) -o $@ $@.md

.PHONY: man install-man install-docs
all: man
INSTALLED += $(foreach name,$(MAN_NAMES) $(MAN_LINKS:=.3),$(call man_path,$(name))) \
	$(addprefix $(DOCDIR)/,$(DOC_FILES))
install: install-man install-docs

install-docs:
	for file in $(DOC_FILES); do install -Dm644 docs/$$file $(DESTDIR)$(DOCDIR)/$$file || exit; done

ifneq ($(shell command -v $(LOWDOWN)),)
man: $(MAN_PAGES)
install-man: $(MAN_PAGES)
	for page in $^; do install -Dm644 -t $(DESTDIR)$(MANDIR)/man$${page##*.} $$page || exit; done
	for name in $(MAN_LINKS); do ln -sf libjitdump.3 $(DESTDIR)$(MANDIR)/man3/$$name.3 || exit; done
else
install-man: man
man:
	@echo "Skipping the man pages: lowdown is not installed."
endif
