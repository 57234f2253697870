# SPDX-License-Identifier: MIT
"""What `run` costs programs that only start, or do little but compile or call."""
import dataclasses
import functools
import json
import pathlib
import shlex
import shutil
import subprocess

import pytest

from frame import Result, interleave, ratios, records_stored
from harness.runtimes import csharp, new_python
from harness.site import BUILD

PROGRAMS = pathlib.Path(__file__).parent / "programs"
LOAD_RECORD_BYTES = 56  # without its name and code
RUN = [BUILD / "bin/jitdumpctl", "run", "--"]
COUNT = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]


@dataclasses.dataclass
class Workload:
    command: list
    target: float
    functions: int = 0  # the least that it compiles
    repeats: int = 1  # within a round, as a short one is mostly noise
    own_dump: dict = None  # the variables that ask the runtime for one
    countable: bool = False  # whether it does the same work however slowly it runs


def javac(site, methods):
    """The compiler itself is the program that the JVM has to compile."""
    source = site.root / "Large.java"
    source.write_text("import java.util.*; class Large {\n" + "".join(
        f"int m{number}(List<String> words) {{ return words.stream().mapToInt(word -> "
        f"word.length() + {number}).sum(); }}\n" for number in range(methods)) + "}\n")
    return ["javac", "-d", site.root / "classes", source]


def workloads(site, scale):
    """Each is made only when called, since its runtime may be missing."""
    methods, hot, dynamic = 300 // scale, 2000 // scale, 10_000 // scale
    return {
        "true": lambda: Workload([shutil.which("true")], 3, repeats=100 // scale),
        "node -e 1": lambda: Workload(["node", "-e", "1"], 1.1, functions=1000,
                                      repeats=20 // scale, countable=True),
        "python": lambda: Workload([new_python(), PROGRAMS / "call-heavy.py", 500 // scale], 1.05,
                                   countable=True),
        "jvm": lambda: Workload(javac(site, methods), 1.03, functions=500),
        "dotnet": lambda: Workload([*csharp("CompileHeavy", PROGRAMS), dynamic], 1.15, dynamic,
                                   own_dump={"DOTNET_PerfMapEnabled": "2",
                                             "DOTNET_PerfMapStubGranularity": "2",
                                             "DOTNET_PerfMapJitDumpPath": "."}),
        "node": lambda: Workload(["node", PROGRAMS / "compile-heavy.js", hot], 1.03, hot,
                                 own_dump={"NODE_OPTIONS": "--perf-prof"}),
    }


def execute(site, command, repeats=1, variables=None, least_records=0, least_dump_bytes=0):
    """The figures of one execution. hyperfine times it, as Python's own cost would hide much."""
    work = site.root / "work"
    work.mkdir()
    before = records_stored(site)
    subprocess.run(["hyperfine", "--shell=none", "--style=none", f"--runs={repeats}",
                    "--export-json=times", shlex.join(map(str, command))],
                   env={**site.env, "HOME": work, **(variables or {})}, cwd=work, check=True,
                   stderr=subprocess.DEVNULL)
    figures = {"ms": json.loads((work / "times").read_text())["results"][0]["mean"] * 1000,
               "records": (records_stored(site) - before) / repeats}
    dump_bytes = sum(dump.stat().st_size for dump in work.glob("jit-*.dump"))
    for counts in work.glob("counts"):
        figures["instructions"] = int(counts.read_text().rpartition("summary:")[2])
    shutil.rmtree(work)

    if figures["records"] < least_records:
        raise RuntimeError(f"{command} had {figures['records']} records, not {least_records}")
    if dump_bytes < least_dump_bytes:
        raise RuntimeError(f"{command} dumped {dump_bytes} bytes, not {least_dump_bytes}")
    return figures


def compare(site, name, load, options):
    def cases(command, repeats):
        case = functools.partial(execute, site, repeats=repeats)
        return {"alone": functools.partial(case, command),
                "under run": functools.partial(case, [*RUN, *command],
                                               least_records=load.functions)}

    timed = cases(load.command, load.repeats)
    if load.own_dump:
        timed["own dump"] = functools.partial(timed["alone"], variables=load.own_dump,
                                              least_dump_bytes=load.functions * LOAD_RECORD_BYTES)
    figures = interleave(timed, options.rounds * (1 if options.quick else 7))
    for peer, target in ("alone", load.target), ("own dump", None):
        if peer in timed:
            yield Result(f"{name}: under run / {peer}",
                         ratios(figures["under run"], figures[peer], "ms"), at_most=target)

    if load.countable and not options.quick:
        figures = interleave(cases([*COUNT, *load.command], 1), 1)
        yield Result(f"{name}: its own instructions, under run / alone",
                     ratios(figures["under run"], figures["alone"], "instructions"))


def run(site, options):
    site.start_daemon()
    for name, make in workloads(site, 20 if options.quick else 1).items():
        if options.case and name not in options.case:
            continue
        try:
            load = make()
        except pytest.skip.Exception as absence:
            print(f"  {name} is left out: it {absence}")
            continue
        print(f"  {name}:")
        yield from compare(site, name, load, options)
