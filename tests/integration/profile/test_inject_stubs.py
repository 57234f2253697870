# SPDX-License-Identifier: MIT
"""An observer's stubs get mapped, but never at the cost of a real name."""
import contextlib
import pathlib

import pytest

from harness import perfdata, records, wire
from harness.puppet import PAGE
from harness.sampling import recording, sample

from test_inject import LOOP_SIZE, UNKNOWN, inject, names, run, unreported_loop
from test_inject_trace import INJECT, chunk, found, side_band
from test_inject_trace import inject as inject_trace

STUB = "[stub]"
HUGE_PAGE = 2 << 20

in_a_child_too = pytest.mark.parametrize("forked", [False, True])


def stub(address, size=64, byte=0x90, stamp=None):
    return wire.stub(STUB.encode(), address, bytes([byte]) * size, stamp=stamp)


def observe(site, puppet, *observations):
    with wire.Connection(site.socket) as observer:
        observer.greet([puppet.pidfd.fileno()], flags=wire.HELLO_OBSERVER, runtime="")
        for observation in observations:
            observer.send_record(observation)
        assert observer.flush() == (0, observer.sequence, 0)


def open_file(puppet, path):
    address = puppet("map", PAGE)
    for at, byte in enumerate(bytes(path)):
        puppet("fill", address + at, 1, byte)
    return puppet("syscall", 2, address, 2)


def fork(site, puppet):
    """The daemon takes no stubs for a child that has no capture."""
    child = puppet.fork()
    assert child("open", "puppet", 0, 10_000) == 0
    child.flush()
    return child


def counts(report):
    return {key for process in report["processes"] for key, count in process.items()
            if count and key not in ("pid", "unnamed", "uncertain")}


def test_a_sample_in_a_stub_is_unreported(site, daemon):
    client = site.client()
    fresh, used = unreported_loop(client), client.loop("gone")
    assert client("unload", used) == 0
    client.flush()
    observe(site, client, stub(fresh), stub(used))
    with recording(site, [client]) as path:
        for protection in 5, 7:
            client("protect", fresh, PAGE, protection)
            run(client, fresh)
        run(client, used)

    assert counts(inject(site, path)) == {"unreported"}
    assert names(site, client, fresh) == names(site, client, used) == [STUB]


def test_a_late_report_is_inferred_over_a_stub(site, daemon):
    client = site.client()
    address = unreported_loop(client)
    with recording(site, [client]) as path:
        for _ in range(2):
            observe(site, client, stub(address))
            run(client, address)
        assert client("load", "late", address, LOOP_SIZE) == 0

    assert counts(inject(site, path)) == {"inferred"}
    assert names(site, client, address) == ["late"]


def test_a_perf_map_keeps_its_names(site, daemon):
    puppet = site.puppet()
    address = unreported_loop(puppet)
    puppet("make_loop", address + 32)
    observe(site, puppet, stub(address))
    with contextlib.ExitStack() as stack:
        perf_map = pathlib.Path(f"/tmp/perf-{puppet.pid}.map")
        stack.callback(perf_map.unlink)
        perf_map.write_text(f"{address:x} 10 from_the_map\n")
        path = sample(site, [(puppet, address), (puppet, address + 32)])
        assert counts(inject(site, path)) == {"named", "unreported"}
        assert names(site, puppet, address) == ["from_the_map", STUB]


@in_a_child_too
def test_a_runtimes_own_dump_keeps_its_names(site, daemon, forked):
    puppet = site.puppet()
    address = unreported_loop(puppet)
    puppet("make_loop", address + 32)
    dump = site.work / f"jit-{puppet.pid}.dump"
    dump.write_bytes(records.header(pid=puppet.pid)
                     + records.load(1, address, b"own", bytes(16), puppet.now(), puppet.pid))
    puppet.map_file(open_file(puppet, dump), puppet("map", PAGE))
    with recording(site, [puppet], "-k", "mono") as path:
        puppet = fork(site, puppet) if forked else puppet
        for _ in range(2):
            observe(site, puppet, stub(address))
            run(puppet, address)
            run(puppet, address + 32)

    assert counts(inject(site, path)) == {"named", "unreported"}
    assert names(site, puppet, address) == ["own", STUB] * 2


@in_a_child_too
def test_text_on_huge_pages_gets_no_stub(site, daemon, forked):
    puppet = site.client()
    with (site.work / "program").open("wb") as program:
        program.truncate(3 * HUGE_PAGE)
    with side_band(site, puppet) as path:
        start = puppet("syscall", 9, 0, 3 * HUGE_PAGE, 5, 2,
                       open_file(puppet, site.work / "program"), 0)
        text = (start + HUGE_PAGE) // HUGE_PAGE * HUGE_PAGE
        assert puppet("syscall", 9, text, HUGE_PAGE, 7, 0x32, -1, 0) == text
        control = puppet("map", PAGE)
        puppet = fork(site, puppet) if forked else puppet
        observe(site, puppet, stub(text), stub(control))
        now = puppet.now()
    inject_trace(site, path)
    assert found(site, path, (puppet, text, now), (puppet, control, now)) == [UNKNOWN, STUB]


@pytest.mark.parametrize("byte", [0xC3, 0])
def test_in_a_trace_a_stub_gives_way_once_it_has_the_functions_bytes_or_none(site, daemon, byte):
    client = site.client()
    address = client("map", PAGE)
    with side_band(site, client) as path:
        other = client.now()
        observe(site, client, stub(address, byte=0x90))
        observe(site, client, stub(address, byte=byte))
        written = client.now()
        client.function("late", address=address, byte=0xC3)

    inject_trace(site, path)
    assert found(site, path, (client, address, other), (client, address, written),
                 (client, address + 32, written)) == [STUB, "late", STUB]


def test_summary_of_what_was_observed(site, daemon):
    client = site.client()
    with side_band(site, client) as path:
        function, free = client.function("patched"), client("map", PAGE)
        client.flush()
        start = client.now()
        end = start + 10**7
        while client.now() < end:
            pass
        more = [perfdata.trace(bytes(8)), chunk(client)]

    def within(begin, until, address, change):
        begin, until = start + begin * 10**6, start + until * 10**6
        return wire.span(wire.WINDOW, begin, until, address, 1), change(begin)

    def patch(begin, until, address):
        return within(begin, until, address,
                      lambda stamp: wire.record(wire.PATCH, address, b"\1", stamp))

    observe(site, client, wire.span(wire.WATCHED, start, start + 8 * 10**6),
            *patch(1, 3, function), *patch(2, 4, function + 1),
            *within(0, 1, free, lambda stamp: stub(free, stamp=stamp)),
            *within(2, 3, free, lambda stamp: stub(free, stamp=stamp)), *patch(6, 7, free))

    (process,) = inject_trace(site, path, more=more)["processes"]
    assert [process[key] for key in ("functions", "stubs", "patches", "stub_changes", "fast_reuses",
                                     "watched")] == [3, 3, 2, 2, 0, True]
    assert [process[f"{key}_share"] * process["traced_s"] for key in (
        "watched", "patches", "stub_changes")] == pytest.approx([8e-3, 3e-3, 2e-3], rel=0.01)
    assert site.ctl(*INJECT).stderr == ""
