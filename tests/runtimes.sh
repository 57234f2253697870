#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs the runtimes that Debian 12 lacks, from conda-forge, where the tests look for them.
set -eu

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd/runtimes
dotnet=10
python=3.14

# micromamba writes a package's entry once it has installed all its files.
has() {
        set -- "$prefix/conda-meta/$1".*.json
        [ -e "$1" ]
}

if has "dotnet-sdk-$dotnet" && has "python-$python"; then
        exit 0
fi

if ! command -v micromamba >/dev/null; then
        echo "Cannot install .NET $dotnet and CPython $python: micromamba is not on PATH." >&2
        exit 1
fi

echo "Installing .NET $dotnet and CPython $python in $prefix"
# micromamba refuses a directory that an interrupted installation left.
rm -rf "$prefix"
micromamba create -y -q -p "$prefix" -c conda-forge "dotnet-sdk=$dotnet" "python=$python"
