#!/bin/bash
# SPDX-License-Identifier: MIT
# Prints the directory that has the arm64 guest's root image, kernels and initrds, and a sysroot to
# build against. Packages are only extracted, so no arm64 program runs on this machine. Needs root.
set -euo pipefail

packages_sh=$(dirname "$0")/../packages.sh
read -ra packages <<<"$("$packages_sh" list build | grep -o '[^ ]*-dev\b' | xargs)"
packages+=(
        linux-image-cloud-arm64 linux-image-6.12-arm64-16k busybox-static
        bash coreutils grep libc-bin mount tar util-linux
        linux-perf luajit nodejs openjdk-17-jre-headless
)

# Mounts the root, and runs a shell on the virtio port, for machine.py.
init_script() {
        cat <<'INIT'
#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod "$module" || true; done
/busybox mount -t devtmpfs dev /dev
until [ -e /dev/vda ] && [ -e /dev/vport*p1 ]; do /busybox sleep 0.1; done
/busybox mount -t ext4 /dev/vda /new
/busybox mount --move /dev /new/dev
/busybox mount -t proc proc /new/proc
/busybox mount -t sysfs sys /new/sys
/busybox mount -t tmpfs run /new/run
export HOME=/root PATH=/usr/local/bin:/usr/bin:/bin:/usr/lib/jvm/java-17-openjdk-arm64/bin
exec /busybox switch_root /new /bin/bash -c 'exec <>/dev/vport*p1 >&0; echo ready; exec bash'
INIT
}

pack_kernel() {
        local work=$1 release=$2 root=$1/sysroot initrd=$1/initrd n=10 version module

        version=$(cut -d. -f1,2 <<<"$release")
        mkdir -p "$initrd"/{dev,modules,new}
        cp "$root/bin/busybox" "$initrd"
        init_script | install /dev/stdin "$initrd/init"
        depmod -b "$root" "$release"
        for module in $(modprobe --show-depends -C /dev/null -d "$root" -S "$release" -a virtio_pci \
                virtio_blk virtio_console ext4 | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
                xz -dcf "$module" >"$initrd/modules/$n.ko"
                n=$((n + 1))
        done
        (cd "$initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd-$version"
        mv "$root/boot/vmlinuz-$release" "$work/vmlinuz-$version"
        rm -r "$initrd" "$root/lib/modules/$release"
}

pack() {
        local root=$1/sysroot modules

        for modules in "$root"/lib/modules/*; do
                pack_kernel "$1" "${modules##*/}"
        done
        # The packages' scripts would have made these.
        ln -s bash "$root/bin/sh"
        echo root:x:0:0::/root:/bin/bash >"$root/etc/passwd"
        # The linker would follow an absolute link out of the sysroot.
        find "$root/usr/lib/aarch64-linux-gnu" -type l -lname '/*' -printf '%l %p\n' |
                while read -r target link; do ln -sfnr "$root$target" "$link"; done
        mke2fs -q -t ext4 -O ^has_journal -d "$root" "$1/root.img" 2G
}

build() {
        "$packages_sh" sources | mmdebstrap --variant=extract --arch=arm64 \
                --include="${packages[*]}" --aptopt="$(apt-config dump Acquire)" '' "$1/sysroot" -
        pack "$1"
}

# shellcheck source=tests/guest/cache.bash
. "$(dirname "$0")/cache.bash"
print_cached arm64 "${packages[@]}"
