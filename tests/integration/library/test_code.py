# SPDX-License-Identifier: MIT
"""When a name begins and ends, as `jitdumpctl lookup` tells it."""
import contextlib
import json
import shutil
import struct
import subprocess
import time

import pytest

from harness.mapper import ANONYMOUS, FIXED, NONE, PRIVATE, R, RWX, SYSCALLS
from harness.puppet import PAGE
from harness.site import TIMEOUT

MONOTONIC = 1
MAY_FAULT = 1
MAYMOVE, MOVE_FIXED = 1, 2


def lookup(site, capture, address, when=None):
    """None if nothing is there. A number is a time on CLOCK_MONOTONIC."""
    when = f"monotonic:{when}" if isinstance(when, int) else when
    process = site.spawn(site.program("jitdumpctl"), "lookup", "--json", capture, hex(address),
                         *(["--time", when] if when else []), stderr=subprocess.PIPE)
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    if process.returncode == 1 and "no function at" in stderr:
        return None
    assert process.returncode == 0, stderr
    return json.loads(stdout)


def names(puppet, address, *times):
    found = (lookup(puppet.site, puppet.pid, address, when) for when in times)
    return [function and function["name"] for function in found]


@pytest.fixture
def puppet(site, daemon):
    return site.client()


@pytest.fixture
def tracked(site, puppet):
    if not site.json("status")["tracker"]["active"]:
        pytest.skip("BPF is not available")
    return puppet


def test_report(site, puppet):
    address = puppet("map", PAGE)
    puppet("write", address, bytes(range(40)).hex())
    puppet("line", "b.lox", 30, 7)
    puppet("line", "a.lox", 0, 3)
    assert puppet("load_code", "f\n", address, 40) == 0

    found = site.json("lookup", puppet.pid, f"{address + 2:x}")
    assert found == {"name": "f\\x0a", "offset": 2, "address": hex(address), "size": 40,
                     "file": "a.lox", "line": 3, "origin": "loaded", "begin": found["begin"],
                     "end": None, "bytes": bytes(range(2, 18)).hex(), "unknown": False,
                     "begun_by": None, "observed": False, "bytecode": False, "inlined": []}
    last = lookup(site, puppet.pid, address + 39, found["begin"])
    assert (last["file"], last["line"], last["bytes"]) == ("b.lox", 7, "27")
    assert lookup(site, puppet.pid, address + 40) is None
    assert "a.lox:3" in site.ctl("lookup", puppet.pid, hex(address)).stdout


def test_clocks(puppet):
    wall = time.time_ns()
    address = puppet.function("f")
    before, after = puppet.ticks
    assert names(puppet, address, f"tsc:{before}", f"realtime:{wall}", "0") == [None] * 3
    assert names(puppet, address, f"tsc:{after}", f"realtime:{time.time_ns()}", "600.5") == \
        ["f"] * 3


@pytest.mark.parametrize("arguments", [
    "zz", "0x", "1ffffffffffffffff", "1 2", "1 --time -1", "1 --time 1,5", "1 --time 1.2.3",
    "1 --time tsc:", "1 --time tsc:1.5", "1 --time sundial:1", "1 --time 99999999999999",
])
def test_mistakes(site, arguments):
    assert "--help" in site.ctl("lookup", 1, *arguments.split(), status=2).stderr


@pytest.mark.parametrize("clock, variable", [("monotonic", "0"), ("tsc", "1")])
def test_a_stamp_in_the_dump_finds_its_function(site, daemon, clock, variable):
    puppet = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": variable})
    address = puppet("map", PAGE)
    for i in range(20):
        puppet.function(f"f{i}", address=address)

    dump = site.dump(puppet.pid)
    assert names(puppet, address, *(f"{clock}:{load.time}" for load in dump.loads)) == dump.names


def test_unload(site, puppet):
    address = puppet.function("f")
    live = puppet.now()
    assert puppet("unload", address) == 0
    assert names(puppet, address, live, puppet.now()) == ["f", None]
    assert "f was there until" in site.ctl("lookup", puppet.pid, hex(address), status=1).stderr


def test_overlap_ends_the_whole_name(puppet):
    address = puppet.function("old", 64)
    live = puppet.now()
    puppet.function("new", address=address + 63)
    assert names(puppet, address, live, None) == ["old", None]
    assert names(puppet, address + 63, live, None) == ["old", "new"]


def test_move(site, puppet):
    address = puppet.function("f")
    before = puppet.now()
    assert puppet("move", address, address + 100) == 0
    assert names(puppet, address, before, None) == ["f", None]
    assert names(puppet, address + 100, before, None) == [None, "f"]
    assert lookup(site, puppet.pid, address + 100)["origin"] == "moved"


def remap_at_once(puppet, address):
    puppet("unmap", address, PAGE)
    assert puppet("syscall", SYSCALLS["mmap"], address, PAGE, RWX, PRIVATE | ANONYMOUS, -1,
                  0) == address


REMOVALS = {
    "munmap": lambda puppet, address: puppet("unmap", address, PAGE),
    "munmap and mmap": remap_at_once,
    "MAP_FIXED": lambda puppet, address: puppet("map", PAGE, address),
    "mremap away": lambda puppet, address: puppet("remap", address, PAGE, PAGE,
                                                  MAYMOVE | MOVE_FIXED, address + PAGE),
    "mremap over": lambda puppet, address: puppet("remap", address + PAGE, PAGE, PAGE,
                                                  MAYMOVE | MOVE_FIXED, address),
    "mremap shrinks": lambda puppet, address: puppet("remap", address - PAGE, 3 * PAGE, PAGE, 0),
}


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("removal", REMOVALS)
def test_a_name_ends_with_its_memory(site, daemon, tracked, removal, paused):
    below = tracked.function("below", address=tracked("map", 3 * PAGE))
    assert names(tracked, below, None) == ["below"]

    with daemon.paused() if paused else contextlib.nullcontext():
        address = tracked.function("f", address=below + PAGE)
        live = tracked.now()
        assert REMOVALS[removal](tracked, address) != -1
        gone = tracked.now()
    assert names(tracked, address, live, gone) == ["f", None]
    assert names(tracked, below, None) == ["below"]


def test_new_code_outlives_the_unmap_before_it(daemon, tracked):
    address = tracked.function("old")
    assert names(tracked, address, None) == ["old"]
    with daemon.paused():
        remap_at_once(tracked, address)
        between = tracked.now()
        tracked.function("new", address=address)
    assert names(tracked, address, between, None) == [None, "new"]


def test_a_name_outlives_what_leaves_its_memory_alone(tracked):
    address = tracked.function("f")
    for name, *arguments in [
        ("munmap", address + 1, PAGE),
        ("munmap", address, 1 << 62),
        ("mremap", address, PAGE, 1 << 46, 0),
        ("mremap", address, PAGE, PAGE, MAYMOVE | MOVE_FIXED, address),
        ("mremap", PAGE, PAGE, PAGE, MAYMOVE | MOVE_FIXED, address),
        ("mmap", address, PAGE, RWX, PRIVATE | FIXED, 999, 0),
        ("mmap", address, PAGE, RWX, ANONYMOUS | FIXED, -1, 0),
    ]:
        assert tracked("syscall", SYSCALLS[name], *arguments) == -1
        assert names(tracked, address, None) == ["f"], (name, arguments)
    for protection in R, NONE, RWX:
        assert tracked("protect", address, PAGE, protection) == 0
        assert names(tracked, address, None) == ["f"]


def test_each_version_of_a_jump(site, puppet):
    address = puppet.function("f", 8, 0x90)
    versions = {}
    for target in range(100):
        jump = struct.pack("<Bi", 0xE9, target).hex()
        puppet("write", address + 2, jump)
        assert puppet("patch", address + 2, 5) == 0
        versions[puppet.now()] = f"9090{jump}90"
    assert {when: lookup(site, puppet.pid, address, when)["bytes"] for when in versions} == versions


def test_backdated_load_and_unload(puppet):
    address = puppet("map", PAGE)
    times = [puppet.now() for _ in range(5)]
    puppet.function("other")
    assert puppet("load_code", "f", address, 16, 0, 0, MONOTONIC, times[1]) == 0
    assert puppet("unload_at", address, MONOTONIC, times[3]) == 0
    assert names(puppet, address, *times[::2]) == [None, "f", None]


def test_unmatched_moves_and_patches_are_counted(site, puppet):
    address = puppet.function("f")
    for command in ("move", address + 1, address + 64), ("patch", address + 64, 1), \
            ("patch", address + 15, 2):
        assert puppet(*command) == 0

    assert site.capture(puppet.pid)["losses"]["unmatched"] == 3
    assert site.dump(puppet.pid).names == ["f"]
    assert "lost" in site.ctl("lookup", puppet.pid, hex(address + 64), status=1).stderr


@pytest.mark.parametrize("pages", [4, 2048])
def test_a_mostly_unreadable_range(site, puppet, pages):
    address = puppet("map", pages * PAGE)
    puppet("fill", address, pages * PAGE, 0x90)
    assert puppet("protect", address + PAGE, (pages - 2) * PAGE, NONE) == 0
    assert puppet("load_code", "sparse", address, pages * PAGE, 0, MAY_FAULT) == 0
    after = puppet.function("after")
    puppet.flush()

    assert names(puppet, after, None) == ["after"]
    assert site.dump(puppet.pid).loads[0].code == \
        b"\x90" * PAGE + bytes((pages - 2) * PAGE) + b"\x90" * PAGE


def test_a_bare_jitdump(site, daemon):
    puppet = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": "1"})
    address = puppet.function("old")
    puppet.function("new", address=address)
    dump = site.dump(puppet.pid)
    path = shutil.copy(dump.path, site.root)

    assert lookup(site, path, address)["name"] == "new"
    assert lookup(site, path, address, f"tsc:{dump.loads[1].time - 1}")["name"] == "old"
    for when in "1.5", "monotonic:1":
        assert "use --time tsc:" in site.ctl("lookup", path, 1, "--time", when, status=1).stderr
