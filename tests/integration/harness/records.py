# SPDX-License-Identifier: MIT
"""The parts of a jitdump as other writers make them, well or badly."""
import itertools
import struct

PID, CODE = 4242, bytes(range(0x90, 0xa0))


def header(version=1, size=40, machine=62, padding=0, pid=PID, flags=0, order="<"):
    return struct.pack(f"{order}6I2Q", 0x4A695444, version, size, machine, padding, pid, 1,
                       flags).ljust(size, b"\0")


def record(kind, body=b"", time=1000):
    return struct.pack("<2IQ", kind, 16 + len(body), time) + body


def load(index, address=None, name=None, code=CODE, time=1000, pid=PID, tid=PID, size=None):
    """By default `fINDEX`, at INDEX pages."""
    address = address or index * 0x1000
    fields = struct.pack("<2I4Q", pid, tid, address, address, size or len(code), index)
    return record(0, fields + (b"f%d" % index if name is None else name) + b"\0" + code, time)


def move(index, old, new, time=1000):
    return record(1, struct.pack("<2I5Q", PID, PID, new, old, new, len(CODE), index), time)


def lines(address, *entries, count=None):
    """Each entry is an offset, a line and a file."""
    return record(2, struct.pack("<2Q", address, count or len(entries)) + b"".join(
        struct.pack("<Q2I", address + offset, line, 0) + file + b"\0"
        for offset, line, file in entries))


def unwinding(mapped=True, header_first=False, covers=len(CODE)):
    """For CODE."""
    cie = struct.pack("<2I", 20, 0) + b"\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0"
    fde = struct.pack("<2IiI", 20, 28, -len(CODE) - 32, covers) + b"\0\x41\x0e\x10\x86\2\0\0"
    frames = cie + fde + bytes(4)
    index = b"\1\x1b\3\x3b" + struct.pack("<4i", -56, 1, -len(CODE) - 52, -28)
    table = index + frames if header_first else frames + index
    return record(4, struct.pack("<3Q", len(table), len(index), len(table) * mapped) + table)


def write(path, *parts):
    """Returns the offset of each part."""
    path.write_bytes(b"".join(parts))
    return [0, *itertools.accumulate(map(len, parts))]
