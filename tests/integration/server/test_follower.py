# SPDX-License-Identifier: MIT
"""Dumps that a client hands over, written as badly as runtimes write them."""
import errno
import fcntl
import os
import random
import struct
import time

import pytest

from harness import wire
from harness.site import wait_until

CODE = bytes(range(200))


def header(flags=0, padding=0, machine=62):
    return struct.pack("<6I2Q", 0x4A695444, 1, 40, machine, padding, 1, time.time_ns(), flags)


def record(kind, body, stamp=None):
    return struct.pack("<2IQ", kind, 16 + len(body), stamp or time.monotonic_ns()) + body


def load(name, address, code=CODE, vma=None, stamp=None):
    fixed = struct.pack("<2I4Q", 1, 1, address if vma is None else vma, address, len(code), address)
    return record(0, fixed + name.encode() + b"\0" + code, stamp)


def lines(address, *entries):
    return record(2, struct.pack("<2Q", address, len(entries)) + b"".join(
        struct.pack("<Q2I", address + offset, line, 0) + file + b"\0"
        for offset, file, line in entries))


def loads(prefix, count, start=0x10000):
    return [load(f"{prefix}{number}", start + number * 256) for number in range(count)]


class Runtime:
    """This process, with a dump that it has handed over."""

    def __init__(self, site):
        self.site = site
        self.file = open(os.memfd_create("dump"), "r+b", buffering=0)
        self.stream = random.getrandbits(64)
        self.hand_over()

    def hand_over(self):
        with wire.Connection(self.site.socket, self.stream) as connection:
            connection.greet([self.file.fileno()], flags=wire.HELLO_DUMP)

    def write(self, *parts):
        self.file.write(b"".join(parts))

    @property
    def names(self):
        return self.site.dump(os.getpid()).names

    @property
    def losses(self):
        capture = self.site.json("info", os.getpid())
        return capture["lost"], capture["lost_unknown"]

    def is_released(self):
        self.site.json("status")
        return os.fstat(self.file.fileno()).st_blocks * 512 < 300_000


@pytest.fixture
def daemon(site):
    return site.start_daemon("--clock", "monotonic")


@pytest.fixture
def runtime(site, daemon):
    runtime = Runtime(site)
    with runtime.file:
        yield runtime


def test_a_record_waits_until_it_is_whole(site, runtime):
    first, second = load("first", 0x1000), lines(0x2000, (0, b"a.js", 3)) + load("second", 0x2000)
    data = header() + first + second
    for start in range(0, len(data), 23):
        runtime.write(data[start:start + 23])
        written = start + 23
        assert len(runtime.names) == (written >= 40 + len(first)) + (written >= len(data))

    assert site.dump(os.getpid()).loads[1].lines[0] == (0x2000, "a.js", 3)
    assert runtime.losses == (0, False)


def test_records_arrive_unasked(site, runtime):
    dump = site.dump(os.getpid()).path
    runtime.write(header(), load("f", 0x1000))
    wait_until(lambda: dump.read_bytes().endswith(CODE))


def test_what_is_stored_takes_no_memory(site, runtime):
    large = random.Random(1).randbytes(3 << 20)
    runtime.write(header(), *loads("f", 20_000), load("large", 1 << 32, large))
    wait_until(runtime.is_released)

    stored = site.dump(os.getpid()).loads
    assert len(stored) == 20_001 and stored[-1].code == large


WHOLE_FILE = struct.pack("2h2qi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)


@pytest.mark.parametrize("lock", [
    lambda file: fcntl.flock(file, fcntl.LOCK_EX),
    lambda file: fcntl.fcntl(file, fcntl.F_SETLK, WHOLE_FILE),
    lambda file: fcntl.fcntl(file, fcntl.F_OFD_SETLK, WHOLE_FILE),
], ids=["flock", "fcntl", "ofd"])
def test_a_locked_dump_blocks_nothing(site, daemon, runtime, lock):
    # Opened anew, since the daemon would share a lock on the description that it was given.
    with open(f"/proc/self/fd/{runtime.file.fileno()}", "r+b") as holder:
        lock(holder)
        runtime.write(header(), load("large", 1 << 32, bytes(1 << 20)))
        wait_until(runtime.is_released)
        daemon.stop()

        site.start_daemon()
        runtime.hand_over()
        runtime.write(load("later", 0x1000))
        assert runtime.names == ["large", "later"] and runtime.losses == (0, False)


@pytest.mark.parametrize("padding, vma, bias",
                         [(0, None, 0), (0xdeadbeef, None, 0x40), (0, 0, 0x40)],
                         ids=["plain", "v8", "llvm"])
def test_line_addresses_are_true_whoever_wrote_them(site, runtime, padding, vma, bias):
    runtime.write(header(padding=padding),
                  lines(0x1000, (bias, b"a", 1), (bias + 100, b"\xff", 2), (bias + 190, b"b", 3)),
                  load("f", 0x1000, vma=vma))
    assert site.dump(os.getpid()).loads[0].lines == \
        [(0x1000, "a", 1), (0x1000 + 100, "a", 2), (0x1000 + 190, "b", 3), (0x1000 + 200, "b", 3)]


def test_a_32_bit_v8_shifts_its_lines_less(site, runtime):
    runtime.write(header(padding=0xdeadbeef, machine=40),
                  lines(0x1000, (0x34, b"a", 1), (0x34 + 100, b"a", 2)), load("f", 0x1000))
    assert site.dump(os.getpid()).loads[0].lines[:2] == [(0x1000, "a", 1), (0x1000 + 100, "a", 2)]


def test_lines_in_a_batch_before_their_loads(site, runtime):
    runtime.write(header())
    for first in 1, 3:
        batch = first, first + 1
        runtime.write(*(lines(i * 0x1000, (0x40, b"a", i)) for i in batch))
        runtime.write(*(load("f", i * 0x1000) for i in batch))
    assert [function.lines[0] for function in site.dump(os.getpid()).loads] == \
        [(i * 0x1000, "a", i) for i in range(1, 5)]


def test_file_names_that_v8_freed_too_early(site, runtime):
    def freed(name):
        return struct.pack("<2Q", 0x55d0c0de, 0)[:len(name)] + name[16:]

    own, other = b"/srv/app/lib/module.js", b"/srv/app/node_modules/other.js"
    runtime.write(header(padding=0xdeadbeef))
    for n, (file, place) in enumerate([(freed(own), "1:0"), (freed(other), "2:0"),
                                       (b"flat.js", "3:0"), (freed(own), "4")], 1):
        runtime.write(lines(n * 0x1000, (0x40, file, n), (0x50, file, 9)),
                      load(f"JS:*f {own.decode()}:{place}", n * 0x1000))
    assert [function.lines[0][1:] for function in site.dump(os.getpid()).loads] == \
        [(own.decode(), 1), ("...dules/other.js", 2), ("flat.js", 3), (own.decode(), 4)]


MAIN, LIB, SAME = b"/app/main.js", b"/app/lib.js", b"\xff"
NAMES_INLINED = 1 << 63


# Lines 2 to 4 are of MAIN, and those from 41 on of LIB.
@pytest.mark.parametrize("name, flags, entries, expected", [
    ("LazyCompile:*", 0, [(MAIN, 2), (SAME, 3), (MAIN, 41), (SAME, 42), (MAIN, 4)],
     [2, 3, 0, 0, 0]),
    ("JS:*", 0, [(MAIN, 2), (MAIN, 41), (MAIN, 42), (MAIN, 3)], [2, 0, 0, 0]),
    ("JS:*", 0, [(MAIN, 41), (MAIN, 3)], [0, 0]),
    ("JS:o*", 0, [(MAIN, 2), (MAIN, 3), (MAIN, 41), (LIB, 42), (LIB, 4), (MAIN, 43)],
     [2, 3, 0, 42, 0, 0]),
    ("JS:*", 0, [(MAIN, 2), (MAIN, 3), (LIB, 41), (LIB, 42), (MAIN, 4)], [2, 0, 41, 0, 0]),
    ("JS:*", NAMES_INLINED, [(MAIN, 2), (MAIN, 3), (MAIN, 4), (MAIN, 41)], [2, 3, 4, 0]),
    ("JS:o+", NAMES_INLINED, [(MAIN, 2), (MAIN, 4), (MAIN, 4), (MAIN, 3)], [0, 0, 0, 0]),
    ("JS:^", 0, [(MAIN, 2), (MAIN, 3)], [0, 0]),
    ("JS:^", 0, [(MAIN, 3), (MAIN, 3)], [3, 3]),
], ids=["repeat marks", "caller's file", "inlined start", "files one late", "right files",
        "known version", "maglev", "bytecode offsets", "one line"])
def test_only_sure_lines_of_v8_are_kept(site, runtime, name, flags, entries, expected):
    runtime.write(header(flags, padding=0xdeadbeef),
                  lines(0x1000, *((0x40 + 8 * i, *entry) for i, entry in enumerate(entries))),
                  load(f"{name}f {MAIN.decode()}:2:0", 0x1000))

    found = [site.json("lookup", os.getpid(), hex(0x1000 + 8 * i)) for i in range(len(entries))]
    assert [(at["file"], at["line"]) for at in found] == \
        [((LIB if line > 40 else MAIN).decode(), line) if line else (None, None)
         for line in expected]


@pytest.mark.parametrize("error", [-30, -3, 3, 30])
def test_a_table_that_v8_gave_a_wrong_size(site, runtime, error):
    table = bytearray(lines(0x2000, (0x40, MAIN, 2), (0x48, MAIN, 41), (0x50, LIB, 3)) + bytes(5))
    struct.pack_into("<I", table, 4, len(table) + error)
    rest = table + load("JS:*f /app/main.js:2:0", 0x2000)

    runtime.write(header(padding=0xdeadbeef), load("before", 0x1000), rest[:len(table) - 8])
    assert runtime.names == ["before"]
    runtime.write(rest[len(table) - 8:])

    assert len(runtime.names) == 2 and runtime.losses == (0, False)
    assert site.dump(os.getpid()).loads[1].lines[0] == (0x2000, MAIN.decode(), 2)


def test_a_dump_on_the_tsc_is_converted(site, runtime):
    ticks = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": "1"})
    before = time.monotonic_ns()
    ticks("load", "reading", ticks("map", 4096), 16)
    after = time.monotonic_ns()

    runtime.write(header(flags=1), load("f", 0x1000, stamp=site.dump(ticks.pid).loads[0].time))
    assert before - 100_000 < site.dump(os.getpid()).loads[0].time < after + 100_000


@pytest.mark.parametrize("count", [1, 3, 9], ids=["shorter", "as long", "longer"])
def test_a_dump_that_begins_again_in_place(site, daemon, runtime, count):
    runtime.write(header(), *loads("old", 3))
    assert len(runtime.names) == 3
    with daemon.paused():
        runtime.file.truncate(runtime.file.seek(0))
        runtime.write(header(), *loads("new", count, 0x20000))
    assert runtime.names[3:] == [f"new{number}" for number in range(count)]


def test_a_writer_that_goes_on_past_a_cut(runtime):
    runtime.write(header(), *loads("old", 3))
    assert len(runtime.names) == 3
    runtime.file.truncate(0)
    assert runtime.losses == (0, True)
    runtime.write(load("new", 0x1000))
    assert runtime.names[3:] == ["new"]


def test_a_buffer_that_parent_and_child_both_flush(runtime):
    before, after = b"".join(loads("before", 6)), b"".join(loads("after", 2, 0x20000))
    flushed = len(before) // 2 + 50
    runtime.write(header(), before[:flushed], before[flushed:], before[flushed:], after)
    assert runtime.names == [f"before{number}" for number in range(6)] + ["after0", "after1"]


def test_a_torn_record_hides_nothing_behind_it(daemon, runtime):
    runtime.write(header(), load("whole", 0x1000), load("torn", 0x2000, bytes(1000))[:300],
                  *loads("later", 5))
    assert runtime.names == ["whole"] + [f"later{number}" for number in range(5)]
    assert runtime.losses == (0, True) and "damaged" in daemon.log


def test_a_torn_record_that_seems_to_end_where_the_daemons_read_does(daemon, runtime):
    torn = load("torn", 0x800000, bytes(64 * 1024 - len(load("torn", 0, b""))))
    with daemon.paused():
        runtime.write(header(), torn[:300], *loads("later", 300))
    assert runtime.names == [f"later{number}" for number in range(300)]


def test_records_that_cannot_be_true_are_counted(runtime):
    runtime.write(header(), load("future", 0x1000, stamp=2**63), load("n" * 70_000, 0x2000),
                  load("empty", 0x3000, b""), record(3, b""), record(77, b"later"),
                  load("f", 0x4000))
    assert runtime.names == ["f"] and runtime.losses == (2, False)


def test_a_move(site, runtime):
    runtime.write(header(), load("f", 0x1000),
                  record(1, struct.pack("<2I5Q", 1, 1, 0x5000, 0x1000, 0x5000, len(CODE), 0x1000)))
    assert site.json("lookup", os.getpid(), "0x5004")["name"] == "f"
    site.ctl("lookup", os.getpid(), "0x1004", status=1)


def test_a_new_daemon_goes_on_where_the_last_one_died(site, daemon, runtime):
    runtime.write(header(), load("before", 0x1000))
    assert runtime.names == ["before"]
    daemon.kill()
    runtime.write(load("between", 0x2000))

    site.start_daemon()
    runtime.hand_over()
    assert runtime.names == ["before", "between"] and runtime.losses == (0, False)


@pytest.mark.parametrize("start", [b"", header()], ids=["no header", "header"])
def test_a_vast_hole_is_given_up(site, daemon, runtime, start):
    runtime.write(start)
    runtime.file.truncate(1 << 60)
    wait_until(lambda: "its dump is no jitdump" in daemon.log)
    assert runtime.losses == (0, True)


def test_only_memory_is_followed(site, daemon):
    reading_end, writing_end = os.pipe()
    with open(reading_end) as pipe, open(writing_end, "w"), open(os.memfd_create("d")) as memory, \
            open(f"/proc/self/fd/{memory.fileno()}") as read_only:
        for fds, cause in (([pipe.fileno()], "no memfd"), ([], "no memfd"),
                           ([read_only.fileno()], "reading and writing")):
            with wire.Connection(site.socket) as client:
                client.send(wire.hello(1, flags=wire.HELLO_DUMP), fds)
                error, reason = client.goodbye()
                assert error == errno.EBADMSG and cause in reason
    assert site.captures(os.getpid()) == []
