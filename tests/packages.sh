#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: packages.sh list|install GROUP...
#        packages.sh add PACKAGE...
#        packages.sh unpack DIRECTORY GROUP...
#        packages.sh sources
#
# `install` adds what this machine lacks of those groups of packages.txt. Where it may not, it says
# what to install and still succeeds: the job may well run without, and says so itself if it cannot.
# `sources` prints this machine's Debian sources, from which to make a root.
set -euf

list() {
        table=$(dirname "$0")/packages.txt
        for group; do
                grep -q "^$group " "$table" || { echo "$table has no group $group." >&2 && exit 2; }
        done
        awk -v groups=" $* " 'NF && index(groups, " " $1 " ") { for (i = 2; i <= NF; i++) print $i }' \
                "$table" | sort -u | xargs
}

# Each installed package, and the virtual ones that it provides.
installed() {
        dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' |
                sed -n 's/([^)]*)//g; s/^installed //p' | tr -s ', ' '\n'
}

lacking() {
        present=$(installed)
        for package; do
                echo "$present" | grep -Fqx "$package" || echo "$package"
        done | xargs
}

as_root() {
        if [ "$(id -u)" -eq 0 ]; then
                "$@"
        elif ! command -v sudo >/dev/null; then
                return 1
        elif [ -t 0 ]; then
                sudo "$@"
        else
                sudo -n "$@"
        fi
}

install_packages() {
        as_root true || return 1
        echo "Installing missing packages: $*"
        # One unreachable source fails the update, though the others may have all that is needed.
        as_root apt-get -qq update || true
        as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@"
}

add() {
        # shellcheck disable=SC2046 # a word for each package
        set -- $(lacking "$@")
        if [ $# -gt 0 ] && ! install_packages "$@"; then
                echo "Some packages are missing and could not be installed. As root, run:"
                echo "    apt-get install $*"
        fi
}

install_groups() {
        wanted=$(list "$@")
        if grep -qsx ID=debian /etc/os-release; then
                # shellcheck disable=SC2086 # a word for each package
                add $wanted
        else
                echo "This is not Debian, so nothing is installed. You need the equivalents of:"
                echo "    $wanted"
        fi
}

unpack() {
        directory=$1
        shift
        packages=$(list "$@")
        mkdir -p "$directory"
        cd "$directory"
        # shellcheck disable=SC2086 # a word for each package
        apt-get -qq -o APT::Sandbox::User="$(id -un)" download $packages
        set +f
        for package in *.deb; do
                dpkg-deb --extract "$package" .
                rm "$package"
        done
}

sources() {
        # shellcheck disable=SC2016 # apt's variables
        apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
                'Identifier: Packages' 'Origin: Debian' 'Component: main' | awk '!seen[$0]++'
}

verb=${1-}
case $verb in
list | add | unpack | sources) "$@" ;;
install) shift && install_groups "$@" ;;
*) echo "Usage: $0 list|install|add|unpack|sources ..." >&2 && exit 2 ;;
esac
