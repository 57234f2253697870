# SPDX-License-Identifier: MIT
"""Code whose record was dropped has no name in any output, and all other code keeps its own."""
import struct

import pytest

from harness import records
from harness.dump import Dump
from harness.puppet import PAGE
from harness.sampling import recording
from test_inject import LOOP_SIZE, UNKNOWN, inject, names, run, unreported_loop

RING = 65536


def drop_load(daemon, client, address):
    """Reports a function that no longer fits the ring of a stalled daemon."""
    with daemon.paused():
        filler = client("map", 2 * RING)
        assert client("load_many", "filler", filler, 1, 2 * RING // 64) < 2 * RING // 64
        assert client("load", "dropped" * 10, address, LOOP_SIZE) < 0
    client.flush()


@pytest.fixture
def client(site, daemon):
    return site.client(ring_bytes=RING, wait_ms=1)


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_samples(site, daemon, client, options):
    kept, reused, fresh = client.loop("kept"), client.loop("old"), unreported_loop(client)
    with recording(site, [client]) as path:
        run(client, reused)
        run(client, fresh)
        for address in reused, fresh:
            drop_load(daemon, client, address)
        for address in kept, reused, fresh:
            run(client, address)
        for address in reused, fresh:
            assert client("load", "new", address, LOOP_SIZE) == 0
            run(client, address)

    (process,) = inject(site, path, *options)["processes"]
    assert names(site, client, kept) == ["kept"]
    assert names(site, client, reused) == ["old", UNKNOWN, "new"]
    assert names(site, client, fresh) == [UNKNOWN, "new"]
    assert process["unknown"] > process["unreported"] > 0 == process["inferred"]
    assert process["unnamed"] == process["unknown"] + process["unreported"]


def test_children(site, daemon, client):
    address = client.loop("inherited")
    with recording(site, [client]) as path:
        run(client, address)
        child = client.fork()
        run(child, address)
        assert child("load", "own", child("map", PAGE), LOOP_SIZE) == 0
        drop_load(daemon, child, address)
        grandchild = child.fork()
        for puppet in client, child, grandchild:
            run(puppet, address)

    unknown = {each["pid"]: each["unknown"] for each in inject(site, path)["processes"]}
    assert names(site, client, address) == ["inherited"]
    assert names(site, child, address) == ["inherited", UNKNOWN]
    assert names(site, grandchild, address) == [UNKNOWN]
    assert unknown[client.pid] == 0 < min(unknown[child.pid], unknown[grandchild.pid])


def test_lookup_and_export(site, daemon, client):
    kept, reused = client.loop("kept"), client.loop("old")
    assert client("unload", reused) == 0
    drop_load(daemon, client, reused)

    assert site.json("lookup", client.pid, f"{kept:x}")["unknown"] is False
    answer = site.json("lookup", client.pid, f"{reused:x}", status=1)
    assert answer["unknown"] is True and answer["name"] is None
    result = site.ctl("lookup", client.pid, f"{reused:x}", status=1)
    assert "unknown, because records were lost" in result.stderr and result.stdout == ""

    perf_map = site.ctl("export", client.pid, "--format", "perf-map").stdout
    assert f"{kept:x} " in perf_map and f"{reused:x} " not in perf_map
    site.ctl("export", client.pid, "-o", "out.dump")
    dump = Dump(site.root / "out.dump")
    assert dump.is_in_time_order()
    assert [load.name for load in dump.records if load.address == reused] == ["old", UNKNOWN]
    assert site.json("lookup", "./out.dump", f"{reused:x}", status=1)["unknown"] is True


def test_call_target(site):
    call = b"\xe8" + struct.pack("<i", 0x1000 - 5)
    records.write(site.root / "calls.dump", records.header(), records.load(2, name=b"callee"),
                  records.load(1, name=b"caller", code=call),
                  records.load(3, 0x2000, UNKNOWN.encode(), time=2000))

    assert "<callee>" in site.ctl("disasm", "./calls.dump", "caller", "--time",
                                  "monotonic:1500").stdout
    assert "call 0x2000\n" in site.ctl("disasm", "./calls.dump", "caller").stdout


@pytest.mark.parametrize("ring_full", [False, True])
def test_records_that_wait_in_the_ring(site, daemon, client, ring_full):
    kept, reused, moved, target = map(client.loop, ["kept", "old", "moved", "target"])
    client.flush()
    with recording(site, [client]) as path:
        run(client, reused)
        daemon.kill()
        if ring_full:
            client("load_many", "filler", client("map", 2 * RING), 1, 2 * RING // 64)
        assert (client("load", "new" * 20, reused, LOOP_SIZE) < 0) == ring_full
        client("move", moved, target)
        for address in kept, reused, target:
            run(client, address)

    (process,) = inject(site, path)["processes"]
    assert names(site, client, kept) == ["kept"]
    assert names(site, client, reused) == ["old", UNKNOWN]
    assert names(site, client, target) == [UNKNOWN]
    assert process["unknown"] == process["unnamed"]
    assert site.lookup(client.pid, reused) == UNKNOWN
