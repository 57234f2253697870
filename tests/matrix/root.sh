#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: root.sh RELEASE NAME [--anew]
#
# Prints the directory of the cached root of that name and release of Debian. If there is none, or
# with --anew, it first makes one that has little but apt. Needs root.
set -euo pipefail

declare -A codenames=([12]=bookworm [13]=trixie)
codename=${codenames[$1]:?is no release of Debian that this script knows}
root=${XDG_CACHE_HOME:-$HOME/.cache}/jitdumpd/$2-$codename

create() {
        rm -rf --one-file-system "$root" "$root.partial"
        "$(dirname "$0")/../packages.sh" sources |
                awk -v codename="$codename" '$3 !~ /-/ { $3 = codename; print }' |
                unshare --mount mmdebstrap --quiet --variant=apt --dpkgopt=force-unsafe-io \
                        --aptopt="$(apt-config dump Acquire)" "$codename" "$root.partial" -
        # No package is to start its service.
        printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root.partial/usr/sbin/policy-rc.d"
        mv "$root.partial" "$root"
}

mkdir -p "$(dirname "$root")"
exec 9>"$root.lock"
flock 9
if [ ! -d "$root" ] || [ "${3-}" = --anew ]; then
        # mmdebstrap passes a pipe to sh, which needs its number to have one digit.
        create >&2 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
fi
echo "$root"
