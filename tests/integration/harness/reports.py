# SPDX-License-Identifier: MIT
"""What `jitdumpctl report` writes, as its real readers take it."""
import collections
import re
import struct

from . import perfdata
from .stock import require

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
KERNEL, USER, DEFERRED = (2 ** 64 - n for n in (128, 512, 640))
IDENTIFIER_IP_TID_TIME_CHAIN = 0x10027


def folded(site, *options, **settings):
    """The samples of each stack, which is a tuple of names from the outermost."""
    text = site.ctl("report", "--format", "folded", *options, **settings).stdout
    rows = [line.rpartition(" ") for line in text.split("\n")[:-1]]
    stacks = collections.Counter({tuple(stack.split(";")): int(n) for stack, _, n in rows})
    assert len(stacks) == len(rows)
    return stacks


def jit_leaves(site, path):
    """The samples that have a name in JIT code, by that of the function and with none inlined."""
    rows = site.json("report", "-i", path)["functions"]
    return +collections.Counter({row["name"]: row["self"] for row in rows
                                 if not row["module"] and not row["name"].startswith("[unknown")})


def assert_report_agrees_with_perf(site, *paths):
    """All have the JIT names that perf finds in the first."""
    script = site.run("perf", "script", "-f", "-G", "-i", paths[0], "-F", "ip,sym,dso").stdout
    expected = collections.Counter(re.findall(
        r"^ *\w+ (?!\[unknown\])(.*) \(.*/(?:jit-\w+\.so|perf-\d+\.map)\)$", script, re.M))
    for path in paths:
        assert jit_leaves(site, path) == expected, path
    assert site.json("report", "-i", paths[0])["samples"] == script.count("\n")


def pprof(site, path, *options):
    require("go")
    return site.run("go", "tool", "pprof", "-sample_index=samples", *options, path).stdout


def pprof_stacks(site, path):
    """As from folded()."""
    stacks = collections.Counter()
    for trace in re.split(r"-+\+-+\n", pprof(site, path, "-traces"))[1:-1]:
        rows = re.findall(r"^ *(\d*)   (\S.*?)(?: \(inline\))?$", trace, re.M)
        rows = [row for row in rows if not re.match(r"(pid|tid|tier|thread):  ", row[1])]
        stacks[tuple(name for _, name in reversed(rows))] += int(rows[0][0])
    return stacks


def made_up(site, events, records):
    """A recording of the kind that needs another processor or a newer kernel."""
    attrs = [struct.pack("<2I5Q80x", kind, 128, config, 1, IDENTIFIER_IP_TID_TIME_CHAIN, 0, 1 << 18)
             for kind, config in events]
    (site.work / "perf.data").write_bytes(bytes(perfdata.Recording.of_events(attrs, records, {})))


def made_up_sample(event, time, *chain):
    body = perfdata.words(event, chain[1], 7 << 32 | 7, time, len(chain), *chain)
    return perfdata.record(perfdata.SAMPLE, body, 1 if chain[0] == KERNEL else 2)
