# SPDX-License-Identifier: MIT
"""From a call of the library to the dump."""
import errno
import os
import pathlib
import time

import pytest

from harness.flood import ACCEPTED, Flood
from harness.puppet import CAPTURING
from harness.site import wait_until

KIB, MIB = 1 << 10, 1 << 20


def test_load_is_stored_and_marker_is_mapped(site, daemon):
    client = site.client()
    address = client.function("first", 24, 0x90)
    client("fill", address, 24, 0xCC)
    client.flush()

    capture, dump = site.capture(client.pid), site.dump(client.pid)
    assert [(load.name, load.address, load.code) for load in dump.loads] == \
        [("first", address, b"\x90" * 24)]
    assert dump.path.name == f"jit-{client.pid}.dump"
    assert client.status()[:4] == (CAPTURING, 0, 0, capture["id"])

    (marker,) = (line for line in pathlib.Path(f"/proc/{client.pid}/maps").open()
                 if capture["dump"] in line)
    assert " r-xp " in marker


def test_load_reaches_the_file_without_a_flush(site, daemon):
    client = site.client()
    path = pathlib.Path(site.capture(client.pid)["dump"])
    for name in "soon", "later":
        client.function(name)
        wait_until(lambda: name.encode() in path.read_bytes())


def test_reopening_keeps_one_capture_and_one_marker(site, daemon):
    client = site.client()
    for round in range(100):
        client.function(f"f{round}")
        client("close")
        client("open", "puppet", 0, 10_000)

    assert site.dump(client.pid).names == [f"f{round}" for round in range(100)]
    assert pathlib.Path(f"/proc/{client.pid}/maps").read_text().count(".dump") == 1
    wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) < 40)


@pytest.mark.slow
def test_million_loads_from_eight_threads(site, daemon):
    flood = Flood(site, threads=8, loads=125_000, wait_ms=10_000)
    flood.await_sent()
    assert flood.finish() == 0

    assert flood.outcomes() == {ACCEPTED: 1_000_000}
    flood.check(site.dump(flood.pid))
    assert site.capture(flood.pid)["lost"] == 0


@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
def test_stamps_are_of_the_call_though_the_daemon_was_stopped(site, clock):
    daemon = site.start_daemon("--clock", clock)
    client = site.client()
    brackets = []

    def load(name):
        client.function(name)
        brackets.append(client.ticks if clock == "tsc" else
                        (client.ns[0] - 10_000, client.ns[1] + 10_000))

    load("before")
    with daemon.paused():
        load("early")
        time.sleep(2)
        load("late")
    load("after")
    client.flush()

    dump = site.dump(client.pid)
    assert dump.flags == (clock == "tsc")
    for stored, (before, after) in zip(dump.loads, brackets, strict=True):
        assert before <= stored.time <= after


@pytest.mark.parametrize("clock, wish, expected", [
    ("monotonic", "1", "tsc"), ("tsc", "0", "monotonic"), ("tsc", "", "tsc")])
def test_process_chooses_its_clock(site, clock, wish, expected):
    site.start_daemon("--clock", clock)
    client = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": wish})
    assert site.capture(client.pid)["clock"] == expected
    assert site.dump(client.pid).flags == (expected == "tsc")


def test_every_size_around_the_limits_of_a_slot(site, daemon):
    client = site.client(ring_bytes=64 * KIB)
    sizes = [*range(16 * KIB - 120, 16 * KIB + 8, 7), 64 * KIB, 3 * MIB, 1]
    for number, size in enumerate(sizes):
        client.function("f", size, number)
    client.flush()
    assert [load.code for load in site.dump(client.pid).loads] == \
        [bytes([number]) * size for number, size in enumerate(sizes)]


def test_limits_and_one_past_them(site, daemon):
    client = site.client()
    address = client.function("n" * 64 * KIB, 64 * MIB)
    assert client("load", "n" * (64 * KIB + 1), address, 1) == -errno.EMSGSIZE
    assert client("load", "f", address, 64 * MIB + 1) == -errno.EMSGSIZE
    for size, result in (64 * MIB - 19, -errno.EMSGSIZE), (64 * MIB - 20, 0):
        client("line", "a.c", 0, 1)
        assert client("load_code", "lines", address, size) == result
    client.flush()
    assert [(len(load.name), len(load.code)) for load in site.dump(client.pid).loads] == \
        [(64 * KIB, 64 * MIB), (5, 64 * MIB - 20)]


def test_bad_arguments(site, daemon):
    client = site.client()
    address = client("map", 1)
    for call in [("load", "", address, 1), ("load", "f", 0, 1), ("load", "f", address, 0),
                 ("load", "f", -1, 2), ("load_code", "f", address, 1, 0, 2),
                 ("load_code", "f", address, 1, 0, 0, 1, time.monotonic_ns() + 10**11),
                 ("load_code", "f", address, 1, 0, 0, 3, 1), ("move", address, 0),
                 ("patch", address, 0), ("unload", 0)]:
        assert client(*call) == -errno.EINVAL, call
    client.flush()
    assert site.dump(client.pid).loads == []

    client("use", 1)
    for options in ("r" * 64, 0, 0), ("r", 3 << 16, 0), ("r", 4096, 0), ("r", 0, -2):
        assert client("open", *options) == -errno.EINVAL


def test_null_handle(site):
    puppet = site.puppet()
    assert puppet("load", "f", puppet("map", 1), 1) == -errno.ENOTCONN
    assert (puppet("poll"), puppet("flush", -1), puppet("close")) == (0, 0, 0)
    assert "jitdump_open" in puppet.status().message


def test_a_rings_pages_come_ahead_of_need_but_in_proportion(site, daemon):
    client = site.client()
    (ring,) = (path for path in pathlib.Path(f"/proc/{client.pid}/fd").iterdir()
               if "jitdump-ring" in str(path.readlink()))
    client.function("first")
    assert ring.stat().st_blocks * 512 <= 4 * 4096

    # Each takes a slot of 1 KiB.
    assert client("load_many", "f", client("map", 150 * 960), 960, 150) == 150
    assert 180 * 1024 <= ring.stat().st_blocks * 512 <= 310 * 1024
