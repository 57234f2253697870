# SPDX-License-Identifier: MIT
"""A client written from docs/reference/protocol.md alone."""
import collections
import fcntl
import mmap
import os
import random
import socket
import struct
import time

HELLO, FRAGMENT, WAKE, FLUSH, WELCOME, FLUSHED, GOODBYE = 1, 2, 3, 4, 101, 102, 103
LOAD, UNLOAD, MOVE, PATCH, TIMERS, WINDOW, WATCHED, GAP = 1, 2, 3, 4, 5, 6, 7, 8
MONOTONIC, COUNTER = 1, 2
HELLO_RING, HELLO_PRIVATE, HELLO_DUMP, HELLO_OBSERVER, HELLO_PROXY = 1, 2, 4, 8, 16
OFFER_TIMERS = 1
MESSAGE_MAX = 65536

Welcome = collections.namedtuple("Welcome", "flags position capture markers")
Flushed = collections.namedtuple("Flushed", "error position discarded")


def hello(stream, version=1, ring_size=0, image=0, parent="", runtime="raw", flags=0, stamp=0):
    flags |= HELLO_RING if ring_size else 0
    return struct.pack("<4I3Q3B5xQ32s64s", HELLO, version, flags, ring_size, stream,
                       image, stamp, MONOTONIC if stamp else 0, 0, 0, 0, parent.encode(),
                       runtime.encode())


def record(kind, address, body=b"", stamp=None, clock=MONOTONIC):
    stamp = time.monotonic_ns() if stamp is None else stamp
    return struct.pack("<IHBxQQ", 24 + len(body), kind, clock, stamp, address) + body


def section(kind, data):
    return struct.pack("<2I", kind, len(data)) + data


def lines(*entries):
    return section(1, b"".join(struct.pack("<Q2I", offset, line, 0) + file + b"\0"
                               for offset, file, line in entries))


def inlines(calls, ranges, strings=b"f\0a.c\0"):
    return section(7, struct.pack("<2I", len(calls), len(ranges)) +
                   b"".join(struct.pack("<4I", *call) for call in calls) +
                   b"".join(struct.pack("<2I", *entry) for entry in ranges) + strings)


def statistics(method_index=0, opt_level=b"", **values):
    order = ["il_bytes", "basic_blocks", "compile_cycles", "compile_ns", "runtime_cycles",
             "runtime_ns"]
    known = sum(1 << order.index(name) for name in values)
    return section(3, struct.pack("<Q32s7Q", method_index, opt_level, known,
                                  *(values.get(name, 0) for name in order)))


def load(name, address, code, sections=b"", stamp=None):
    body = struct.pack("<2I", len(name), len(code)) + name + code + sections
    return record(LOAD, address, body, stamp)


def stub(name, address, code, overhang=b"", stamp=None):
    return load(name, address, code, section(4, overhang), stamp)


def bytecode(name, address, code, sections=b"", stamp=None):
    return load(name, address, code, sections + section(6, b""), stamp)


def span(kind, stamp, until, address=0, size=0):
    return record(kind, address, struct.pack("<2Q", size, until), stamp)


def timers(source, *entries, stamp=None, entry_size=112):
    """An entry is a name, a role, a count, the total, longest and runtime ns, and the cycles."""
    table = b"".join(struct.pack("<64sI4x5Q", *entry).ljust(entry_size, b"x") for entry in entries)
    return record(TIMERS, source, struct.pack("<2I", len(entries), entry_size) + table, stamp)


def fragments(sequence, data):
    room = MESSAGE_MAX - 16
    return [struct.pack("<2IQ", FRAGMENT, offset, sequence) + data[offset:offset + room]
            for offset in range(0, len(data), room)]


class Connection:
    def __init__(self, path, stream=None):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(120)
        self.socket.connect(str(path))
        self.stream = stream or random.getrandbits(64)
        self.sequence = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def send(self, message, fds=()):
        socket.send_fds(self.socket, [message], fds)

    def receive(self):
        try:
            return socket.recv_fds(self.socket, MESSAGE_MAX, 3)[:2]
        except ConnectionResetError:
            return socket.recv_fds(self.socket, MESSAGE_MAX, 3)[:2]

    def greet(self, fds=(), **fields):
        self.send(hello(self.stream, **fields), fds)
        message, fds = self.receive()
        assert struct.unpack_from("<I", message) == (WELCOME,), message
        _, _, flags, self.sequence, capture = struct.unpack_from("<3I4xQ32s", message)
        return Welcome(flags, self.sequence, capture.rstrip(b"\0").decode(),
                       [open(fd, "rb") for fd in fds])

    def send_record(self, data):
        for message in fragments(self.sequence, data):
            self.send(message)
        self.sequence += 1

    def flush(self):
        self.send(struct.pack("<I", FLUSH))
        message, _ = self.receive()
        assert struct.unpack_from("<I", message) == (FLUSHED,), message
        return Flushed(*struct.unpack_from("<4xI2Q", message))

    def goodbye(self):
        """The errno value and the reason with which the daemon ends the connection."""
        message, _ = self.receive()
        kind, error = struct.unpack_from("<2I", message)
        assert kind == GOODBYE and self.receive()[0] == b""
        return error, message[8:].rstrip(b"\0").decode()


class Ring:
    """With one producer, which never waits."""
    HEAD, TAIL, SLOTS = 0, 128, 4096

    def __init__(self, stream, size=65536, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW):
        self.stream, self.size = stream, size
        self.file = open(os.memfd_create("ring", os.MFD_ALLOW_SEALING), "r+b")
        self.file.truncate(self.SLOTS + size + size // 4)
        fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, seals)
        self.memory = mmap.mmap(self.file.fileno(), 0)
        self.words = memoryview(self.memory).cast("Q")

    def reserve(self, size):
        position = self.words[self.HEAD // 8]
        self.words[self.HEAD // 8] = position + (16 + size + 63) // 64 * 64
        return position

    def put(self, data):
        self.fill(self.reserve(len(data)), data)

    def fill(self, position, data):
        offset = self.SLOTS + position % self.size
        self.memory[offset + 8:offset + 16 + len(data)] = struct.pack("<2I", len(data), 0) + data
        self.words[offset // 8] = self.stream ^ position

    def is_drained(self):
        return self.words[self.TAIL // 8] == self.words[self.HEAD // 8]
