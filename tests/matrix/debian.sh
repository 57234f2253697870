#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: debian.sh RELEASE 'PACKAGE...' COMMAND...
#
# Runs a command in the current directory, in a root of that release of Debian. The root can build
# the project, and gets those packages too. It shares /tmp and the source tree. Needs root.
set -euo pipefail

release=$1
read -ra packages <<<"$2"
shift 2

source=$(realpath "$(dirname "$0")/../..")
root=$("$source/tests/matrix/root.sh" "$release" debian)

# Packages' scripts get namespaces of their own, so that they see and signal nothing outside.
add_packages() {
        install -D -t "$root/usr/local/libexec" "$source"/tests/packages.{sh,txt}
        # shellcheck disable=SC2016 # the inner shell's arguments
        unshare --mount --pid --ipc --uts --fork sh -euc '
                mount -t proc proc "$1/proc"
                exec chroot "$@"' sh "$root" \
                env PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 /usr/local/libexec/packages.sh add "$@"
}

{
        flock 9
        # shellcheck disable=SC2046 # a word for each package
        add_packages $("$source/tests/packages.sh" list build root) "${packages[@]}"
} 9>"$root.lock" >&2

# shellcheck disable=SC2016 # the inner shell's arguments
exec unshare --mount sh -euc '
        root=$1 source=$2
        shift 2
        mount --bind "$root" "$root"
        for path in /dev /proc /sys /tmp "$source"; do
                mkdir -p "$root$path"
                mount --rbind "$path" "$root$path"
        done
        exec chroot "$root" env --chdir="$PWD" "$@"' sh "$root" "$source" \
        PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 "$@"
