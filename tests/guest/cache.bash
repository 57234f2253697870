# SPDX-License-Identifier: MIT
# shellcheck shell=bash

# Usage: print_cached NAME PACKAGE...
# Prints an image's directory. The caller's `build` fills it, once for each recipe and package list.
print_cached() {
        local cache=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd image

        image=$cache/$1-$(cat "$0" - <<<"${*:2}" | sha256sum | cut -c-16)
        mkdir -p "$cache"
        exec 9>"$cache/$1.lock"
        flock 9
        if [ ! -d "$image" ]; then
                work=$(mktemp -d "$cache/partial-XXXXXX")
                trap 'rm -rf --one-file-system "$work"' EXIT
                # mmdebstrap passes a pipe to sh, which needs its number to have one digit.
                build "$work" >&2 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
                mv "$work" "$image"
        fi
        echo "$image"
}
