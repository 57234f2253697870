# SPDX-License-Identifier: MIT
"""Clients that have only docs/reference/protocol.md."""
import errno
import fcntl
import os
import random
import struct
import time

from harness import wire
from harness.site import wait_until


def test_socket_messages_make_a_correct_dump(site):
    site.start_daemon("--clock", "monotonic")
    large = random.Random(1).randbytes(300_000)
    stamp = time.monotonic_ns()

    with wire.Connection(site.socket) as client:
        welcome = client.greet()
        client.send_record(wire.load(b"small", 0x1000, b"\x90\xc3", stamp=stamp))
        client.send_record(wire.load(b"large", 0x2000, large,
                                     wire.section(999, b"later") + wire.lines((0, b"a.c", 7))))
        assert client.flush() == (0, 2, 0)

    capture, dump = site.capture(os.getpid()), site.dump(os.getpid())
    assert (capture["id"], capture["runtime"]) == (welcome.capture, "raw")
    assert [(load.name, load.address, load.code) for load in dump.loads] == \
        [("small", 0x1000, b"\x90\xc3"), ("large", 0x2000, large)]
    assert dump.loads[0].time == stamp
    assert dump.loads[1].lines == [(0x2000, "a.c", 7), (0x2000 + len(large), "a.c", 7)]

    (marker,) = welcome.markers
    assert os.readlink(f"/proc/self/fd/{marker.fileno()}") == capture["dump"]
    assert fcntl.fcntl(marker, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def test_stream_resumes_after_a_crash_without_duplicates(site, daemon):
    records = [wire.load(b"f%d" % number, 0x1000 + number, b"x") for number in range(3)]
    with wire.Connection(site.socket) as first:
        capture = first.greet().capture
        first.send_record(records[0])
        first.send_record(records[1])
        first.flush()
    daemon.kill()

    site.start_daemon()
    with wire.Connection(site.socket, first.stream) as second:
        assert second.greet()[:3] == (1, 2, capture)
        second.sequence = 0
        for record in records:
            second.send_record(record)
        assert second.flush() == (0, 3, 0)
    assert site.dump(os.getpid()).names == ["f0", "f1", "f2"]


def test_gaps_and_unknown_records_are_counted(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.sequence = 5
        client.send_record(wire.record(999, 0x1000))
        assert client.flush() == (errno.EOPNOTSUPP, 6, 6)
    assert site.capture(os.getpid())["lost"] == site.json("status")["records_lost"] == 6


def test_ring(site, daemon):
    with wire.Connection(site.socket) as client:
        ring = wire.Ring(client.stream)
        client.greet([ring.file.fileno()], ring_size=ring.size)
        for number in range(40):
            ring.put(wire.load(b"f%d" % number, 0x1000, bytes([number]) * 5000))
            client.send(struct.pack("<I", wire.WAKE))
            wait_until(ring.is_drained)
    assert [load.code for load in site.dump(os.getpid()).loads] == \
        [bytes([number]) * 5000 for number in range(40)]


def test_record_shorter_than_its_size_is_named_at_the_flush(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.load(b"f", 0x1000, b"code")[:-1])
        client.send(struct.pack("<I", wire.FLUSH))
        assert client.goodbye() == (errno.EBADMSG, "a record with fewer bytes than its size says")


def test_interrupted_record_that_is_sent_again_is_not_lost(site, daemon):
    record = wire.load(b"large", 0x1000, bytes(100_000))
    with wire.Connection(site.socket) as first:
        first.greet()
        first.send(wire.fragments(0, record)[0])
    with wire.Connection(site.socket, first.stream) as second:
        second.greet()
        second.send_record(record)
        assert second.flush() == (0, 1, 0)
    assert site.capture(os.getpid())["lost"] == 0


def test_latest_stream_is_remembered_among_many(site, daemon):
    def come_and_go(count):
        for _ in range(count):
            with wire.Connection(site.socket) as brief:
                brief.greet()
        wait_until(lambda: site.json("status")["clients"] <= 1)

    with wire.Connection(site.socket) as lasting:
        lasting.greet()
        lasting.send_record(wire.load(b"f", 0x1000, b"x"))
        come_and_go(70)
    come_and_go(10)
    with wire.Connection(site.socket, lasting.stream) as again:
        assert again.greet().position == 1
