# SPDX-License-Identifier: MIT
"""Writes valid inputs for each fuzz target, under the directory that is its argument."""
import os
import pathlib
import struct
import sys

from harness import perfdata, wire
from harness.site import temporary_site

ADDRESS, TABLE_ADDRESS, CODE = 0x1000, 0x2000, b"\x55\x90\x5d\xc3" * 4


def part(data):
    return struct.pack("<H", len(data)) + data


def eh_frame():
    """A CIE with pc-relative pointers, and an FDE for CODE."""
    cie = struct.pack("<2I", 20, 0) + b"\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1\0\0"
    start = ADDRESS - (TABLE_ADDRESS + len(cie) + 8)
    fde = struct.pack("<2IiI", 20, len(cie) + 4, start, len(CODE)) + b"\0\x41\x0e\x10\x86\2\0\0"
    return cie + fde + bytes(4)


def records():
    tables = wire.lines((4, b"b.c", 2), (0, b"a\n.c", 1)) + \
        wire.section(2, struct.pack("<Q", TABLE_ADDRESS) + eh_frame())
    return [wire.load("plain é".encode(), 0x5000, CODE, stamp=1),
            wire.load(b"tables\xff", ADDRESS, CODE, tables, stamp=2),
            wire.record(wire.PATCH, ADDRESS + 1, b"\xcc", stamp=3),
            wire.record(wire.MOVE, ADDRESS, struct.pack("<Q", 0x3000), stamp=4),
            wire.record(wire.UNLOAD, 0x3000, stamp=5),
            wire.timers(1, (b"jit", 1, 2, 9, 5, 4, 27), (b"call", 3, 1, 4, 4, 0, 0), stamp=6)]


def ring(tail):
    slots = b""
    for record in records():
        slots += struct.pack("<Q2I", tail + len(slots), len(record), 0) + record
        slots += bytes(-len(slots) % 64)
    slots += struct.pack("<Q2I48x", tail + len(slots), 100, 1)
    return struct.pack("<2Q", tail, tail + len(slots)) + slots


def session(room):
    messages = [struct.pack("<2IQ", wire.FRAGMENT, offset, sequence) + record[offset:offset + room]
                for sequence, record in enumerate(records())
                for offset in range(0, len(record), room)]
    return b"".join(map(part, [wire.hello(1), *messages, struct.pack("<I", wire.FLUSH)]))


def capture():
    """The dump and the sidecar that the daemon makes of the records."""
    with temporary_site() as site:
        site.start_daemon("--track", "off")
        with wire.Connection(site.socket) as client:
            client.greet()
            for record in records():
                client.send_record(record)
            client.flush()
        dump = pathlib.Path(site.capture(os.getpid())["dump"])
        return dump.read_bytes(), dump.with_name("sidecar").read_bytes()


def with_entries(sidecar, *entries):
    """Adds entries, each a type, a detail and a body, and commits them."""
    for kind, detail, body in (*entries, (16, 0, b"")):
        sidecar += struct.pack("<I2H", 8 + len(body), kind, detail) + body
    return sidecar


def recordings():
    """Two events, one with every field that is read: plain, compressed, and in pipe mode."""
    words, record = perfdata.words, perfdata.record
    attrs = [struct.pack("<2I5Q24x2Q40x", 1, 128, 0, 1, fields, 0, 1 << 18, 1 << 17, 1)
             for fields in (0x10007, 0x13c37)]
    plain = [record(perfdata.MMAP2, words(7, ADDRESS, 16, 0, 0, 0, 0, 5, ord("/"), 7, 1, 1), 2),
             record(perfdata.SAMPLE, words(1, ADDRESS, 7, 2), 2),
             record(perfdata.SAMPLE, words(2, ADDRESS, 7, 3, 9, 1, ADDRESS, 4, 1, 0, 1, 2, 3, 2, 9,
                                           8, 9, 8), 2),
             record(22, words(9, 1, ADDRESS, 7, 4, 2), 2),
             record(79, words(31, 1000, 0))]
    features = {perfdata.FEATURE_BUILD_ID: record(0, bytes(28) + b"/a\0\0", 2),
                perfdata.FEATURE_HOSTNAME: struct.pack("<I4s", 4, b"h"), 200: b"unknown"}

    traced = perfdata.Recording.of_events(attrs, [*plain, perfdata.trace(CODE)], dict(features))
    traced.features[perfdata.FEATURE_AUXTRACE] = traced.trace_index()

    # A zstd frame of one raw block, divided between a record of each type.
    content = b"".join(plain)
    frame = b"\x28\xb5\x2f\xfd\0\0" + (len(content) << 3).to_bytes(3, "little") + content
    packed = [record(perfdata.COMPRESSED, frame[:50]),
              perfdata.compressed2(record(perfdata.COMPRESSED, frame[50:]))]

    piped = [b"PERFILE2", words(16),
             *(record(perfdata.ATTR, attr + words(i + 1)) for i, attr in enumerate(attrs)),
             *(record(perfdata.FEATURE, words(n) + section) for n, section in features.items()),
             *traced.records]
    return [bytes(traced), bytes(perfdata.Recording.of_events(attrs, packed, features)),
            b"".join(piped)]


def nettrace():
    """A stream of EventPipe with one method."""
    def text(*strings):
        return "".join(string + "\0" for string in strings).encode("utf-16le")

    def begin(name):
        return b"\5\5\1" + struct.pack("<3I", 2, 2, len(name)) + name + b"\6"

    stream = b"Nettrace\x14\0\0\0!FastSerialization.1" + begin(b"Trace") + bytes(48) + b"\6"
    method = struct.pack("<3Q3I", 1, 2, ADDRESS, 16, 0, 0x208) + text("T", "é😀", "void  ()")
    for name, kind, event in ((b"MetadataBlock", 0, b"\1\0\0\0" + text("P") + b"\x90\0\0\0"),
                              (b"EventBlock", 1, method)):
        block = struct.pack("<2H16x4B", 20, 1, 0x81, kind, 0, len(event)) + event
        stream += begin(name) + struct.pack("<I", len(block))
        stream += bytes(-len(stream) % 4) + block + b"\6"
    return stream + b"\1"


def seeds():
    dump, sidecar = capture()
    move = struct.pack("<2IQ2I5Q", 1, 64, 9, 1, 1, 0x7000, 0x5000, 0x7000, len(CODE), 1)
    region = (11, 1, struct.pack("<3Q", 1, ADDRESS, 0x8000))
    unmap = (9, 0, struct.pack("<3Q", 9, ADDRESS, 0x1000))
    end = (15, 1, struct.pack("<Q", 10))
    own_parent = (5, 0, struct.pack("<32sQ", b"1-00000000", 3))
    gaps = (23, 0, struct.pack("<8Q", 2, ADDRESS + 4, 1, 3, 1, 0, 2**64 - 1, 1))
    symbol = (19, 0, struct.pack("<Q2I8s", ADDRESS, 16, 0, b"name"))
    return {
        "record": [record[4:] for record in records()],
        "ring": [ring(64), ring(65536 - 128), ring(2**64 - 65536)],
        "eh-frame": [struct.pack("<3Q", ADDRESS, len(CODE), TABLE_ADDRESS) + eh_frame()],
        "client": [session(1000), session(32)],
        "dump": [dump, dump + move],
        "follower": [part(dump[:99]) + part(dump[99:] + move) + part(b"") + part(dump)],
        "foreign": [dump + move, dump[:-5] + dump[40:] + bytes(32)],
        "perf-map": [b"\xef\xbb\xbf0x1000\t0X1A f(a, b)\r\n\n# c\nffffffffffffff00 ff g"],
        "recording": recordings(),
        "disasm": [struct.pack("<2HQ", machine, thumb, 0x7f001000) + bytes.fromhex(code) * 4
                   for machine, thumb, code in (
                       (62, 0, "ffc875fce800000000488b0501000000c3"), (3, 0, "4875fda10010007fc3"),
                       (183, 0, "0000009000040091200080d22000a0f240000058e0ffffb5"),
                       (40, 0, "010000e3010040e304009fe5fbffff1a"),
                       (40, 1, "40f20100c0f2010008bf0148f8d1"))],
        "nettrace": [nettrace()],
        "dotnet-row": [b'"Method Name","IL Bytes","Basic Blocks","Executable Code Bytes",'
                       b'"Total Cycles"\n\0"T[a,b]:M(int)",7,1,20,900\n\0void [A] T[a,b]::M(int)'],
        "config": [b"clock = tsc # why\r\nmax-use=1.5G\nkeep-free = '10%'\nmax-age = 2w\n"],
        "capture": [part(dump) + with_entries(sidecar, *entries)
                    for entries in ([], [region, unmap, end], [own_parent], [symbol], [gaps])],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        directory = pathlib.Path(sys.argv[1], f"fuzz-{target}")
        directory.mkdir(parents=True)
        for number, data in enumerate(inputs):
            (directory / str(number)).write_bytes(data)
