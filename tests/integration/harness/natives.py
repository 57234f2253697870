# SPDX-License-Identifier: MIT
"""Real recordings whose samples are moved to chosen addresses, so that tests of names are exact."""
import collections
import re
import struct

from . import perfdata
from .stock import require_perf

MMAP, KERNEL, USER = 1, 1, 2
Symbol = collections.namedtuple("Symbol", "start size kind name")


def record(site, *command, options=("-N",), path="perf.data"):
    require_perf()
    site.run("perf", "record", "-q", "-e", "cpu-clock", "--no-bpf-event", *options,
             "-o", path, "--", *command)
    return site.work / path


def functions(site, path, *options):
    lines = site.run("nm", "-S", "--defined-only", *options, path).stdout
    return [Symbol(int(start, 16), int(size, 16), kind, name) for start, size, kind, name
            in re.findall(r"^(\w{16}) (\w{16}) ([tTwWi]) (.*)$", lines, re.M)]


def load_address(path, file):
    """Where a recording has the start of a file."""
    for raw in perfdata.Recording.parse(path.read_bytes()).records:
        if perfdata.kind_of(raw) == perfdata.MMAP2:
            start, _, offset = struct.unpack_from("<3Q", raw, 16)
            if raw[72:].split(b"\0")[0].decode().rpartition("/")[2].startswith(file):
                return start - offset
    raise LookupError(file)


def move_samples(path, addresses, mode=USER):
    """Leaves one sample at each, a moment after the last that there was."""
    recording = perfdata.Recording.parse(path.read_bytes())
    last = max((raw for raw in recording.records if perfdata.kind_of(raw) == perfdata.SAMPLE),
               key=lambda raw: struct.unpack_from("<Q", raw, 24))
    recording.records = [raw for raw in recording.records
                         if perfdata.kind_of(raw) != perfdata.SAMPLE]
    recording.records += [perfdata.record(perfdata.SAMPLE, perfdata.words(it) + last[16:], mode)
                          for it in addresses]
    path.write_bytes(bytes(recording))


def sample_at(path, file, addresses):
    """For a file whose addresses are its offsets."""
    base = load_address(path, file)
    move_samples(path, [base + it for it in addresses])


def report(site, path="perf.data", **options):
    """The samples of each function, with what was inlined into it; and the warnings."""
    result = site.ctl("report", "-i", path, "--format", "folded", **options)
    names = collections.Counter()
    for line in result.stdout.splitlines():
        stack, _, count = line.rpartition(" ")
        names[stack.split(";")[0]] += int(count)
    return names, result.stderr


def perf_names(site, path="perf.data", *options):
    lines = site.run("perf", "script", "-i", path, "-F", "ip,sym", *options).stdout.splitlines()
    return collections.Counter(line.split(maxsplit=1)[1] for line in lines)
