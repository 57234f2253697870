#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: old-glibc.sh MINOR DIRECTORY COMPILER...
#
# Fills DIRECTORY with empty libraries that export what glibc 2.MINOR did, as far as the compiler's
# glibc still has it unchanged. What links against them runs on both, and a newer function fails to
# link. glibc's own symbol versions tell all that is needed.
set -eu

minor=$1 directory=$2
shift 2
mkdir -p "$directory"

libc=$("$@" -print-file-name=libc.so.6)
loader=$(LC_ALL=C readelf -d "$libc" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')

# Prints "LIBRARY VERSION TYPE NAME" for each symbol's newest version that is old enough.
# shellcheck disable=SC2016
choose='
$7 != "UND" && split($8, part, /@+/) == 2 && split(part[2], number, ".") > 1 {
        name = part[1]
        if ($8 ~ /@@/) {
                current[name] = $2
                is_renewed[name] = number[2] > minor
        }
        if (number[2] <= minor && number[2] * 100 + number[3] >= age[name]) {
                age[name] = number[2] * 100 + number[3]
                address[name] = $2
                row[name] = part[2] " " ($4 ~ /FUNC/ ? "function" : $4 == "TLS" ? "" : "object")
        }
}
END {
        for (name in row) {
                if (address[name] != current[name] || row[name] ~ / $/)
                        continue
                # A function got a new version when it moved into libc. An old loader looks for it
                # only in the library where it was.
                if (!is_renewed[name])
                        print library, row[name], name
                else if (name ~ /^dl/)
                        print "libdl.so.2", row[name], name
                else if (name ~ /^(_*pthread|sem)_/)
                        print "libpthread.so.0", row[name], name
        }
}'

libraries="libc.so.6 libdl.so.2 libpthread.so.0 $loader"
for library in $libraries; do
        LC_ALL=C readelf --wide --dyn-syms "$("$@" -print-file-name="$library")" |
                awk -v minor="$minor" -v library="$library" "$choose"
done | LC_ALL=C sort >"$directory/symbols"

for library in $libraries; do
        awk -v library="$library" -v map="$directory/$library.map" '
                $1 == library {
                        printf ".data; .globl %s; .type %s, %%%s; %s: .byte 0\n", $4, $4, $3, $4
                        names[$2] = names[$2] $4 "; "
                }
                END {
                        for (version in names)
                                print version " { " names[version] "};" >map
                }' "$directory/symbols" |
                "$@" -shared -nostdlib -Wl,-z,noexecstack,-soname,"$library" \
                        -Wl,--version-script,"$directory/$library.map" \
                        -o "$directory/$library" -xassembler -
done

# A linker script, as glibc's own libc.so is.
echo "GROUP($libraries $("$@" -print-file-name=libc_nonshared.a))" >"$directory/libc.so"
