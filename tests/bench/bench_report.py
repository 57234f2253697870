# SPDX-License-Identifier: MIT
"""`jitdumpctl report` beside `perf script`, on a recording of javac with its stacks."""
import functools
import itertools
import pathlib
import subprocess

from frame import Result, interleave, measure, ratios
from harness import perfdata
from harness.browser import seconds_until_usable
from harness.runtimes import PROGRAMS

FREQUENCY = 20_000
SOURCES = [PROGRAMS / name for name in ("Fickle.java", "HotChain.java", "Ordinary.java")]


def record(site, count):
    """Leaves `whole` with so many samples, and `tenth` with every tenth of those."""
    site.install_adapters()
    site.ctl("record", "--call-graph", "fp", "-e", "cpu-clock", "-F", FREQUENCY, "-m", "64M", "--",
             "java", pathlib.Path(__file__).with_name("programs") / "Compiling.java",
             1.2 * count / FREQUENCY + 1, "-d", site.work, *SOURCES)
    recording = perfdata.Recording.parse((site.work / "perf.data").read_bytes())
    records = recording.records
    for name, step in ("whole", 1), ("tenth", 10):
        numbers = itertools.count()
        recording.records = [raw for raw in records if perfdata.kind_of(raw) != perfdata.SAMPLE or
                             next(numbers) in range(0, count, step)]
        (site.work / name).write_bytes(bytes(recording))
        if (found := site.json("report", "-i", name)["samples"]) != count // step:
            raise RuntimeError(f"{name} has {found} samples of {count // step}")


def run(site, options):
    count = 10_000 if options.quick else 1_000_000
    site.start_daemon()
    record(site, count)
    timed = functools.partial(measure, env=site.env, cwd=site.work, stdout=subprocess.DEVNULL)

    def report(name, *words):
        return timed([site.program("jitdumpctl"), "report", "-i", name, *words])

    def page(name):
        path = site.work / f"{name}.html"
        return {**report(name, "-o", path), "megabytes": path.stat().st_size / 1e6,
                "usable": seconds_until_usable(path)}

    figures = interleave({
        "perf script": lambda: timed(["perf", "script", "-i", "whole"]),
        "folded": lambda: report("whole", "--format", "folded"),
        "folded, a tenth": lambda: report("tenth", "--format", "folded"),
        "html": lambda: page("whole"),
        "html, a tenth": lambda: page("tenth"),
    }, options.rounds)

    yield Result("seconds: perf script / folded",
                 ratios(figures["perf script"], figures["folded"], "seconds"), at_least=5)
    for name in "folded", "html":
        yield Result(f"seconds: {name} / a tenth of the samples",
                     ratios(figures[name], figures[f"{name}, a tenth"], "seconds"), at_most=12)
    yield Result("megabytes of the page", [row["megabytes"] for row in figures["html"]], at_most=10)
    yield Result("seconds until the page is usable", [row["usable"] for row in figures["html"]],
                 at_most=2)
