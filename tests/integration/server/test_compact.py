# SPDX-License-Identifier: MIT
"""Bytes are stored once, and a question about the present reads no history."""
import os
import pathlib
import struct

import pytest

from harness import wire
from harness.dump import Dump
from harness.site import wait_until

K, M = 1024, 1024 ** 2


def size_of(site, pid):
    return sum(file.stat().st_size for file in pathlib.Path(site.capture(pid)["path"]).iterdir())


def patch(client, address, numbers):
    for number in numbers:
        client("write", address + 4 * number, struct.pack("<I", number).hex())
        assert client("patch", address + 4 * number, 4) == 0
    client.flush()


def patched(count, size):
    return struct.pack(f"<{count}I", *range(count)).ljust(size, b"\xc3")


def test_a_burst_of_patches_is_one_load_in_the_dump_and_many_in_an_export(site):
    site.start_daemon("--track", "off")
    client = site.client()
    address = client.function("large", 64 * K)
    patch(client, address, range(1000))
    seconds = site.json("info", client.pid)["seconds"]

    wait_until(lambda: site.dump(client.pid).loads[-1].code == patched(1000, 64 * K))
    assert size_of(site, client.pid) < (6 + 2 * seconds) * 64 * K
    site.ctl("export", client.pid, "-o", "all.dump")
    assert [load.code for load in Dump(site.work / "all.dump").loads] == \
        [patched(count, 64 * K) for count in range(1001)]


@pytest.mark.parametrize("event", ["exit", "move", "crash"])
def test_the_dump_gets_a_burst_that_is_cut_short(site, event):
    daemon = site.start_daemon("--track", "off")
    client = site.client()
    address = client.function("f", 64)
    patch(client, address, range(5))
    if event == "exit":
        client.exit()
    elif event == "move":
        assert client("move", address, client("map", 64)) == 0
    else:
        daemon.kill()
        site.start_daemon("--track", "off")
    wait_until(lambda: site.dump(client.pid).loads[-1].code == patched(5, 64))


def test_a_burst_does_not_pass_to_the_next_function(site):
    site.start_daemon("--track", "off")
    client = site.client()
    address = client.function("old", 64)
    patch(client, address, range(5))
    client.function("new", 64, byte=0x90, address=address)
    client.exit()
    last = site.dump(client.pid).loads[-1]
    assert (last.name, last.code) == ("new", b"\x90" * 64)


def test_unchanged_code_is_not_stored_again(site):
    daemon = site.start_daemon("--track", "off")
    client = site.client()
    address = client("map", 100 * K)
    for turn in range(10):
        assert client("load_many", "builtin", address, K, 100) == 100
        client.flush()
        if turn == 4:
            daemon.stop()
            site.start_daemon("--track", "off")
    assert len(site.dump(client.pid).loads) == 100

    client("fill", address + K - 1, 1, 1)
    assert client("load_many", "builtin", address, K, 100) == 100
    client.flush()
    assert len(site.dump(client.pid).loads) == 101


def test_a_repeat_still_replaces_a_load_that_is_reported_late(site):
    site.start_daemon("--track", "off")
    client = site.client()
    address = client.function("same")
    between = client.now()
    client.function("same", address=address)
    assert client("load_code", "between", address, 16, 0, 0, 1, between) == 0
    client.flush()
    assert site.lookup(client.pid, address) == site.dump(client.pid).name_at(address) == "same"


def checkpoint_of(sidecar):
    with sidecar.open("rb") as file:
        return struct.unpack("<16xQ", file.read(24))[0]


class Aged:
    """A capture with far more history than live code."""

    def __init__(self, site):
        self.daemon = site.start_daemon("--track", "off")
        self.client = site.client()
        self.address = self.client.function("first")
        self.heap = self.client("map", 16 * 100)
        self.early = self.client.now()
        self.client.churn(self.heap, 16 * 100 * 500, 16, 100)
        self.client.flush()
        self.sidecar = pathlib.Path(site.capture(self.client.pid)["path"]) / "sidecar"
        wait_until(lambda: self.sidecar.stat().st_size - self.checkpoint() < 256 * K)

    def checkpoint(self):
        return checkpoint_of(self.sidecar)

    def overwrite(self, offset, data):
        with self.sidecar.open("r+b") as file:
            file.seek(offset)
            file.write(data)


def test_the_present_is_read_without_the_history(site):
    aged = Aged(site)
    aged.daemon.stop()
    aged.overwrite(4 * K, bytes(aged.checkpoint() - 4 * K))

    site.start_daemon("--track", "off")
    aged.client.function("last", address=aged.heap)
    aged.client.flush()
    capture = site.capture(aged.client.pid)
    assert (capture["functions"], capture["loads"], capture["lost"]) == (101, 50_002, 0)
    assert [site.lookup(capture["id"], at) for at in (aged.address, aged.heap, aged.heap + 16)] == \
        ["first", "last", "g500_1"]


def test_large_entries_get_a_checkpoint_only_once_they_have_ended(site):
    site.start_daemon("--track", "off")

    def load_all(name):
        frame = wire.section(5, (b"frame of " + name).ljust(4 * K))
        for i in range(256):
            client.send_record(wire.load(name, M + 16 * i, b"\xc3", frame))
        assert client.flush().error == 0

    with wire.Connection(site.socket) as client:
        client.greet()
        load_all(b"first")
        sidecar = pathlib.Path(site.capture(os.getpid())["path"]) / "sidecar"
        load_all(b"second")
        load_all(b"third")
        wait_until(lambda: checkpoint_of(sidecar) > 0)
    assert sidecar.read_bytes().find(b"frame of second") == \
        pytest.approx(256 * 4 * K, abs=64 * K)


def test_a_checkpoint_hides_no_history(site):
    aged = Aged(site)
    assert site.json("info", aged.client.pid)["whole_since"] is None
    site.ctl("export", aged.client.pid, "-o", "all.dump")
    assert len(Dump(site.work / "all.dump").loads) == 50_001


def test_a_late_load_is_read_in_its_place_before_a_checkpoint(site):
    aged = Aged(site)
    address = aged.client("map", 16)
    assert aged.client("load_code", "late", address, 16, 0, 0, 1, aged.early) == 0
    aged.client.flush()
    assert site.lookup(aged.client.pid, address) == "late"


@pytest.mark.parametrize("lost", [100, "commit"])
def test_a_checkpoint_that_a_power_failure_has_cut_is_passed_over(site, lost):
    aged = Aged(site)
    aged.daemon.kill()
    with aged.sidecar.open("r+b") as file:
        file.seek(aged.checkpoint())
        size = struct.unpack("<I", file.read(4))[0]
        file.truncate(aged.checkpoint() + (size if lost == "commit" else size - lost))

    assert site.lookup(aged.client.pid, aged.address) == "first"
    site.start_daemon("--track", "off")
    aged.client.function("last", address=aged.heap)
    aged.client.flush()
    assert site.lookup(aged.client.pid, aged.heap) == "last"
