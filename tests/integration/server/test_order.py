# SPDX-License-Identifier: MIT
"""A record or a memory call means what it did at its own time, however late the daemon reads it."""
import contextlib
import os
import struct

import pytest

from harness import wire
from harness.mapper import ANONYMOUS, FIXED, PRIVATE, R, RWX, SYSCALLS
from harness.puppet import NO_WAIT, PAGE
from harness.site import needs_root, wait_until

MAYMOVE_FIXED = 3
SHM_EXEC = 0o100000

pytestmark = needs_root


@pytest.fixture
def daemon(site):
    return site.start_tracking()


@pytest.fixture
def client(site, daemon):
    return site.client()


@pytest.fixture(params=["running", "paused"])
def meanwhile(request, daemon):
    return daemon.paused if request.param == "paused" else contextlib.nullcontext


def perf_map(site, puppet):
    rows = site.ctl("export", puppet.pid, "--format", "perf-map").stdout.splitlines()
    return {int(address, 16): name for address, _, name in map(str.split, rows)}


def at(time):
    return "--time", f"monotonic:{time}"


def test_moved_function_outlives_its_old_page(site, client, meanwhile):
    area = client("map", 20 * PAGE)
    moves = {client.function(f"f{i}"): area + i * PAGE for i in range(20)}
    client.flush()
    with meanwhile():
        for source, target in moves.items():
            assert client("move", source, target) == client("unmap", source, PAGE) == 0
    client.flush()

    expected = {area + i * PAGE: f"f{i}" for i in range(20)}
    dump = site.dump(client.pid)
    assert perf_map(site, client) == expected == {it: dump.name_at(it) for it in expected}


def test_move_on_one_handle_and_load_on_another(site, client, meanwhile):
    source, target = client("map", PAGE), client("map", PAGE)
    client("use", 1)
    assert client("open", "second", 0, 10_000) == 0
    client.function("old", address=source)
    client.flush()
    with meanwhile():
        assert client("move", source, target) == 0
        client("use", 0)
        client.function("new", address=source)

    dump = site.dump(client.pid)
    assert perf_map(site, client) == {source: "new", target: "old"}
    assert (dump.name_at(source), dump.name_at(target)) == ("new", "old")


def test_hello_that_waits_on_an_accepted_connection(site, daemon):
    with wire.Connection(site.socket) as late, wire.Connection(site.socket) as early:
        late_ring, early_ring = wire.Ring(late.stream), wire.Ring(early.stream)
        early.greet([early_ring.file.fileno()], ring_size=early_ring.size)
        early_ring.put(wire.load(b"other", 0x3000, b"\xc3"))
        early.send(struct.pack("<I", wire.WAKE))
        wait_until(early_ring.is_drained)
        with daemon.paused():
            late_ring.put(wire.load(b"f", 0x1000, b"\xc3"))
            early_ring.put(wire.record(wire.MOVE, 0x1000, struct.pack("<Q", 0x2000)))
            early.send(struct.pack("<I", wire.WAKE))
            late.send(wire.hello(late.stream, ring_size=late_ring.size), [late_ring.file.fileno()])
        assert site.capture(os.getpid())["lost"] == 0
        assert site.dump(os.getpid()).name_at(0x2000) == "f"


def test_patch_before_an_unmap(site, client, meanwhile):
    address = client.function("f", 4)
    client.flush()
    with meanwhile():
        client("write", address + 1, "90")
        assert client("patch", address + 1, 1) == 0
        patched = client.now()
        client("unmap", address, PAGE)
    client.flush()

    assert site.json("lookup", client.pid, f"{address:x}", *at(patched))["bytes"] == "c390c3c3"
    assert site.lookup(client.pid, address) is None


@pytest.mark.parametrize("replace", [
    lambda client, address: client("map", PAGE, address),
    lambda client, address: client.map_file(client.memfd(PAGE), address),
    lambda client, address: client("remap", client("map", PAGE), PAGE, PAGE, MAYMOVE_FIXED,
                                   address),
], ids=["anonymous", "memfd", "mremap"])
def test_name_ends_when_its_memory_is_replaced(site, client, meanwhile, replace):
    address, times = client("map", PAGE), []
    with meanwhile():
        for _ in range(10):
            client.function("gone", address=address)
            times.append(client.now())
            assert replace(client, address) == address
            times.append(client.now())
    assert [site.lookup(client.pid, address, *at(time)) for time in times] == ["gone", None] * 10


def test_name_survives_many_unrelated_mappings(site, client, meanwhile):
    address, elsewhere, fd = client.function("first"), client("map", PAGE), client.memfd(PAGE)
    client.flush()
    with meanwhile():
        for _ in range(300):
            assert client("syscall", SYSCALLS["mmap"], elsewhere, PAGE, R, PRIVATE | FIXED, fd,
                          0) == elsewhere
        client.map_file(client.memfd(PAGE), address)
        client.function("live", address=address)
    assert perf_map(site, client) == {address: "live"}


@pytest.mark.parametrize("offset, name", [(0, "f"), (PAGE, None)], ids=["same", "other"])
def test_part_of_a_shared_file_is_mapped_again(site, client, offset, name):
    fd, address = client.memfd(2 * PAGE), client("map", PAGE)
    client.function("f", address=client.map_file(fd, address))
    assert site.lookup(client.pid, address) == "f"
    assert client.map_file(fd, address, offset) == address
    assert site.lookup(client.pid, address) == name


@pytest.mark.parametrize("call", [
    lambda code: ("mmap", code + 1, PAGE, RWX, PRIVATE | ANONYMOUS | FIXED, -1, 0),
    lambda code: ("mmap", code, 0, RWX, PRIVATE | ANONYMOUS | FIXED, -1, 0),
    lambda code: ("mmap", code, PAGE, RWX, ANONYMOUS | FIXED, -1, 0),
    lambda code: ("mmap", code, PAGE, RWX, PRIVATE | FIXED, 999, 0),
    lambda code: ("mmap", code, PAGE, RWX, PRIVATE | FIXED, 0, 0),
    lambda code: ("mmap", code, PAGE, RWX, PRIVATE | ANONYMOUS | 0x100000, -1, 0),
    lambda code: ("munmap", code + 1, PAGE),
    lambda code: ("munmap", code, 0),
    lambda code: ("mremap", code, PAGE, 2 * PAGE, 0),
    lambda code: ("mremap", code, PAGE, PAGE, MAYMOVE_FIXED, code),
    lambda code: ("mremap", code, PAGE, PAGE, MAYMOVE_FIXED, code + PAGE + 1),
    lambda code: ("mremap", PAGE, PAGE, PAGE, MAYMOVE_FIXED, code),
], ids=["mmap-unaligned", "mmap-empty", "mmap-no-type", "mmap-no-file", "mmap-pipe",
        "mmap-noreplace", "munmap-unaligned", "munmap-empty", "mremap-no-room", "mremap-overlap",
        "mremap-unaligned", "mremap-no-source"])
def test_failing_call_keeps_the_name(site, client, call):
    address = client.function("f", address=client("map", 2 * PAGE))
    name, *arguments = call(address)
    assert client("syscall", SYSCALLS[name], *arguments) == -1
    assert site.lookup(client.pid, address) == "f"


def test_shmdt_ends_the_name(site, daemon):
    client = site.client(wrapper=["unshare", "--ipc"])
    segment = client("syscall", SYSCALLS["shmget"], 0, 2 * PAGE, 0o700)
    start = client("syscall", SYSCALLS["shmat"], segment, 0, SHM_EXEC)
    address = client.function("f", address=start + PAGE)
    assert site.lookup(client.pid, address) == "f"
    assert client("syscall", SYSCALLS["shmdt"], start) == 0
    assert site.lookup(client.pid, address) is None


def test_brk_ends_the_names_above_it(site, client):
    start = -(-client("syscall", SYSCALLS["brk"], 0) // PAGE) * PAGE
    client("syscall", SYSCALLS["brk"], start + 2 * PAGE)
    client("protect", start, 2 * PAGE, RWX)
    client.function("below", address=start)
    client.function("above", address=start + PAGE)
    assert client("syscall", SYSCALLS["brk"], start + PAGE) == start + PAGE
    assert perf_map(site, client) == {start: "below"}


@pytest.mark.parametrize("reports", [False, True])
def test_grandchild_of_a_paused_daemon(site, daemon, reports):
    parent = site.client(wait_ms=NO_WAIT)
    first, second, third = (parent("map", PAGE) for _ in range(3))
    assert site.capture(parent.pid)["tracked"]
    with daemon.paused():
        parent.function("parent's", address=first)
        child = parent.fork()
        if reports:
            child.function("child's", address=second)
        grandchild = child.fork()
        parent.function("later", address=first)
        grandchild.function("own", address=third)

    expected = {first: "parent's", third: "own"} | ({second: "child's"} if reports else {})
    dump = site.dump(grandchild.pid)
    assert perf_map(site, grandchild) == expected == {it: dump.name_at(it) for it in expected}


def test_rings_that_come_back_singly_after_a_restart(site, daemon, client):
    source, middle, target = (client("map", PAGE) for _ in range(3))
    client.function("f", address=source)
    client("use", 1)
    assert client("open", "second", 0, 10_000) == 0
    site.ctl("status")
    daemon.stop()
    for handle, addresses in enumerate([(source, middle), (middle, target)]):
        client("use", handle)
        assert client("move", *addresses) == 0

    site.start_tracking()
    for handle in 1, 0:
        client("use", handle)
        client("flush", 60_000)
    assert perf_map(site, client) == {target: "f"}
