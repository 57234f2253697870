# SPDX-License-Identifier: MIT
"""Writes valid inputs for each fuzz target, under the directory that is its argument."""
import os
import pathlib
import struct
import subprocess
import sys
import time
import zlib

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
            wire.load(b"inlined", 0x7000, CODE, wire.section(5, b"frame") +
                      wire.inlines([(0, 0, 1, 3), (1, 0, 1, 4)], [(2, 1), (1, 2)]), stamp=2),
            wire.bytecode(b"bytecode", 0x8000, CODE, wire.lines((0, b"A.java", 1)), stamp=2),
            wire.record(wire.PATCH, ADDRESS + 1, b"\xcc", stamp=3),
            wire.record(wire.MOVE, ADDRESS, struct.pack("<Q", 0x3000), stamp=4),
            wire.record(wire.UNLOAD, 0x3000, stamp=5),
            wire.timers(1, (b"jit", 1, 2, 9, 5, 4, 27), (b"call", 3, 1, 4, 4, 0, 0), stamp=6)]


def observations():
    return [wire.stub(b"[stub]", 0x6000, CODE, b"\x90\xc3", stamp=2),
            wire.span(wire.WINDOW, 3, 4, 0x6001, 1),
            wire.record(wire.PATCH, 0x6001, b"\xcc", stamp=3),
            wire.span(wire.WATCHED, 1, 5)]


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


def observed_capture():
    with temporary_site() as site, open(os.pidfd_open(os.getpid())) as pidfd:
        site.start_daemon("--track", "off")
        with wire.Connection(site.socket) as observer:
            observer.greet([pidfd.fileno()], flags=wire.HELLO_OBSERVER)
            for record in observations():
                observer.send_record(record)
            observer.flush()
        dump = pathlib.Path(site.capture(os.getpid())["dump"])
        return part(dump.read_bytes()) + dump.with_name("sidecar").read_bytes()


def condensed_captures():
    """One with a checkpoint, and one that has rolled."""
    found = {}
    with temporary_site() as site:
        daemon = site.start_daemon("--track", "off", "--max-capture-size", "56K")
        with wire.Connection(site.socket) as client:
            client.greet()
            for record in records()[:4]:
                client.send_record(record)
            client.flush()
            dump = pathlib.Path(site.capture(os.getpid())["dump"])
            while len(found) < 2:
                client.send_record(wire.record(wire.PATCH, 0x5001, b"\xcc"))
                client.send_record(wire.timers(1, *[(b"filler", 1, 1, 1, 1, 0, 0)] * 8))
                client.flush()
                with daemon.paused():
                    sidecar = dump.with_name("sidecar").read_bytes()
                    checkpoint, rolls = struct.unpack_from("<2Q", sidecar, 16)
                    if (checkpoint or rolls) and len(os.listdir(dump.parent)) == 2:
                        found.setdefault(checkpoint > 0, (dump.read_bytes(), sidecar))
    return found.values()


def with_entries(sidecar, *entries):
    """Adds entries, each a type, a detail and a body, and commits them."""
    for kind, detail, body in (*entries, (16, 0, b"")):
        sidecar += struct.pack("<I2H", 8 + len(body), kind, detail) + body
    return sidecar


def histories():
    """What inject keeps of those records, for a recording that has one sample in their process."""
    attr = struct.pack("<2I5Q44xI32x", 1, 128, 0, 1, 7, 0, 1 << 18 | 1 << 25, time.CLOCK_MONOTONIC)
    with temporary_site() as site:
        site.start_daemon("--track", "off")
        with wire.Connection(site.socket) as client:
            client.greet()
            for record in records()[:-2]:
                client.send_record(record)
            client.flush()
            body = perfdata.words(ADDRESS, os.getpid(), time.monotonic_ns())
            recording = perfdata.Recording.of_events([attr], [perfdata.record(9, body, 2)], {})
            (site.work / "perf.data").write_bytes(bytes(recording))
            site.ctl("inject", "--all", "--capture", os.getpid(), "-o", "out")
        return subprocess.check_output(["zstd", "-dc", *site.work.glob("out.jit/history-*")])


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


def pdbs():
    """A portable PDB whose method spans two files, and images with it in each kind of block."""
    points = bytes([0, 1, 0, 0, 5, 0x80, 200, 9, 3, 0, 0, 0, 2, 4, 1, 3, 0x7f, 2])
    blobs = b"\0\3src\4a.cs\4/\0\1\5\2\0\5" + bytes([len(points)]) + points
    tables = struct.pack("<8x2Q2I10H", 3 << 0x30, 0, 2, 1, 10, 0, 0, 0, 15, 0, 0, 0, 0, 18)
    pdb, streams = b"BSJB" + struct.pack("<2H2I2H", 1, 1, 0, 0, 0, 3), b""
    for name, stream in ((b"#Pdb\0\0\0\0", bytes(32)), (b"#~\0\0", tables),
                         (b"#Blob\0\0\0", blobs)):
        pdb += struct.pack("<2I", 64 + len(streams), len(stream)) + name
        streams += stream
    pdb += streams + bytes(range(16)) * 4 + b"aabacada" * 9 + b"e" * 300

    def image(level, strategy):
        packer = zlib.compressobj(level, wbits=-15, strategy=strategy)
        embedded = b"MPDB" + struct.pack("<I", len(pdb)) + packer.compress(pdb) + packer.flush()
        codeview = b"RSDS" + bytes(20) + b"/a.pdb\0\0"
        body = struct.pack("<8x2H4I8x2H4I", 0x100, 0x504d, 2, 32, 336, 336,
                           0x100, 0x100, 17, len(embedded), 368, 368) + codeview + embedded
        return (struct.pack("<2s58xI4s2H12x2H", b"MZ", 64, b"PE", 0x14c, 1, 152, 0) +
                struct.pack("<H90xI48x2I", 0x10b, 7, 280, 56) +
                struct.pack("<8x4I16x", len(body), 280, len(body), 280) + body)

    return [pdb, image(0, 0), image(9, zlib.Z_FIXED), image(9, zlib.Z_HUFFMAN_ONLY)]


def seeds():
    dump, sidecar = capture()
    move = struct.pack("<2IQ2I5Q", 1, 64, 9, 1, 1, 0x7000, 0x5000, 0x7000, len(CODE), 1)
    region = (11, 1, struct.pack("<3Q", 1, ADDRESS, 0x8000))
    unmap = (9, 0, struct.pack("<3Q", 9, ADDRESS, 0x1000))
    end = (15, 1, struct.pack("<Q", 10))
    own_parent = (5, 0, struct.pack("<32sQ", b"1-00000000", 3))
    gaps = (23, 0, struct.pack("<8Q", 2, ADDRESS + 4, 1, 3, 1, 0, 2**64 - 1, 1))
    symbol = (19, 0, struct.pack("<Q2I8s", ADDRESS, 16, 0, b"name"))
    late = (21, 0, struct.pack("<4Q", 1, 0x5000, 0x3000, len(CODE)))
    return {
        "record": [record[4:] for record in records() + observations()],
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
        "injected": [histories()],
        "pdb": pdbs(),
        "nettrace": [nettrace()],
        "dotnet-row": [b'"Method Name","IL Bytes","Basic Blocks","Executable Code Bytes",'
                       b'"Total Cycles"\n\0"T[a,b]:M(int)",7,1,20,900\n\0void [A] T[a,b]::M(int)'],
        "config": [b"clock = tsc # why\r\nmax-use=1.5G\nkeep-free = '10%'\nmax-age = 2w\n"],
        "capture": [part(dump) + with_entries(sidecar, *entries)
                    for entries in ([], [region, unmap, end], [own_parent], [symbol], [gaps])] +
                   [part(dump) + with_entries(sidecar, *entries)
                    for dump, sidecar in condensed_captures()
                    for entries in ([], [own_parent], [late, gaps])] + [observed_capture()],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        directory = pathlib.Path(sys.argv[1], f"fuzz-{target}")
        directory.mkdir(parents=True)
        for number, data in enumerate(inputs):
            (directory / str(number)).write_bytes(data)
