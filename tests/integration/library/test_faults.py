# SPDX-License-Identifier: MIT
"""Clients and daemons that are killed or stopped."""
import errno
import os
import pathlib
import random
import shutil
import time

import pytest

from harness import wire
from harness.flood import ACCEPTED, Flood
from harness.puppet import CAPTURING, WAITING
from harness.site import wait_until


@pytest.mark.parametrize("paused", [False, True])
def test_killed_client_loses_no_accepted_load(site, daemon, paused):
    choice = random.Random(1)
    for _ in range(10):
        flood = Flood(site, threads=8, loads=20_000)
        moment = choice.randrange(1, 5000)
        wait_until(lambda: flood.ledger().count(ACCEPTED) >= moment)
        if paused:
            with daemon.paused():
                flood.process.kill()
                flood.process.wait()
        flood.process.kill()
        flood.process.wait()
        wait_until(lambda: site.json("status")["caught_up"])
        flood.check(site.dump(flood.pid), in_flight=8)
        assert not site.capture(flood.pid)["lost_unknown"]


def test_unfinished_slots_hide_nothing_behind_them(site, daemon):
    script = """if True:
        import os, sys
        from harness import wire
        client = wire.Connection(sys.argv[1])
        ring = wire.Ring(client.stream)
        client.greet([ring.file.fileno()], ring_size=ring.size)
        for name in b"first", b"second":
            ring.reserve(1000)
            ring.reserve(10)
            ring.put(wire.load(name, 0x1000, b"x"))
        ring.reserve(100)
        print(os.getpid())
    """
    harness = pathlib.Path(wire.__file__).parents[1]
    pid = int(site.run("/usr/bin/python3", "-Bc", script, site.socket, cwd=harness).stdout)
    assert site.dump(pid).names == ["first", "second"]


def test_client_that_is_gone_before_it_is_accepted(site, daemon):
    with daemon.paused():
        client = site.client(wait_ms=1)
        client.function("brief")
        client.exit()
    assert site.dump(client.pid).names == ["brief"]


@pytest.mark.slow
def test_daemon_killed_a_hundred_times(site, daemon):
    choice = random.Random(2)
    floods = [Flood(site, threads=2, loads=500_000, pause_us=1000) for _ in range(3)]
    wait_until(lambda: all(ACCEPTED in flood.ledger() for flood in floods))
    for _ in range(100):
        stored = sum(path.stat().st_size for path in site.state.glob("*/*/*.dump"))
        stored += choice.choice([0, 1, 10_000])
        wait_until(lambda: sum(p.stat().st_size for p in site.state.glob("*/*/*.dump")) >= stored)
        daemon.kill()
        daemon = site.start_daemon("--track", "off" if choice.random() < 0.9 else "clients")

    for flood in floods:
        assert flood.finish() == 0
        flood.check(site.dump(flood.pid))
        capture, outcomes = site.capture(flood.pid), flood.outcomes()
        assert outcomes.keys() <= {ACCEPTED, errno.ENOBUFS}
        assert (capture["lost"], capture["lost_unknown"]) == (outcomes[errno.ENOBUFS], False)


def test_torn_tails_are_cut_and_committed_records_not_repeated(site, daemon):
    with wire.Connection(site.socket) as first:
        ring = wire.Ring(first.stream)
        capture = first.greet([ring.file.fileno()], ring_size=ring.size).capture
        ring.put(wire.load(b"committed", 0x1000, b"x"))
        wait_until(ring.is_drained)
    info = site.json("info", capture)
    daemon.kill()

    # As if it had died between a commit and freeing the slot, and again inside each write.
    ring.words[ring.TAIL // 8] = 0
    for path in pathlib.Path(info["dump"]), pathlib.Path(info["path"], "sidecar"):
        path.write_bytes(path.read_bytes() + path.read_bytes()[40:110])
    ring.put(wire.load(b"pending", 0x2000, b"x"))

    site.start_daemon()
    with wire.Connection(site.socket, first.stream) as second:
        assert second.greet([ring.file.fileno()], ring_size=ring.size).capture == capture
        wait_until(ring.is_drained)
    assert site.dump(info["pid"]).names == ["committed", "pending"]


def test_ring_accepts_while_no_daemon_runs(site, daemon):
    client = site.client()
    address = client.function("before")
    client.flush()
    daemon.kill()
    client.function("large", 1 << 20)
    assert client("move", address, address + 32) == 0
    assert client.status().state == WAITING
    assert client("flush", 1) == -errno.ETIMEDOUT

    site.start_daemon()
    client.flush()
    assert site.dump(client.pid).names == ["before", "large", "before"]
    assert (client.status().state, client("poll")) == (CAPTURING, 0)


def test_death_of_both_is_marked_unknown(site, daemon):
    client = site.client()
    daemon.kill()
    client.function("doomed")
    client.exit()
    assert site.capture(client.pid)["lost_unknown"]

    site.start_daemon()
    assert site.capture(client.pid)["lost_unknown"]
    assert site.json("info", client.pid)["end_reason"] == "unseen"


def test_stopped_daemon_hangs_no_thread(site, daemon):
    with daemon.paused():
        flood = Flood(site, threads=32, loads=5000)
        flood.await_sent()
    assert flood.finish() == 0

    outcomes, capture = flood.outcomes(), site.capture(flood.pid)
    assert outcomes.keys() == {ACCEPTED, errno.ENOBUFS}
    assert capture["loads"] + capture["lost"] == 160_000
    assert site.json("status")["records_lost"] == capture["lost"] == outcomes[errno.ENOBUFS]
    flood.check(site.dump(flood.pid))


def test_only_one_wait_runs_out(site, daemon):
    client = site.client(ring_bytes=65536, wait_ms=1000)
    base = client("map", 1000 * 1000)
    with daemon.paused():
        began = time.monotonic()
        # A wait for each of the dropped would outlast the harness's patience.
        assert 0 < client("load_many", "f", base, 1000, 1000) < 70
        assert time.monotonic() - began >= 1
        assert client.status().error == -errno.ENOBUFS
    client.flush()
    assert client("load_many", "g", base, 1000, 1000) == 1000


@pytest.mark.parametrize("restart", [False, True])
def test_reused_descriptors_are_left_alone(site, daemon, restart):
    own = site.root / "own"
    client = site.client()
    client.function("before")
    client.flush()
    assert client("reuse_descriptors", str(own)) == 0
    if restart:
        daemon.kill()
        site.start_daemon()
        wait_until(lambda: client("poll"))

    client.function("large", 1 << 20)
    assert client("load_code", "careful", client.function("small", byte=7), 2, 0, 1) == 0
    client.flush()
    client("close")

    dump = site.dump(client.pid)
    assert dump.names == ["before", "large", "small", "careful"] and dump.loads[3].code == b"\7\7"
    assert own.stat().st_size == 0
    descriptors = pathlib.Path(f"/proc/{client.pid}/fd").iterdir()
    assert sum(link.readlink() == own for link in descriptors) == 16


def test_copy_of_inherited_code_resumes_after_a_crash(site, daemon):
    parent = site.client()
    assert parent("load_many", "f", parent("map", 20 << 20), 1024, 20_000) == 20_000
    parent.flush()
    child = parent.fork()
    child.function("own")
    (dump,) = site.state.glob(f"*/*/jit-{child.pid}.dump")
    while dump.stat().st_size < 1 << 20:
        pass
    daemon.kill()

    site.start_daemon()
    child.flush()
    # The rest of the copy may take longer than a report waits.
    wait_until(lambda: site.json("status")["caught_up"])
    assert [name for name in site.dump(child.pid).names if name != "own"] == \
        [f"f{number}" for number in range(20_000)]
    assert site.dump(child.pid).names.count("own") == 1


def test_child_of_a_parent_whose_ring_is_out_of_reach_is_marked(site, daemon):
    parent = site.client()
    daemon.kill()
    parent.function("stranded")
    child = parent.fork()

    site.start_daemon()
    child.function("own")
    child.flush()
    assert site.capture(child.pid)["lost_unknown"]


def test_deleted_capture_is_replaced(site, daemon):
    client = site.client()
    path = site.capture(client.pid)["path"]
    with daemon.paused():
        shutil.rmtree(path)
        client.function("into the void")
    wait_until(lambda: client("poll"))
    client.function("again")
    assert site.dump(client.pid).names == ["again"] and "was deleted" in daemon.log


def test_capture_from_before_a_reset_of_the_counter_is_replaced(site, daemon):
    client = site.client()
    address = client.function("before")
    old = site.capture(client.pid)
    daemon.stop()
    with open(f"{old['path']}/sidecar", "r+b") as sidecar:
        # The last commit's anchor has five readings, of which the counter's is the second.
        sidecar.seek(-32, os.SEEK_END)
        sidecar.write((1 << 62).to_bytes(8, "little"))

    site.start_daemon()
    wait_until(lambda: client("poll"))
    client.function("after", address=address)
    assert site.json("info", old["id"])["end_reason"] == "suspend"
    assert site.lookup(old["id"], address) == "before"
    assert site.lookup(client.status().capture, address) == "after"


def test_drops_of_an_earlier_capture_are_not_counted_again(site, daemon):
    client = site.client(ring_bytes=65536, wait_ms=100)
    client.function("stored")
    client.flush()
    daemon.stop()
    assert client("load_many", "f", client("map", 1000 * 1000), 1000, 1000) < 1000

    shutil.rmtree(site.state)
    site.start_daemon()
    wait_until(lambda: client("poll"))
    assert site.capture(client.pid)["lost"] == 0
