#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: fresh.sh RELEASE [STEP...]
#
# Follows the README in a new root of that release of Debian, with a clone of the last commit. The
# root starts with make and sudo, so the project's scripts must install the rest. Needs root.
# Steps that are named run alone, in the root that the last run left.
set -euo pipefail

release=$1
shift
[ $# -gt 0 ] || set -- create demo deb install tests

source=$(realpath "$(dirname "$0")/../..")
clone=/home/user/jitdumpd

# Runs a line of shell in the root, with mounts of its own; further arguments are for unshare.
# The root is moved onto /, since a process that is merely chrooted may make no user namespace.
enter() {
        # shellcheck disable=SC2016 # the inner shell's arguments
        unshare --mount "${@:2}" sh -euc '
                mount --bind "$1" "$1"
                cd "$1"
                mount -t proc proc proc
                mount --bind -o ro proc/sys proc/sys
                mount --rbind /dev dev
                mount --rbind /sys sys
                mount --move . /
                exec chroot . env -i HOME=/root PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 bash -euxc "$2"
        ' sh "$root" "$1"
}

# For what installs packages, whose scripts are to see and signal nothing outside.
isolated() {
        enter "$1" --pid --ipc --uts --fork
}

as_user() {
        isolated "setpriv --reuid user --regid user --init-groups --reset-env \
                env --chdir=$clone MAKEFLAGS=-sj$(nproc) sh -euxc ${1@Q}"
}

step_create() {
        echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"
        isolated 'apt-get -qq update
                DEBIAN_FRONTEND=noninteractive apt-get -qq install make passwd sudo
                useradd --create-home user
                echo "user ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/user'
        git clone --quiet --no-hardlinks "$source" "$root$clone"
        isolated "chown -R user: $clone && chmod 755 /home/user"
}

# What a user does next, in an empty directory, with the jitdumpctl that is given.
profile() {
        echo "cd \$(mktemp -d)
                $1 record -g -- java /home/user/Logs.java
                $1 report | grep 'Logs\.checksum'"
}

step_demo() {
        as_user "make demo | tee /tmp/demo && grep 'Logs\.checksum' /tmp/demo"
}

step_deb() {
        as_user "cp tests/demo/Logs.java ~
                make deb
                sudo apt-get -qq install ./build/deb/*.deb
                $(profile jitdumpctl)
                sudo apt-get -qq purge jitdumpd libjitdump1 libjitdump-dev"
}

# From a copy of the clone, which is gone before anything runs.
step_install() {
        as_user "cp tests/demo/Logs.java ~
                rm -rf ~/copy ~/prefix
                cp -a . ~/copy
                make -C ~/copy install PREFIX=~/prefix
                rm -rf ~/copy
                $(profile /home/user/prefix/bin/jitdumpctl)"
}

step_tests() {
        as_user 'tests/packages.sh install build deb test'
        enter "cd $clone && make -sj$(nproc) WERROR=1 test ${TEST_FLAGS-}"
}

[ "$1" != create ] || anew=--anew
root=$("$source/tests/matrix/root.sh" "$release" fresh "${anew-}")
for step; do
        "step_$step"
done
