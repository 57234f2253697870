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

.PHONY: install-service install-configuration install-completion uninstall-configuration deb rpm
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

SOURCE_FILES := LICENSE Makefile README.md bpf daemon docs systemd tests userlib
MAINTAINER = $(shell sed -n 's/^Maintainer: //p' systemd/debian/control)

# dpkg wants debian/ at the top, so it builds a copy of the tree. The copy keeps its objects.
DEB_VERSION ?= $(VERSION)
DEB_SOURCE := $(BUILD)/deb/source

# `make deb` always packages anew. The tests ask for the stamp, and so share one set of packages.
DEB_STAMP := $(BUILD)/deb/stamp
$(DEB_STAMP): $(shell find $(SOURCE_FILES) -type f ! -name '*.py' ! -name '*.pyc')
deb $(DEB_STAMP):
	@tests/packages.sh install build deb
	mkdir -p $(DEB_SOURCE)
	find $(DEB_SOURCE) -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
	rm -f $(DEB_STAMP) $(addprefix $(BUILD)/deb/*.,deb changes buildinfo)
	cp -a $(SOURCE_FILES) systemd/debian $(DEB_SOURCE)
	printf '%s\n\n  * Built from the source tree.\n\n -- %s  %s\n' \
		'jitdumpd ($(DEB_VERSION)) unstable; urgency=medium' \
		'$(MAINTAINER)' \
		"$$(date -R $${SOURCE_DATE_EPOCH:+-ud @$$SOURCE_DATE_EPOCH})" >$(DEB_SOURCE)/debian/changelog
	cd $(DEB_SOURCE) && env -i PATH="$$PATH" JDK=$(JDK) DEB_BUILD_OPTIONS="noautodbgsym $$DEB_BUILD_OPTIONS" \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean --no-check-builddeps
	touch $(DEB_STAMP)

# Debian's rpm has no database in which to find the BuildRequires.
RPM_TOP := $(abspath $(BUILD))/rpm
RPM_FLAGS := --define '_topdir $(RPM_TOP)' --define '_rpmdir $(RPM_TOP)' \
	--define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
	$(if $(wildcard /etc/debian_version),--nodeps --dbpath $(RPM_TOP)/database)

rpm:
	@[ ! -e /etc/debian_version ] || tests/packages.sh install build rpm
	rm -rf $(RPM_TOP)
	mkdir -p $(RPM_TOP)/SOURCES
	sed -e 's/@VERSION@/$(VERSION)/; s/@MAINTAINER@/$(MAINTAINER)/' \
		-e "s/@DATE@/$$(LC_ALL=C date -u '+%a %b %d %Y' $${SOURCE_DATE_EPOCH:+-d @$$SOURCE_DATE_EPOCH})/" \
		systemd/rpm/jitdumpd.spec.in >$(RPM_TOP)/jitdumpd.spec
	tar -czf $(RPM_TOP)/SOURCES/jitdumpd-$(VERSION).tar.gz --exclude=__pycache__ \
		--transform='s,^,jitdumpd-$(VERSION)/,S' $(SOURCE_FILES)
	env -i PATH="$$PATH" HOME="$$HOME" JDK=$(JDK) \
		rpmbuild -ba $(RPM_FLAGS) $(RPMBUILD_FLAGS) $(RPM_TOP)/jitdumpd.spec
