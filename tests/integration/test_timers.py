# SPDX-License-Identifier: MIT
"""The library's timers, alone and on their way to `info`. Sums are exact, so no test is timed."""
import errno
import json
import os
import re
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

    assert [cycles > 0 for cycles in stops] == [False] * 44 + [True] * 256
    assert (reading["count"], reading["total"]) == (256, stops[-1])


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
    assert report["compile_time"]["runtime_seconds"] == allocating["total_seconds"] > 0
    assert method["compile_cycles"] == compiling["total_cycles"]
    assert method["runtime_cycles"] == allocating["total_cycles"]
    assert method["compile_time"] == pytest.approx(compiling["total_seconds"], rel=0.05)
    assert mode == "1" or method["compile_cycles"] is None


def test_example_makes_nothing_up_when_off(served):
    served.run(served.program("example-jit"))
    report = info(served)
    [method] = served.json("methods", report["id"])

    assert (report["timers"], report["compile_time"]) == ([], None)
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
    assert report["compile_time"] == {"seconds": 1e-5, "runtime_seconds": 2.5e-6,
                                      "runtime_share": 0.25}
    assert "In the runtime: 2.50 us (25.0%)" in text and "\x1b" not in text
    assert re.search(r"jit +compile +4 +8.00 us +2.00 us +5.00 us +24000\n", text)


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


def test_a_thread_may_end_after_dlclose(site):
    assert site.run(sys.executable, "-c", UNLOAD_UNDER_A_THREAD, LIBRARY).stdout == "77 False\n"


def test_a_client_of_the_first_release_still_works(served):
    report = served.json("info", served.run(served.program("released-client")).stdout.strip())
    [load] = Dump(report["dump"]).loads

    assert (report["runtime"], load.name, load.code) == ("released", "old", b"code")
    assert set(re.findall(r"(\w+)@@?JITDUMP_0\.1$", output_of("nm", "-D", LIBRARY), re.M)) \
        == RELEASED
