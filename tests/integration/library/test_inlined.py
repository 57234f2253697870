# SPDX-License-Identifier: MIT
"""Inlined calls, from the library or the wire to lookup, disasm and stock tools."""
import errno
import os
import struct

import pytest

from harness import wire
from harness.puppet import PAGE
from harness.sampling import sample, source_stacks
from harness.stock import require_perf

CHAIN = [{"name": "inner\\x0a", "call_file": "b.lox", "call_line": 20},
         {"name": "middle", "call_file": "a.lox", "call_line": 10}]


@pytest.fixture
def puppet(site, daemon):
    return site.client()


def add_calls(puppet):
    puppet("inline", "middle", "a.lox", 10, 0)
    puppet("inline", "inner\n", "b.lox", 20, 1)
    puppet("inline", "middle", "", 0, 0)


def chains(site, pid, address, offsets):
    return [site.json("lookup", pid, hex(address + offset))["inlined"] for offset in offsets]


@pytest.mark.parametrize("order", [1, -1])
def test_lookup_and_disasm(site, puppet, order):
    address = puppet("map", PAGE)
    puppet("fill", address, 10, 0x90)
    add_calls(puppet)
    for line in [("a.lox", 0, 9, 0), ("c.lox", 2, 30, 2), ("c.lox", 3, 31, 2), ("b.lox", 4, 21, 1),
                 ("a.lox", 6, 11, 0), ("b.lox", 8, 19, 3), ("b.lox", 10, 1, 1)][::order]:
        puppet("line", *line)
    assert puppet("load_code", "outer", address, 10) == 0
    unplaced = [{"name": "middle", "call_file": None, "call_line": None}]
    expected = [[], [], CHAIN, CHAIN, CHAIN[1:], CHAIN[1:], [], [], unplaced, unplaced]

    assert chains(site, puppet.pid, address, range(10)) == expected
    assert "middle, called at a.lox:10" in site.ctl("lookup", puppet.pid, hex(address + 2)).stdout
    [listing] = site.json("disasm", puppet.pid, "outer")
    assert [row["inlined"] for row in listing["instructions"]] == expected
    assert "; c.lox:30\n;   in inner\\x0a, inlined at b.lox:20\n" \
        ";   in middle, inlined at a.lox:10\n" in site.ctl("disasm", puppet.pid, "outer").stdout

    assert puppet("move", address, address + 64) == puppet("patch", address + 64, 1) == 0
    child = puppet.fork()
    child.function("own")
    assert chains(site, child.pid, address + 64, [1, 2]) == [[], CHAIN]


@pytest.mark.parametrize("flags", [(), ("--unwind",)], ids=["perf unwinds", "inject unwinds"])
def test_perf_shows_each_frame_once(site, puppet, flags):
    require_perf()
    address = puppet("map", PAGE)
    add_calls(puppet)
    puppet("line", "c.lox", 0, 30, 2)
    assert puppet("load_code", "outer(int)", address, puppet("make_loop", address)) == 0
    raw = sample(site, [(puppet, address)], "--call-graph", "dwarf,1024", "-k", "mono")
    named = site.root / "named.data"
    site.ctl("inject", *flags, "-i", raw, "-o", named)

    stacks = source_stacks(site, named, "outer(int)", 4)
    assert {tuple(stack[:3]) for stack in stacks} == {
        (("inner\\x0a", "c.lox:30"), ("middle", "b.lox:20"), ("outer(int)", "a.lox:10"))}
    assert all("outer(int)" not in dict(stack[3:]) for stack in stacks)

    report = site.run("perf", "report", "-i", named, "--stdio", "-g", "none", "-s", "sym").stdout
    assert report.count("outer(int)") == 1
    # The sample itself keeps the innermost line.
    lines = site.run("perf", "script", "-i", named, "-G", "-F", "ip,srcline", "-S", "outer(int)")
    assert lines.stdout.count("c.lox:30") > len(stacks) / 2


@pytest.mark.parametrize("calls, inlined, result", [
    ([("f", 0)], 2, -errno.EINVAL),
    ([("f", 1)], 1, -errno.EINVAL),
    ([("f", 2), ("g", 1)], 1, -errno.EINVAL),
    ([("", 0)], 1, -errno.EINVAL),
    ([("f", caller) for caller in range(255)], 255, 0),
    ([("f", caller) for caller in range(256)], 1, -errno.EMSGSIZE),
])
def test_what_the_library_refuses(site, puppet, calls, inlined, result):
    address = puppet("map", PAGE)
    for name, caller in calls:
        puppet("inline", name, "a.lox", 1, caller)
    puppet("line", "a.lox", 0, 1, inlined)
    assert puppet("load_code", "outer", address, 8) == result
    if result == 0:
        assert len(chains(site, puppet.pid, address, [0])[0]) == len(calls)


CALL = (0, 0, 1, 7)


@pytest.mark.parametrize("section, cause", [
    (wire.section(7, struct.pack("<2I", 1, 2 ** 29) + bytes(16)), "cut short"),
    (wire.inlines([(1, 0, 1, 7)], [(0, 1)]), "does not follow its caller"),
    (wire.inlines([(caller, 0, 1, 7) for caller in range(256)], []), "more than 255 deep"),
    (wire.inlines([CALL] * 65536, []), "more than 65,535"),
    (wire.inlines([(0, 2, 1, 7)], []), "string is missing"),
    (wire.inlines([CALL], [], b"f\0a.c"), "last string is cut short"),
    (wire.inlines([CALL], [], b"f\0a.c\0\0"), "more than two strings"),
    (wire.inlines([CALL], [], b"f" * 65537 + b"\0\0"), "more than 64 KiB"),
    (wire.inlines([CALL], [(0, 2)]), "call is missing"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_the_daemon_refuses(site, daemon, section, cause):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.load(b"good", 0x1000, bytes(8), wire.inlines([CALL], [(4, 1)])))
        client.send_record(wire.load(b"bad", 0x2000, bytes(8), section))
        assert cause in client.goodbye()[1]
    assert chains(site, os.getpid(), 0x1000, [3, 4]) == \
        [[], [{"name": "f", "call_file": "a.c", "call_line": 7}]]
