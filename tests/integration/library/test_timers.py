# SPDX-License-Identifier: MIT
"""The library's timers, alone and on their way to `info`. Sums are exact, so no test is timed."""
import concurrent.futures
import errno
import json
import math
import mmap
import os
import re
import socket
import struct
import sys

import pytest

from harness import wire
from harness.dump import Dump
from harness.site import PLAIN_BUILD
from harness.stock import SOURCE, output_of

LIBRARY = PLAIN_BUILD / "lib/libjitdump.so.1"
INCLUDE = f"-I{SOURCE}/userlib"
RELEASED = {f"jitdump_{name}" for name in (
    "close flush get_status load load_code move open patch poll unload unload_at".split())}
both_clocks = pytest.mark.parametrize("mode", ["1", "monotonic"])

EVERY_CALL = """
#include <jitdump-timer.h>

int main(void)
{
        struct jitdump_timer_reading reading;
        struct jitdump_timer *timer;

        reading.size = sizeof(reading);
        reading.count = 1;
        jitdump_timers_enable(1);
        jitdump_timer_create("t", JITDUMP_TIMER_PHASE, &timer);
        jitdump_timer_start(timer);
        jitdump_timer_read(timer, JITDUMP_TIMER_ALL_THREADS, &reading);
        jitdump_timers_fill_statistics(NULL);
        return jitdump_timer_stop(timer) || reading.count || jitdump_timers_report(NULL);
}
"""

BAD_ARGUMENTS = """
#include <stdio.h>
#include <jitdump-timer.h>

int main(void)
{
        struct jitdump_timer_reading none = { 0 }, newer[2] = { { sizeof(newer), 1 }, { 7 } };
        struct jitdump_statistics empty = { 0 }, whole = { sizeof(whole) };
        struct jitdump_timer *timer;
        int results[] = {
                jitdump_timer_read(NULL, 0, NULL), jitdump_timer_read(NULL, 0, &none),
                jitdump_timer_read(NULL, 2, newer), jitdump_timer_create("t", 0, NULL),
                jitdump_timer_create(NULL, 0, &timer), jitdump_timer_create("", 0, &timer),
                jitdump_timer_create("t", 4, &timer), jitdump_timers_fill_statistics(NULL),
                jitdump_timers_fill_statistics(&empty), jitdump_timers_fill_statistics(&whole),
                jitdump_timer_create(LONG_NAME, 0, &timer), jitdump_timer_read(NULL, 0, newer),
        };

        for (size_t i = 0; i < sizeof(results) / sizeof(*results); i++)
                printf("%d ", -results[i]);
        return newer[0].size != sizeof(*newer) || newer[0].count || newer[1].size != 7;
}
"""

UNLOAD_UNDER_A_THREAD = """
import _ctypes, ctypes, sys, threading
library, timer = ctypes.CDLL(sys.argv[1], use_errno=True), ctypes.c_void_p()

def use_and_unload():
    ctypes.set_errno(77)
    assert library.jitdump_timers_enable(1) == 0
    assert library.jitdump_timer_create(b"t", 0, ctypes.byref(timer)) == 0
    library.jitdump_timer_enter(timer)
    _ctypes.dlclose(library._handle)
    print(ctypes.get_errno(), "libjitdump" in open("/proc/self/maps").read())

threading.Thread(target=use_and_unload).start()
while "Threads:\\t1\\n" not in open("/proc/self/status").read():
    pass
"""


def run(site, script, mode="1"):
    """The results of a script for tests/programs/timers.c."""
    result = site.run(site.program("timers"), *script.split(), env={"JITDUMP_TIMERS": mode})
    return [json.loads(line) for line in result.stdout.splitlines()]


def run_unread(site, script, offers=struct.pack("<Q", wire.OFFER_TIMERS), head=0):
    """Against a daemon that welcomes and never reads: the results, and the bytes in its ring."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, \
            concurrent.futures.ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        site.socket.parent.mkdir(parents=True, exist_ok=True)
        site.socket.unlink(missing_ok=True)
        listener.bind(str(site.socket))
        listener.listen()
        running = pool.submit(run, site, script)
        with listener.accept()[0] as peer:
            fds = socket.recv_fds(peer, wire.MESSAGE_MAX, 1)[1]
            with open(fds[0], "r+b") as file, mmap.mmap(file.fileno(), 0) as ring:
                struct.pack_into("<Q", ring, wire.Ring.HEAD, head)
                peer.send(struct.pack("<3I2B2xQ32s", wire.WELCOME, 1, 0, 1, 1, 0, b"unread")
                          + offers)
                return running.result(), struct.unpack_from("<Q", ring, wire.Ring.HEAD)[0] - head


def info(site):
    [capture] = site.json("list")
    return site.json("info", capture["id"])


def counts(report):
    return {timer["name"]: timer["count"] for timer in report["timers"]}


@pytest.fixture
def served(site):
    site.start_daemon("--track", "off")
    return site


@pytest.mark.parametrize("mode, script, count", [
    ("", "", 0), ("0", "", 0), ("1", "", 1), ("", "on", 1), ("1", "off", 0)])
def test_switch(site, mode, script, count):
    cycles, reading = run(site, f"{script} +a nap -a *a", mode)

    assert (cycles > 0, reading["count"], reading["total"]) == (bool(count), count, cycles)


def test_going_off_drops_what_runs_and_keeps_the_totals(site):
    first, _, stale, reading = run(site, "+a -a +a off -a on -a ?a")

    assert (stale, reading["count"], reading["total"]) == (0, 1, first)


@both_clocks
def test_seconds_lie_between_readings_of_the_clock(site, mode):
    a, b, c, cycles, d, reading = run(site, "now +a now nap now -a now ?a", mode)

    assert (c - b) * 0.999 <= reading["seconds"] <= (d - a) * 1.001
    if mode == "monotonic":
        assert (reading["clock"], round(reading["seconds"] * 1e9)) == (wire.MONOTONIC, cycles)


@pytest.mark.parametrize("name", ["phase", "resolve", "other"])
def test_recursion_counts_its_time_once(site, name):
    inner, _, outer, reading = run(site, f"+{name} +x +{name} nap -{name} -x -{name} ?{name}")

    assert 0 < inner <= outer
    assert (reading["count"], reading["total"], reading["max"]) == (2, outer, outer)


@both_clocks
def test_compile_inside_a_callback_inside_a_compile(site, mode):
    inner_call, inner, outer_call, outer, whole, compiles, calls = run(
        site, "+all +c +r nap +c nap +r nap -r -c -r -c -all ?c ?r", mode)

    assert 0 < inner_call < inner and 0 < outer_call <= outer
    assert compiles["total"] == inner + outer <= whole
    assert compiles["runtime"] == calls["total"] == inner_call + outer_call
    assert compiles["max"] == max(inner, outer)


def test_only_a_compiles_outermost_callbacks_are_its_runtime(site):
    _, _, outermost, _, _, reading = run(site, "+r1 nap -r1 +c +p +r1 +r2 nap -r2 -r1 -p -c ?c")

    assert reading["runtime"] == outermost > 0


def test_unbalanced_stops(site):
    unstarted, outer, late, compiles, calls = run(site, "+c -p +r nap -c -r ?c ?r")

    assert (unstarted, late, calls["count"]) == (0, 0, 1)
    assert 0 < calls["total"] == compiles["runtime"] <= outer


def test_nesting_past_the_limit(site):
    *stops, reading = run(site, "+a " * 300 + "nap " + "-a " * 300 + "?a")

    assert [cycles > 0 for cycles in stops] == [True] * 256 + [False] * 44
    assert (reading["count"], reading["total"]) == (256, stops[255])


@pytest.mark.parametrize("name", ["phase", "resolve", "other", "compile"])
def test_a_start_without_a_stop_hides_no_later_time(site, name):
    *stops, reading = run(site, f"+{name} " + f"+{name} -{name} " * 10 + f"*{name}")

    assert (reading["count"], reading["total"]) == (10, sum(stops))


def test_abandoned_compiles_make_way(site):
    _, stale, ns, filled, reading = run(site, "+c -c " + "+c " * 300 + "fill +c nap -c fill ?c",
                                        "monotonic")

    assert (stale, reading["count"]) == (-errno.ENODATA, 2)
    assert filled == ns > 0


def test_threads(site):
    foreign, theirs, there, mine, here, everywhere = run(site, "+a ( -a +a nap -a ?a ) -a ?a *a")

    assert (foreign, there["total"], here["total"]) == (0, theirs, mine)
    assert (everywhere["count"], everywhere["total"]) == (2, theirs + mine)


def test_racing_threads_lose_nothing(site):
    total, reading = run(site, "race *lap")

    assert (reading["count"], reading["total"]) == (200_000, total)


def test_limits_of_names_and_number(site):
    results = run(site, f"= ={'n' * 64} ={'n' * 63} =c !c " +
                  " ".join(f"=t{i}" for i in range(511)) + " =c +t510 -t510")

    assert results == [-errno.EINVAL, -errno.EMSGSIZE, 0, 0, -errno.EEXIST,
                       *[0] * 510, -errno.ENOSPC, 0, 0]


def test_a_child_begins_at_zero(served):
    _, pid, stale, here, everywhere, _ = run(
        served, "open +a -a +b flush fork -b ?a *a +b -b close")

    assert (stale, here["count"], everywhere["count"]) == (0, 0, 0)
    assert counts(served.json("info", pid)) == {"a": 0, "b": 1}


@pytest.mark.parametrize("script, expected", [
    ("report", {"a": 1}), ("flush", {"a": 1}), ("close", {"a": 1}), ("poll", {"a": 1}),
    ("report +a -a", {"a": 1}), ("report open +a -a report", {"a": 2}),
    ("", {}), ("off report flush poll close", {})])
def test_what_sends_the_totals(served, script, expected):
    run(served, f"open +a -a {script}")

    assert counts(info(served)) == expected


def test_polls_back_off(site):
    (start, *_, end), sent = run_unread(site, "open now " + "+a -a poll nap " * 115 + "now")
    _, one = run_unread(site, "open +a -a poll")

    assert 2 <= sent / one <= 1 + math.log2(end - start + 1.1)


def test_a_daemon_that_offers_no_timers_gets_none(site):
    results, sent = run_unread(site, "open +a -a try-report poll try-flush close", offers=b"")

    assert (results[1:], sent) == ([-errno.EOPNOTSUPP, 0], 0)


def test_a_full_ring_holds_up_no_flush_poll_or_close(site):
    (_, start, flushed, end), sent = run_unread(site, "open +a -a now try-flush poll close now",
                                                head=65536)

    assert (flushed, sent) == (-errno.ETIMEDOUT, 0)
    assert end - start < 10, "wait_ms ran out"


def test_the_most_timers_pass_through_the_smallest_ring(served):
    run(served, "open " + " ".join(f"+t{i} -t{i}" for i in range(512)) + " close")

    assert counts(info(served)) == {f"t{i}": 1 for i in range(512)}


@both_clocks
def test_example(served, mode):
    served.run(served.program("example-jit"), env={"JITDUMP_TIMERS": mode})
    report = info(served)
    compiling, _, allocating = report["timers"]
    [method] = served.json("methods", report["id"])

    assert counts(report) == {"compile": 1, "emit": 1, "allocate code": 1}
    assert report["compilation"]["runtime_seconds"] == allocating["total_seconds"] > 0
    assert method["compile_cycles"] == compiling["total_cycles"]
    assert method["runtime_cycles"] == allocating["total_cycles"]
    assert method["compile_time"] == pytest.approx(compiling["total_seconds"], rel=0.05)
    assert mode == "1" or method["compile_cycles"] is None


def test_example_makes_nothing_up_when_off(served):
    served.run(served.program("example-jit"))
    report = info(served)
    [method] = served.json("methods", report["id"])

    assert (report["timers"], report["compilation"]) == ([], None)
    assert (method["basic_blocks"], method["compile_time"]) == (3, None)


def test_info_shows_the_latest_of_each_source(served):
    with wire.Connection(served.socket) as client:
        client.greet()
        client.send_record(wire.timers(1, (b"jit", 1, 4, 8000, 5000, 1000, 24000)))
        client.send_record(wire.timers(1, (b"stale", 1, 1, 1, 1, 1, 1), stamp=1))
        client.send_record(wire.timers(2, (b"regex", 1, 1, 2000, 2000, 1500, 0),
                                       (b"\x1b[2J", 99, 0, 0, 0, 0, 0), entry_size=120))
        assert client.flush().discarded == 0
    report, text = info(served), served.ctl("info", os.getpid()).stdout

    assert counts(report) == {"jit": 4, "regex": 1, "\\x1b[2J": 0}
    assert report["compilation"] == {"seconds": 1e-5, "runtime_seconds": 2.5e-6,
                                     "runtime_share": 0.25, "source": "timers"}
    assert "In the runtime: 2.50 us (25.0%)" in text and "\x1b" not in text
    assert re.search(r"jit +compile +4 +8.00 us +2.00 us +5.00 us +24000\n", text)


@pytest.mark.parametrize("known, seconds, share", [
    ({}, None, None), ({"runtime_ns": 1000}, 1e-6, 0.25)])
def test_info_sums_the_methods_without_timers(served, known, seconds, share):
    sections = [wire.statistics(compile_ns=4000, **known), wire.statistics(compile_ns=6000), b""]
    with wire.Connection(served.socket) as client:
        client.greet()
        for i, section in enumerate(sections, 1):
            client.send_record(wire.load(b"f%d" % i, 0x1000 * i, b"code", section))
        client.flush()

    assert info(served)["compilation"] == {"source": "methods", "seconds": 1e-5,
                                           "runtime_seconds": seconds, "runtime_share": share}
    assert "Compile time: 10.0" in served.ctl("info", os.getpid()).stdout


@pytest.mark.parametrize("tail", [b"", struct.pack("<2IQ", 0, 100, 1)])
def test_info_says_that_a_dump_is_torn(site, tail):
    (site.root / "file").write_bytes(struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 1, 0) + tail)

    assert ("jitdumpctl verify" in site.ctl("info", "file").stdout) == bool(tail)


@pytest.mark.parametrize("names, entry_size, cause", [
    ([b"a"] * 513, 112, "more than 512"), ([b"a" * 64], 112, "no end"), ([b""], 112, "empty"),
    ([b"a"], 0, "size"), ([b"a"], 257, "size")])
def test_malformed_tables(served, names, entry_size, cause):
    with wire.Connection(served.socket) as client:
        client.greet()
        client.send_record(wire.timers(1, *((name, *[0] * 6) for name in names),
                                       entry_size=entry_size))
        error, reason = client.goodbye()

    assert error == errno.EBADMSG and cause in reason


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "g++ -xc++ -std=c++11"])
def test_compiled_out_needs_no_library(tmp_path, compiler):
    (tmp_path / "source").write_text(EVERY_CALL)
    output_of(*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", INCLUDE,
              "-DJITDUMP_NO_TIMERS", "source", cwd=tmp_path)

    assert output_of(tmp_path / "a.out") == ""


@pytest.mark.parametrize("flags", [
    ["-DJITDUMP_NO_TIMERS"], [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]], ids=["stubs", "library"])
def test_bad_arguments(tmp_path, flags):
    (tmp_path / "source.c").write_text(BAD_ARGUMENTS)
    output_of("cc", INCLUDE, f'-DLONG_NAME="{"n" * 64}"', "source.c", *flags, cwd=tmp_path)

    assert list(map(int, output_of(tmp_path / "a.out").split())) == [
        *[errno.EINVAL] * 9, errno.ENODATA, errno.EMSGSIZE, 0]


def test_no_symbol_lets_a_package_settle_for_a_library_without_inlined_calls():
    symbols = (SOURCE / "systemd/debian/libjitdump1.symbols").read_text()

    assert min(re.findall(r"^ \(symver\)\S+ (\S+)", symbols, re.M)) == "0.4.0"


def test_a_thread_may_end_after_dlclose(site):
    assert site.run(sys.executable, "-c", UNLOAD_UNDER_A_THREAD, LIBRARY).stdout == "77 False\n"


def test_a_client_of_the_first_release_still_works(served):
    report = served.json("info", served.run(served.program("released-client")).stdout.strip())
    [load] = Dump(report["dump"]).loads

    assert (report["runtime"], load.name, load.code) == ("released", "old", b"code")
    assert set(re.findall(r"(\w+)@@?JITDUMP_0\.1$", output_of("nm", "-D", LIBRARY), re.M)) \
        == RELEASED
