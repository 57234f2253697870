#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints the directory that has the guest's root image, kernels and initrds, and builds it if this
# recipe was not built before. Needs root. Nothing of the product is in the image. The root is of
# this machine's release, for which the packages are built, and the kernels are Debian 12's.
set -euo pipefail

packages_sh=$(dirname "$0")/../packages.sh
codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

packages=(
        linux-image-cloud-amd64/bookworm linux-image-6.12-cloud-amd64 initramfs-tools zstd
        systemd-sysv udev dbus procps linux-perf luajit
)
# What the product's packages depend on: the guest cannot fetch anything.
headers=$("$packages_sh" list build | grep -o '[^ ]*-dev\b' | paste -sd'|')
mapfile -t -O ${#packages[@]} packages < <(
        apt-cache show "?section(libs) ?reverse-depends(?name(\"^($headers)\$\"))" |
                sed -n 's/^Package: //p' | sort -u)

# Runs a root shell on the virtio port, for machine.py.
shell_unit() {
        cat <<'UNIT'
[Service]
ExecStart=/bin/bash -c 'exec <>/dev/vport*p1 >&0; echo ready; exec bash'
Environment=HOME=/root

[Install]
WantedBy=multi-user.target
UNIT
}

build() {
        local root=$1/root

        shell_unit >"$1/test-shell.service"
        "$packages_sh" sources | sed "p; s/ $codename/ bookworm/" | awk '!seen[$0]++' |
                unshare --mount mmdebstrap --variant=apt \
                --include="${packages[*]}" \
                --aptopt="$(apt-config dump Acquire)" \
                --essential-hook="mkdir -p '$root/etc/initramfs-tools/conf.d'" \
                --essential-hook="echo MODULES=list >'$root/etc/initramfs-tools/conf.d/small'" \
                --essential-hook="mkdir -p '$root/usr/share/initramfs-tools/modules.d'" \
                --essential-hook="printf '%s\n' virtio_pci virtio_blk virtio_console \
                        >'$root/usr/share/initramfs-tools/modules.d/virtio'" \
                "$codename" "$root" -

        cp "$1/test-shell.service" "$root/etc/systemd/system"
        chroot "$root" systemctl enable test-shell.service
        # These would only take time.
        chroot "$root" systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer \
                e2scrub_all.timer e2scrub_reap.service fstrim.timer getty.target \
                systemd-logind.service systemd-udev-trigger.service
        echo guest >"$root/etc/hostname"

        for version in 6.1 6.12; do
                cp "$root/boot/vmlinuz-$version".* "$1/vmlinuz-$version"
                cp "$root/boot/initrd.img-$version".* "$1/initrd-$version"
        done
        mke2fs -q -t ext4 -d "$root" "$1/root.img" 3G
        rm -rf --one-file-system "$root" "$1/test-shell.service"
}

# shellcheck source=tests/guest/cache.bash
. "$(dirname "$0")/cache.bash"
print_cached guest "${packages[@]}"
