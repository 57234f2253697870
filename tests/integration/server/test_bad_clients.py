# SPDX-License-Identifier: MIT
"""Whatever a client does ends at most its own connection, and leaves nothing in the daemon."""
import concurrent.futures
import contextlib
import errno
import fcntl
import json
import operator
import os
import random
import re
import resource
import socket
import struct
import termios
import threading
import time

import pytest

from harness import wire
from harness.site import SANITIZED, as_user, needs_root, wait_until

pytestmark = needs_root

KIB, MIB = 1 << 10, 1 << 20
MEMORY_CAP_MIB = 512
# ASan reserves too much for an rlimit. Its own cap kills, so the largest allocations fail first.
ASAN_CAP = (f"ASAN_OPTIONS=hard_rss_limit_mb={MEMORY_CAP_MIB}:quarantine_size_mb=16"
            ":max_allocation_size_mb=192:allocator_may_return_null=1")
NAME_MAX, FUNCTION_MAX, RECORD_MAX = 64 * KIB, 64 * MIB, 64 * MIB + 128 * KIB
CONNECTIONS_MAX, FRAGMENTS_MAX = 2048, 128 * MIB
LOG_BURST = 20

WAKE, FLUSH = struct.pack("<I", wire.WAKE), struct.pack("<I", wire.FLUSH)
GOOD = wire.load(b"good", 0x1000, b"\xc3", stamp=1)


class Scene:
    """A daemon under a memory cap, and another user's client that works until the test ends."""

    def __init__(self, site):
        cap = ["env", ASAN_CAP] if SANITIZED else ["prlimit", f"--data={MEMORY_CAP_MIB * MIB}"]
        self.site = site
        self.daemon = site.start_daemon("--track", "off", "--quiet", wrapper=cap)
        self.bystander = site.client(wrapper=as_user(60001))
        self.address = self.bystander.function("0")
        self.bystander.flush()
        self.served = 1
        self.over = threading.Event()

        # This process's capture stays open while it lives, so it belongs in the baseline.
        self.anchor = self.connect(greet=True)
        self.anchor.flush()
        self.baseline = self.holdings()

    def connect(self, greet=False):
        client = wire.Connection(self.site.socket)
        if greet:
            for marker in client.greet().markers:
                marker.close()
        return client

    @contextlib.contextmanager
    def ring_client(self):
        with self.connect() as client:
            ring = wire.Ring(client.stream)
            client.greet([ring.file.fileno()], ring_size=ring.size)
            yield client, ring

    def keep_working(self):
        while not self.over.wait(0.005):
            self.bystander.function(str(self.served), address=self.address)
            self.bystander.flush()
            self.served += 1

    def await_service(self):
        """Until a load that begins after this call is stored."""
        goal = self.served + 2
        wait_until(lambda: self.served >= goal)

    def holdings(self):
        return [len(os.listdir(f"/proc/{self.daemon.pid}/{kind}")) for kind in ("fd", "task")]

    def await_release(self):
        # The baseline may have caught a file or a job that the daemon held for a moment.
        wait_until(lambda: all(map(operator.le, self.holdings(), self.baseline)), timeout=60)

    def log_lines(self):
        return self.daemon.log.splitlines()

    def assert_cut_off(self, client, error, cause):
        told, reason = client.goodbye()
        assert told == error and cause in reason, reason
        (line,) = self.log_lines()
        assert f"pid {os.getpid()} (uid 0) is cut off" in line and cause in line

    def own(self):
        return self.site.capture(os.getpid())


@pytest.fixture
def scene(site):
    scene = Scene(site)
    with scene.anchor, concurrent.futures.ThreadPoolExecutor() as pool:
        work = pool.submit(scene.keep_working)
        try:
            yield scene
            scene.await_service()
        finally:
            scene.over.set()
            work.result()
        # Not even the same process's other connection has suffered.
        assert scene.anchor.flush() == (0, 0, 0)
        scene.await_release()
    assert site.dump(scene.bystander.pid).names == [str(number) for number in range(scene.served)]
    assert site.capture(scene.bystander.pid)["lost"] == 0


def fragment(data, offset=0, sequence=0):
    return struct.pack("<2IQ", wire.FRAGMENT, offset, sequence) + data


def header(size):
    """The start of a record of that size."""
    return struct.pack("<I", size) + GOOD[4:24]


def cases(*rows):
    return [pytest.param(*row, id=row[-1]) for row in rows]


@pytest.mark.parametrize("message, error, cause", cases(
    (random.Random(1).randbytes(1000), errno.EBADMSG, "no hello"),
    (b"", errno.EBADMSG, "a message of 0 bytes"),
    (b"\1\0\0", errno.EBADMSG, "a message of 3 bytes"),
    (wire.hello(1)[:-1], errno.EBADMSG, "cut short"),
    (wire.hello(1, version=2), errno.EPROTONOSUPPORT, "version 2 is unknown"),
    (wire.hello(1)[:41] + b"\x09" + wire.hello(1)[42:], errno.EBADMSG, "unknown clock"),
    (wire.hello(1).ljust(wire.MESSAGE_MAX + 1, b"\0"), errno.EMSGSIZE, "more than 64 KiB"),
))
def test_bad_first_message(scene, message, error, cause):
    with scene.connect() as client:
        client.send(message)
        scene.assert_cut_off(client, error, cause)


@pytest.mark.parametrize("messages, cause", cases(
    ([wire.hello(1)], "unexpected message of type 1"),
    ([WAKE], "unexpected message of type 3"),
    ([fragment(b"")[:-1]], "a fragment that is cut short"),
    ([fragment(GOOD[:23])], "without a record's header"),
    ([fragment(GOOD[:30]), FLUSH], "fewer bytes than its size says"),
    ([fragment(GOOD[:30]), fragment(GOOD[30:], offset=29)], "out of order"),
    ([fragment(GOOD[:30]), fragment(GOOD[30:] + b"x", offset=30)], "exceed their record"),
))
def test_bad_later_message(scene, messages, cause):
    with scene.connect(greet=True) as client:
        for message in messages:
            client.send(message)
        scene.assert_cut_off(client, errno.EBADMSG, cause)
    assert scene.site.dump(os.getpid()).names == []


@pytest.mark.parametrize("record, cause", cases(
    (GOOD + b"x", "a size that does not match"),
    (wire.record(wire.LOAD, 1, struct.pack("<2I", 1, 2**32 - 1) + b"f"), "a load that is cut"),
    (wire.load(b"", 1, b"x"), "an empty name"),
    (wire.load(b"f", 1, b""), "no code"),
    (wire.load(b"f", 2**64 - 1, b"xx"), "past the end of the address space"),
    (wire.load(b"f", 1, b"x", wire.section(1, b"x" * 20)), "a line table that is cut short"),
    (wire.load(b"f", 1, b"x", wire.section(9, b"xx")[:-1]), "a section that is cut short"),
    (wire.record(wire.MOVE, 1), "a move without a target"),
    (wire.load(b"f", 1, b"x", stamp=time.monotonic_ns() + 10**15), "a timestamp in the future"),
))
@pytest.mark.parametrize("transport", ["socket", "ring"])
def test_bad_record_is_counted_and_earlier_ones_stay(scene, transport, record, cause):
    if transport == "socket":
        with scene.connect(greet=True) as client:
            client.send_record(GOOD)
            client.send_record(record)
            scene.assert_cut_off(client, errno.EBADMSG, cause)
    else:
        with scene.ring_client() as (client, ring):
            with scene.daemon.paused():
                ring.put(GOOD)
                ring.put(record)
                client.send(WAKE)
            scene.assert_cut_off(client, errno.EBADMSG, cause)
    assert (scene.site.dump(os.getpid()).names, scene.own()["lost"]) == (["good"], 1)


@pytest.mark.parametrize("count", [1, 2, 253])
@pytest.mark.parametrize("greeted", [False, True])
def test_unexpected_descriptors(scene, greeted, count):
    with scene.connect(greeted) as client, open(os.devnull) as file:
        client.send(FLUSH if greeted else wire.hello(1), [file.fileno()] * count)
        scene.assert_cut_off(client, errno.EBADMSG, "unexpected descriptor")


@contextlib.contextmanager
def lingering_socket():
    """Its last close waits an hour for data that the other end never reads."""
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as sender, listener.accept()[0]:
        sender.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                sender.send(bytes(MIB))
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 3600))
        yield sender


@pytest.mark.parametrize("place", ["as the ring", "second of two", "in an unread message"])
def test_descriptor_that_lingers(scene, place):
    with lingering_socket() as lingering, scene.connect() as client, open(os.devnull) as file:
        # Ours is closed before the daemon looks, so the last close is the daemon's.
        with scene.daemon.paused():
            if place == "as the ring":
                client.send(wire.hello(1, ring_size=64 * KIB), [lingering.fileno()])
            elif place == "second of two":
                client.send(wire.hello(1), [file.fileno(), lingering.fileno()])
            else:
                client.send(b"junk")
                client.send(FLUSH, [lingering.fileno()])
            lingering.close()
        scene.assert_cut_off(client, errno.EBADMSG, "")
        scene.await_service()
        scene.await_release()


@pytest.mark.parametrize("seals, size, cause", [
    (0, 64 * KIB, "no memfd sealed"),
    (fcntl.F_SEAL_GROW, 64 * KIB, "no memfd sealed"),
    (fcntl.F_SEAL_SHRINK, 64 * KIB, "no memfd sealed"),
    (fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW, 128 * KIB, "the wrong size"),
    (fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW, 32 * KIB, "no power of two from"),
    (fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW, 64 * KIB + 1, "no power of two from"),
    (fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW, 128 * MIB, "no power of two from"),
])
def test_bad_ring_file(scene, seals, size, cause):
    with scene.connect() as client:
        ring = wire.Ring(client.stream, seals=seals)
        client.send(wire.hello(client.stream, ring_size=size), [ring.file.fileno()])
        scene.assert_cut_off(client, errno.EBADMSG, cause)


def test_ring_with_an_impossible_head(scene):
    with scene.ring_client() as (client, ring):
        with scene.daemon.paused():
            ring.reserve(ring.size)
            client.send(WAKE)
        scene.assert_cut_off(client, errno.EBADMSG, "impossible positions")


def rewrite_until_cut_off(client, ring, generator):
    record = wire.load(b"f" * 50, 0x1000, bytes(50), wire.lines((0, b"a.c", 1)), stamp=1)
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        while True:
            slot = ring.SLOTS + ring.words[ring.HEAD // 8] % ring.size
            ring.put(record)
            client.send(WAKE)
            # Each byte is wrong for a moment only, so that two readings of it would differ.
            while not ring.is_drained():
                at = slot + 8 + generator.randrange(8 + len(record))
                right = ring.memory[at]
                ring.memory[at] = generator.randrange(256)
                os.sched_yield()
                ring.memory[at] = right
                client.send(WAKE)


def test_ring_rewritten_while_it_is_read(scene):
    generator = random.Random(1)
    for _ in range(LOG_BURST // 2):
        with scene.ring_client() as (client, ring):
            rewrite_until_cut_off(client, ring, generator)
            assert client.goodbye()[0] == errno.EBADMSG
    # A record may also change into another valid one, with a warning of its own.
    assert scene.daemon.log.count("is cut off: its ring has") == LOG_BURST // 2
    # The dump has no repeats.
    assert 0 < len(scene.site.dump(os.getpid()).reported) <= scene.own()["loads"]
    assert scene.site.json("verify", os.getpid())["valid"]


def test_flood_of_records_starves_nobody(scene):
    with scene.connect(greet=True) as client:
        goal = scene.served + 20
        while scene.served < goal or client.sequence < 20_000:
            client.send_record(GOOD)
        assert client.flush() == (0, client.sequence, 0)
    assert scene.log_lines() == []


def test_flood_of_requests_whose_replies_are_not_read(scene):
    with scene.connect(greet=True) as client, pytest.raises(ConnectionError):
        while True:
            client.send(FLUSH)
    (line,) = scene.log_lines()
    assert "does not read the daemon's replies" in line


@pytest.mark.slow
def test_flood_of_bad_connections_is_logged_in_brief(scene):
    def tally():
        log = scene.daemon.log
        return log.count("is cut off"), sum(map(int, re.findall(r"(\d+) more messages", log)))

    began = time.monotonic()
    for _ in range(300):
        with scene.connect() as client:
            client.send(b"junk")
            assert client.goodbye()[0] == errno.EBADMSG
    intervals = 2 + (time.monotonic() - began) // 10
    wait_until(lambda: sum(tally()) == 300)
    assert LOG_BURST <= tally()[0] <= LOG_BURST * intervals


def test_connections_that_never_speak(scene):
    with scene.connect() as client, wire.Connection(scene.site.control) as control:
        scene.await_service()
        scene.assert_cut_off(client, errno.ETIMEDOUT, "no hello within 5 seconds")
        assert control.receive()[0] == b""


def test_bad_control_requests(scene):
    with open(os.devnull) as file:
        for message, fds in (b"junk", []), (bytes(65537), []), (b"status", [file.fileno()]):
            with wire.Connection(scene.site.control) as control:
                control.send(message, fds)
                assert json.loads(control.receive()[0]) == {"error": "unknown request"}


def load_of_size(size):
    return wire.load(b"f", 0x1000, bytes(size - len(wire.load(b"f", 0, b""))))


def test_message_limit(scene):
    with scene.connect(greet=True) as client:
        client.send(fragment(load_of_size(wire.MESSAGE_MAX - 16)))
        assert client.flush() == (0, 1, 0)
        client.send(fragment(load_of_size(wire.MESSAGE_MAX - 15), sequence=1))
        scene.assert_cut_off(client, errno.EMSGSIZE, "more than 64 KiB")


def test_name_limit(scene):
    with scene.connect(greet=True) as client:
        client.send_record(wire.load(b"n" * NAME_MAX, 0x1000, b"x"))
        client.send_record(wire.load(b"n" * (NAME_MAX + 1), 0x1000, b"x"))
        scene.assert_cut_off(client, errno.EBADMSG, "a name of more than 64 KiB")
    assert scene.site.dump(os.getpid()).names == ["n" * NAME_MAX]


def test_function_limit_counts_the_tables(scene):
    lines = wire.lines((0, b"a.c", 1))
    room = FUNCTION_MAX - len(lines[8:])
    with scene.connect(greet=True) as client:
        client.send_record(wire.load(b"f", 0x1000, bytes(room), lines))
        client.send_record(wire.load(b"f", 0x1000, bytes(room + 1), lines))
        scene.assert_cut_off(client, errno.EBADMSG, "a function of more than 64 MiB")
    assert [len(load.code) for load in scene.site.dump(os.getpid()).loads] == [room]


def test_record_limit(scene):
    padding = RECORD_MAX - len(wire.load(b"f", 0, b"x", wire.section(999, b"")))
    with scene.connect(greet=True) as client:
        client.send_record(wire.load(b"f", 0x1000, b"x", wire.section(999, bytes(padding))))
        assert client.flush() == (0, 1, 0)
        client.send(fragment(header(RECORD_MAX + 1), sequence=1))
        scene.assert_cut_off(client, errno.EMSGSIZE, f"a record of {RECORD_MAX + 1} bytes")


def test_limit_of_buffered_fragments(scene):
    def hold(size):
        """Sends all of a record but its last byte, and waits until the daemon has taken that."""
        client = stack.enter_context(scene.connect(greet=True))
        client.send_record(header(size).ljust(size - 1, b"\0"))
        wait_until(lambda: fcntl.ioctl(client.socket, termios.TIOCOUTQ, bytes(4)) == bytes(4))
        return client

    with contextlib.ExitStack() as stack:
        for size in FRAGMENTS_MAX // 2, FRAGMENTS_MAX // 2 - 100:
            hold(size)
        scene.assert_cut_off(hold(101), errno.EDQUOT, f"the limit of {FRAGMENTS_MAX} bytes")
        hold(100)
        scene.await_service()
        assert len(scene.log_lines()) == 1

    scene.await_release()
    with scene.connect(greet=True) as client:
        client.send_record(load_of_size(MIB))
        assert client.flush() == (0, 1, 0)


def test_limit_of_connections(scene):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        # The scene has one already.
        clients = [stack.enter_context(scene.connect(greet=True))
                   for _ in range(CONNECTIONS_MAX - 1)]
        with scene.connect() as client:
            scene.assert_cut_off(client, errno.EDQUOT, f"limit of {CONNECTIONS_MAX} connections")
        assert clients[-1].flush() == (0, 0, 0)

        with contextlib.closing(scene.site.client(wrapper=as_user(60002)).orders):
            wait_until(lambda: scene.site.json("status")["clients"] == CONNECTIONS_MAX + 2)

    scene.await_release()
    with scene.connect(greet=True) as client:
        assert client.flush() == (0, 0, 0)


def test_record_that_outgrows_the_memory_cap_when_escaped(scene):
    with scene.connect(greet=True) as client:
        file = b"\1" * (FUNCTION_MAX - 100)
        client.send_record(wire.load(b"f", 0x1000, b"x", wire.lines((0, file, 1))))
        client.send_record(GOOD)
        assert client.flush() == (errno.ENOMEM, 2, 1)
    assert scene.site.dump(os.getpid()).names == ["good"]
