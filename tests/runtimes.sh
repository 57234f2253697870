#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs the runtimes and the profiler that Debian 12 lacks, from conda-forge, where the tests
# look for them.
set -eu

cache=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd

# micromamba writes a package's entry once it has installed all its files.
has() {
        for package; do
                set -- "$prefix/conda-meta/${package%=*}-${package#*=}"[.-]*.json
                [ -e "$1" ] || return 1
        done
}

# Usage: provide DIRECTORY NAME=VERSION...
provide() {
        prefix=$cache/$1
        shift
        if has "$@"; then
                return
        fi
        if ! command -v micromamba >/dev/null; then
                echo "Cannot install $*: micromamba is not on PATH." >&2
                exit 1
        fi

        echo "Installing $* in $prefix"
        # micromamba refuses a directory that an interrupted installation left.
        rm -rf "$prefix"
        micromamba create -y -q -p "$prefix" -c conda-forge "$@"
}

provide runtimes dotnet-sdk=10 python=3.14 samply=0.13

# Their own trampolines have faults that a captured program must not meet.
provide python-3.13.5 python=3.13.5
provide python-3.14.3 python=3.14.3
