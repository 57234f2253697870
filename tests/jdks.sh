#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs these versions of the JDK from conda-forge, and prints their homes as PATH would have them.
set -eu

homes=
for version; do
        prefix=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd/jdk$version
        homes=${homes:+$homes:}$prefix/lib/jvm

        # micromamba writes a package's entry once it has installed all its files.
        for entry in "$prefix/conda-meta/openjdk-$version".*.json; do
                [ ! -e "$entry" ] || continue 2
        done
        if ! command -v micromamba >/dev/null; then
                echo "Cannot install JDK $version: micromamba is not on PATH." >&2
                exit 1
        fi

        echo "Installing JDK $version in $prefix" >&2
        # micromamba refuses a directory that an interrupted installation left.
        rm -rf "$prefix"
        micromamba create -y -q -p "$prefix" -c conda-forge "openjdk=$version" >&2
done
echo "$homes"
