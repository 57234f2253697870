#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: luajit-musl.sh PATH
# Builds Debian's source of LuaJIT for musl. The machine's own lists of packages stay as they are.
set -eu

result=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$(dirname "$result")"
"$(dirname "$0")/../packages.sh" sources | sed 's/^deb /deb-src /' >"$work/sources.list"
cd "$work"

set -- apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Dir::Cache="$work" \
        -o Dir::State::Lists="$work/lists" -o Dir::Etc::SourceList="$work/sources.list" \
        -o Dir::Etc::SourceParts=-
"$@" update
"$@" source luajit

# musl-gcc links glibc's build of the unwinder, so LuaJIT is to use its own.
make -s -C luajit-*/src CC=musl-gcc HOST_CC=gcc CCOPT=-O1 BUILDMODE=static \
        XCFLAGS=-DLUAJIT_NO_UNWIND luajit
cp luajit-*/src/luajit "$result"
