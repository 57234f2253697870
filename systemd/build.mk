# SPDX-License-Identifier: MIT

UNIT_SOURCES := $(wildcard $(foreach type,service socket timer,systemd/*.$(type) systemd/*.$(type).in))
UNITS := $(addprefix $(UNITDIR)/,$(notdir $(UNIT_SOURCES:.in=)))
SYSUSERS := $(SYSUSERSDIR)/jitdumpd.conf
CONFIGURATION := $(SYSCONFDIR)/jitdumpd.conf
COMPLETION := $(DATADIR)/bash-completion/completions

# systemd finds units by name under the system's prefixes. Given a path, it links them in.
ENABLED_UNITS := $(filter %.socket %/jitdumpd.service,$(UNITS))
START_COMMAND := $(if $(SYSTEM_PREFIX),ldconfig && )systemd-sysusers $(SYSUSERS) && \
	systemctl enable --now $(if $(SYSTEM_PREFIX),$(notdir $(ENABLED_UNITS)),$(ENABLED_UNITS))

.PHONY: install-service install-configuration install-completion uninstall-configuration deb
INSTALLED += $(UNITS) $(SYSUSERS) $(COMPLETION)/jitdumpctl $(COMPLETION)/jitdumpd
install: install-service install-configuration install-completion
uninstall: uninstall-configuration

install-service: systemd/jitdumpd.sysusers
	install -Dm644 $< $(DESTDIR)$(SYSUSERS)
	for source in $(UNIT_SOURCES); do \
		sed 's|@BINDIR@|$(BINDIR)|g; s|@SYSCONFDIR@|$(SYSCONFDIR)|g' $$source | \
			install -Dm644 /dev/stdin $(DESTDIR)$(UNITDIR)/$$(basename $$source .in) || exit; \
	done

install-configuration: systemd/jitdumpd.conf
	[ -e $(DESTDIR)$(CONFIGURATION) ] || install -Dm644 $< $(DESTDIR)$(CONFIGURATION)

uninstall-configuration:
	@file=$(DESTDIR)$(CONFIGURATION); \
	if cmp -s systemd/jitdumpd.conf $$file; then \
		rm $$file; \
	elif [ -e $$file ]; then \
		echo "Keeping $$file, which differs from the default."; \
	fi

install-completion: systemd/completion.bash
	install -Dm644 $< $(DESTDIR)$(COMPLETION)/jitdumpctl
	ln -sf jitdumpctl $(DESTDIR)$(COMPLETION)/jitdumpd

# dpkg wants debian/ at the top, so it builds a copy of the tree. The copy keeps its objects.
DEB_VERSION ?= $(VERSION)
DEB_SOURCE := $(BUILD)/deb/source
DEB_FILES := Makefile README.md bpf daemon docs systemd tests userlib

# `make deb` always packages anew. The tests ask for the stamp, and so share one set of packages.
DEB_STAMP := $(BUILD)/deb/stamp
$(DEB_STAMP): $(shell find $(DEB_FILES) -type f ! -name '*.py' ! -name '*.pyc')
deb $(DEB_STAMP):
	@tests/packages.sh install build deb
	mkdir -p $(DEB_SOURCE)
	find $(DEB_SOURCE) -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
	rm -f $(DEB_STAMP) $(addprefix $(BUILD)/deb/*.,deb changes buildinfo)
	cp -a $(DEB_FILES) systemd/debian $(DEB_SOURCE)
	printf '%s\n\n  * Built from the source tree.\n\n -- %s  %s\n' \
		'jitdumpd ($(DEB_VERSION)) unstable; urgency=medium' \
		"$$(sed -n 's/^Maintainer: //p' systemd/debian/control)" \
		"$$(date -R $${SOURCE_DATE_EPOCH:+-ud @$$SOURCE_DATE_EPOCH})" >$(DEB_SOURCE)/debian/changelog
	cd $(DEB_SOURCE) && env -i PATH="$$PATH" JDK=$(JDK) DEB_BUILD_OPTIONS="noautodbgsym $$DEB_BUILD_OPTIONS" \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean --no-check-builddeps
	touch $(DEB_STAMP)
