# SPDX-License-Identifier: MIT

ITT_COLLECTOR := $(ADAPTER_DIR)/libjitdump-itt.so
$(ITT_COLLECTOR): $(call adapter_objects,itt) userlib/adapters/itt/collector.map

# PHP reads every .ini file of a directory, so this one has its own.
PHP_INI := $(ADAPTER_DIR)/php/jitdump.ini
$(PHP_INI): userlib/adapters/itt/jitdump.ini
	install -Dm644 $< $@

.PHONY: install-itt-collector
all: $(ITT_COLLECTOR) $(PHP_INI)
INSTALLED += $(addprefix $(LIBDIR)/jitdump/,$(notdir $(ITT_COLLECTOR)) php/jitdump.ini)
install: install-itt-collector
install-itt-collector: $(ITT_COLLECTOR) $(PHP_INI)
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump $(ITT_COLLECTOR)
	install -Dm644 -t $(DESTDIR)$(LIBDIR)/jitdump/php $(PHP_INI)
