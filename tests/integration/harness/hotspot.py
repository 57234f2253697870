# SPDX-License-Identifier: MIT
"""What KDAB's Hotspot shows for a recording, from the stream that its parser writes."""
import re
import struct

from .stock import find_tool

LOCATION, SYMBOL, STRING, SAMPLE = 3, 4, 5, 13
FILES_MAX = 256  # a quarter of the usual limit, for tests of a quarter of the size
UNKNOWN = "[unknown]"


def parser():
    return find_tool("hotspot-perfparser", "usr/lib/*/libexec/hotspot-perfparser")


def messages(stream):
    """Each has a little-endian size, and then a kind and big-endian fields."""
    at = len(b"QPERFSTREAM\0") + 4
    while at < len(stream):
        (size,) = struct.unpack_from("<I", stream, at)
        yield stream[at + 4], stream[at + 5:at + 4 + size]
        at += 4 + size


def hotspot_stacks(site, path):
    """By (tid, time): the frames from the innermost on, each with its inlined functions."""
    site.run("prlimit", f"--nofile={FILES_MAX}", parser(), "--input", path,
             "--output", "hotspot.stream", "--max-frames", 1024)
    strings, symbols, locations, stacks = {}, {}, {}, {}

    def names_at(location):
        while location != -1:
            if location in symbols:
                yield symbols[location]
            location = locations[location][1]

    for kind, body in messages((site.work / "hotspot.stream").read_bytes()):
        (number,) = struct.unpack_from(">i", body.ljust(4))
        if kind == STRING:
            strings[number] = body[8:].decode(errors="replace")
        elif kind == SYMBOL:
            symbols[number] = strings.get(struct.unpack_from(">i", body, 4)[0], UNKNOWN)
        elif kind == LOCATION:
            locations[number] = struct.unpack_from(">Q16xi", body, 4)
        elif kind == SAMPLE:
            tid, time, count = struct.unpack_from(">IQ4xI", body, 4)
            stacks[tid, time] = [list(names_at(it))
                                 for it in struct.unpack_from(f">{count}i", body, 24)]
    return stacks


def perf_stacks(site, path):
    """The same from perf, as pairs of a name and its file."""
    script = site.run("perf", "script", "-i", path, "--ns", "--no-inline", "--max-stack", 1024,
                      "-F", "tid,time,ip,sym,dso").stdout
    stacks = {}

    for line in script.splitlines():
        if match := re.match(r" *(\d+) +(\d+)\.(\d{9}):", line):
            stack = stacks[int(match[1]), int(match[2] + match[3])] = []
            line = line[match.end():]
        if frame := re.fullmatch(r"\s*[0-9a-f]+ (.*) \((.*)\)", line):
            stack.append(frame.groups())
    return stacks
