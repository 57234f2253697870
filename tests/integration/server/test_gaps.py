# SPDX-License-Identifier: MIT
"""Whatever loses a record, no output has a stale name, and other code keeps its own."""
import errno
import functools
import os
import re
import struct
import subprocess

import pytest

from harness import wire
from harness.dump import Dump
from harness.mapper import RX
from harness.puppet import CAPTURING, NO_WAIT, PAGE
from harness.sampling import recording, samples, stock_inject
from harness.site import TIMEOUT, UNKNOWN, needs_root, wait_until
from test_disk import fill, start_on_tmpfs
from test_follower import Runtime, header, load

LOOP_SIZE = 6
CAP = 1 << 20
FLAGS = "--clock", "monotonic"
DROPPED_STALLED = 256  # its offset in a ring
WAIT4 = 61


def check_queries(site, pid, address, kept):
    """`kept` has the names of the other functions, by address."""
    assert site.lookup(pid, address) == UNKNOWN
    assert {it: site.lookup(pid, it) for it in kept} == kept

    rows = site.ctl("export", pid, "--format", "perf-map").stdout.splitlines()
    perf_map = {int(start, 16): name for start, _, name in map(str.split, rows)}
    assert address not in perf_map and kept.items() <= perf_map.items()

    site.ctl("export", pid, "-o", "export.dump")
    dump = Dump(site.work / "export.dump")
    assert dump.name_at(address) in (UNKNOWN, None)
    assert {it: dump.name_at(it) for it in kept} == kept

    assert "is unknown" in site.ctl("disasm", pid, f"{address:#x}", status=1).stderr
    for start, name in kept.items():
        assert name in site.ctl("disasm", pid, f"{start:#x}").stdout

    assert site.capture(pid)["unknown"] == site.json("info", pid)["unknown"] >= LOOP_SIZE
    (metric,) = re.findall(r"^\w+_unknown_bytes (\d+)", site.ctl("metrics").stdout, re.MULTILINE)
    assert int(metric) == sum(capture["unknown"] for capture in site.json("list"))


class Scene:
    """A client with the functions `old` and `kept`. Each cause makes `old` unknown."""

    def __init__(self, site, daemon):
        self.site, self.daemon = site, daemon
        self.client = client = site.client(ring_bytes=65536, wait_ms=NO_WAIT)
        client.flush()
        self.old, self.filler = client.loop("old"), client("map", 2 * PAGE)
        self.kept = self.old + 16
        assert client("load", "kept", self.kept, client("make_loop", self.kept)) == 0
        client.flush()

    def drop(self, *order):
        with self.daemon.paused():
            self.client.fill_ring(self.filler)
            assert self.client(*order) == -errno.ENOBUFS
        self.client.flush()

    def reach_cap(self):
        self.client.reach_cap(self.client("map", 2 * CAP))

    def restart(self):
        """Without a cap."""
        self.daemon.stop()
        self.daemon = self.site.start_daemon(*FLAGS)
        wait_until(lambda: self.client.status().state == CAPTURING)

    def check_queries(self):
        check_queries(self.site, self.client.pid, self.old, {self.kept: "kept"})

    def names_in(self, path):
        return [{name for _, ip, name in samples(self.site, path) if 0 <= ip - start < LOOP_SIZE}
                for start in (self.old, self.kept)]

    def check_profiles(self):
        site, client = self.site, self.client
        with recording(site, [client], "-k", "mono") as path:
            for address in self.old, self.kept:
                client("run_loop", address, 30)

        (counts,) = site.json("inject", "-i", path, "-o", "injected")["processes"]
        assert counts["unknown"] == counts["unnamed"] > 0 < counts["named"]
        assert self.names_in("injected") == [{UNKNOWN}, {"kept"}]
        assert self.names_in(stock_inject(site, path)) == [{UNKNOWN}, {"kept"}]

    def check_record(self):
        record = self.site.start_ctl("record", "-p", self.client.pid, "-o", "recorded", "--",
                                     "sh", "-c", "echo; cat", stderr=subprocess.PIPE)
        record.stdout.readline()
        self.client("run_loop", self.old, 30)
        assert re.search(r"\b0 of (\d+) samples.*\n.*\b\1 (is|are) in code that is unknown",
                         record.communicate(timeout=TIMEOUT)[1])

    def check(self):
        self.check_queries()
        self.check_profiles()
        self.check_record()

    def check_recovery(self):
        assert self.client("load", "new", self.old, LOOP_SIZE) == 0
        self.client.flush()
        assert self.site.lookup(self.client.pid, self.old) == "new"


@pytest.fixture
def scene(site):
    return Scene(site, site.start_daemon(*FLAGS, "--max-capture-size", CAP))


@pytest.mark.parametrize("order", [
    lambda scene: ("load", "dropped", scene.old, LOOP_SIZE),
    lambda scene: ("move", scene.old, scene.old + 32),
    lambda scene: ("move", scene.client.loop("moved"), scene.old),
    lambda scene: ("patch", scene.old + 2, 1),
    lambda scene: ("unload", scene.old),
], ids=["load", "move-from", "move-to", "patch", "unload"])
def test_stalled_ring(scene, order):
    scene.drop(*order(scene))
    scene.check()
    scene.check_recovery()


def test_record_that_is_too_large(scene):
    assert scene.client("load", "n" * 70_000, scene.old, LOOP_SIZE) == -errno.EMSGSIZE
    scene.check()
    scene.check_recovery()


def test_cap_and_a_restart(scene):
    scene.reach_cap()
    assert scene.client("unload", scene.old) == -errno.EDQUOT
    assert scene.client("load", "dropped", scene.old, LOOP_SIZE) == -errno.EDQUOT
    scene.check()
    scene.restart()
    scene.check_queries()
    scene.check_recovery()


@pytest.mark.slow
def test_cap_long_after_counts_have_had_their_room(site, scene):
    scene.reach_cap()
    for _ in range(200):
        assert scene.client("load", "f", scene.filler, 1) == -errno.EDQUOT
        site.ctl("status")
    assert scene.client("load", "dropped", scene.old, LOOP_SIZE) == -errno.EDQUOT
    scene.check()
    scene.restart()
    scene.check()
    scene.check_recovery()


@needs_root
def test_full_disk(site):
    state = start_on_tmpfs(site, "size=4M", "--keep-free", "0", *FLAGS)
    site.spawn = functools.partial(site.spawn, *site.inside, f"--wd={site.work}")
    scene = Scene(site, site.daemons[0])
    fill(state / "ballast")
    assert scene.client("load", "n" * 5000, scene.old, LOOP_SIZE) == 0
    assert scene.client("flush", 60_000) == -errno.ENOSPC
    scene.check_queries()

    (state / "ballast").unlink()
    scene.client.loop("other")
    scene.check()
    scene.check_recovery()


@needs_root
def test_unmap_that_the_tracker_has_no_room_for(site):
    scene = Scene(site, site.start_tracking(*FLAGS))
    client = scene.client
    area = client("map", 64 * PAGE)
    scene.old = area + 32 * PAGE
    assert client("load", "old", scene.old, client("make_loop", scene.old)) == 0
    client.flush()
    with scene.daemon.paused():
        for _ in range(20_000):
            client("protect", area, PAGE, RX)
        client("make_loop", client("map", PAGE, scene.old))
    assert site.json("status")["tracker"]["events_dropped"] > 0
    scene.check()
    scene.check_recovery()


@pytest.mark.parametrize("reports", [False, True])
def test_child_inherits_a_gap(site, scene, reports):
    scene.drop("load", "dropped", scene.old, LOOP_SIZE)
    parent, scene.client = scene.client, scene.client.fork()
    if reports:
        scene.client.loop("own")
        scene.client.flush()
        scene.check()
    elif site.json("status")["tracker"]["active"]:
        scene.check_queries()
    scene.check_recovery()
    assert site.lookup(parent.pid, scene.old) == UNKNOWN


def test_child_whose_first_call_finds_no_daemon(site, scene):
    scene.client = scene.client.fork()
    site.ctl("status")
    scene.daemon.stop()
    assert scene.client("load", "dropped", scene.old, LOOP_SIZE) == -errno.ENOTCONN
    site.start_daemon(*FLAGS)
    wait_until(lambda: scene.client("poll") == 1)
    scene.client.flush()
    scene.check()
    scene.check_recovery()


def test_inherited_code_that_is_copied_again_stays_masked(site, scene):
    """The parent's ring is out of reach after a restart, so each daemon copies anew."""
    scene.client = scene.client.fork()
    site.ctl("status")
    scene.daemon.stop()
    assert scene.client("load", "dropped", scene.old, LOOP_SIZE) == -errno.ENOTCONN
    scene.daemon = site.start_daemon(*FLAGS)
    wait_until(lambda: scene.client("poll") == 1)
    site.ctl("status")
    scene.restart()
    assert site.dump(scene.client.pid).name_at(scene.old) == UNKNOWN


# These clients cannot tell which addresses a lost record had.

def function(name, address):
    return wire.load(name.encode(), address, b"\xc3" * LOOP_SIZE)


def check_all_older_code_is_unknown(site, report):
    report("later", 0x2000)
    check_queries(site, os.getpid(), 0x1000, {0x2000: "later"})
    assert site.dump(os.getpid()).name_at(0x1000) == UNKNOWN
    report("new", 0x1000)
    assert site.lookup(os.getpid(), 0x1000) == site.dump(os.getpid()).name_at(0x1000) == "new"


def test_gap_in_sequence_numbers(site, daemon):
    with wire.Connection(site.socket) as client:
        def report(name, address):
            client.send_record(function(name, address))
            client.flush()

        client.greet()
        report("old", 0x1000)
        client.sequence += 1
        check_all_older_code_is_unknown(site, report)


def test_ring_that_only_counts(site, daemon):
    with wire.Connection(site.socket) as client:
        def report(name, address):
            ring.put(function(name, address))
            site.ctl("status")

        ring = wire.Ring(client.stream)
        client.greet([ring.file.fileno()], ring_size=ring.size)
        report("old", 0x1000)
        struct.pack_into("<Q", ring.memory, DROPPED_STALLED, 1)
        assert site.capture(os.getpid())["lost"] == 1
        check_all_older_code_is_unknown(site, report)


def test_torn_dump(site):
    site.start_daemon(*FLAGS)
    runtime = Runtime(site)
    with runtime.file:
        runtime.write(header(), load("old", 0x1000), load("torn", 0x1000, bytes(1000))[:300],
                      *(load(f"f{i}", 0x10000 * i) for i in range(1, 6)))
        assert runtime.losses == (0, True)
        check_all_older_code_is_unknown(site, lambda *function: runtime.write(load(*function)))


def test_record_that_is_left_unfinished(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(function("old", 0x1000))
        client.send_record(function("kept", 0x100000))
        client.send(wire.fragments(client.sequence, wire.load(b"new", 0xF00, bytes(100_000)))[0])
    check_queries(site, os.getpid(), 0x1000, {0x100000: "kept"})


def test_lost_ring_may_have_replaced_what_another_reported_since(site, scene):
    client = scene.client
    scene.daemon.stop()
    site.start_daemon(*FLAGS)
    client("use", 1)
    assert client("open", "second", 0, 10_000) == 0
    address = client.function("later")
    client.flush()
    reported = client.now()
    client.exit()
    assert site.lookup(client.pid, address, f"--time=monotonic:{reported}") == UNKNOWN


def test_child_inherits_a_gap_without_the_tracker(site):
    scene = Scene(site, site.start_daemon(*FLAGS, "--track", "off"))
    assert scene.client("load", "n" * 70_000, scene.old, LOOP_SIZE) == -errno.EMSGSIZE
    scene.client = scene.client.fork()
    scene.client.loop("own")
    scene.client.flush()
    scene.check_queries()


# Where nothing was lost, nothing is unknown.

def test_child_that_is_gone_before_its_code_is_copied(site, scene):
    with scene.daemon.paused():
        child = scene.client.fork()
        child.function("own")
        child.exit()
        scene.client("syscall", WAIT4, child.pid, 0, 0, 0)
    assert site.dump(child.pid).name_at(scene.old) == "old"
    assert site.capture(child.pid)["unknown"] == 0


def test_idle_time_before_the_daemon_stops_for_good(site, scene):
    idle = scene.client.now()
    scene.daemon.stop()
    scene.client.exit()
    site.processes[0].wait()
    assert site.lookup(scene.client.pid, scene.old, f"--time=monotonic:{idle}") == "old"
