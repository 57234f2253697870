#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: demo.sh BUILD
# Profiles a Java program through a private daemon, and leaves nothing behind.
set -euo pipefail

build=$(realpath "$1")
source=$(dirname "$(realpath "$0")")
export PATH="$build/bin:$PATH"

if [ ! -e "$build/lib/jitdump/libjitdump-jvm.so" ] || ! command -v javac >/dev/null; then
        echo "The demo needs a JDK. On Debian: apt-get install default-jdk-headless" >&2
        exit 1
fi

# Dumps must lie where exec is allowed, which /tmp may not be; sockets need a short path.
sockets=$(mktemp -d)
work=$(mktemp -d "$([ -w "$build" ] && echo "$build" || echo "$sockets")/demo.XXXXXX")
chmod 755 "$work"
export JITDUMP_SOCKET=$sockets/socket JITDUMP_CONTROL=$sockets/control
export JITDUMP_STATE_DIR=$work/captures
export HOME=$work # where perf keeps its build-id cache
daemon=

clean_up() {
        if [ -n "$daemon" ] && kill "$daemon" 2>/dev/null; then
                wait "$daemon" || true
        fi
        rm -rf "$work" "$sockets"
}

show() {
        printf '\n$ %s\n' "$*"
        "$@"
}

start_daemon() {
        jitdumpd 2>daemon.log &
        daemon=$!
        until [ -S "$JITDUMP_CONTROL" ] && jitdumpctl status >/dev/null 2>&1; do
                if ! kill -0 "$daemon" 2>/dev/null; then
                        cat daemon.log >&2
                        exit 1
                fi
                sleep 0.05
        done
}

profile() {
        show jitdumpctl record -g -e cpu-clock:u -- java Logs
        show jitdumpctl list
        show jitdumpctl report --top 8
}

capture_only() {
        show jitdumpctl run -- java Logs
        show jitdumpctl list
        printf '\nSome of the names in the dump:\n'
        find "$JITDUMP_STATE_DIR" -name 'jit-*.dump' -exec strings {} + |
                grep -oE '(Logs|java\.util\.HashMap)\.[[:alnum:]]+\([^()]*\)$' | LC_ALL=C sort -u |
                sed -n '1,10s/^/    /p'
        cat <<END

There is no profile, because perf cannot record here:
$(sed -n '1,4s/^/    /p' perf.log)
To see one, run the demo as root, or after \`sysctl kernel.perf_event_paranoid=2\`. A container
must allow perf_event_open. Names need neither perf nor BPF; BPF, which takes CAP_BPF and
CAP_PERFMON, adds how much code has no name.
END
}

trap clean_up EXIT
cd "$work"
javac -d . "$source/Logs.java"
start_daemon
show jitdumpctl status
if perf record -e cpu-clock:u --no-buildid -o probe.data true >perf.log 2>&1; then
        profile
else
        capture_only
fi
