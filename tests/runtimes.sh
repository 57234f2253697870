#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs the runtimes and the profiler that Debian 12 lacks, from conda-forge, where the tests
# look for them.
set -eu

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd/runtimes
dotnet=10
python=3.14
samply=0.13
what=".NET $dotnet, CPython $python and samply $samply"

# micromamba writes a package's entry once it has installed all its files.
has() {
        set -- "$prefix/conda-meta/$1".*.json
        [ -e "$1" ]
}

if has "dotnet-sdk-$dotnet" && has "python-$python" && has "samply-$samply"; then
        exit 0
fi

if ! command -v micromamba >/dev/null; then
        echo "Cannot install $what: micromamba is not on PATH." >&2
        exit 1
fi

echo "Installing $what in $prefix"
# micromamba refuses a directory that an interrupted installation left.
rm -rf "$prefix"
micromamba create -y -q -p "$prefix" -c conda-forge \
        "dotnet-sdk=$dotnet" "python=$python" "samply=$samply"
