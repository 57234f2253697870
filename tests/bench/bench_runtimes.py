# SPDX-License-Identifier: MIT
"""Programs that do little but compile: alone, with their runtime's own dump, and under `run`."""
import functools
import pathlib
import shutil

import pytest

from frame import Result, interleave, measure, medians, ratios
from harness.runtimes import csharp
from harness.site import BUILD

PROGRAMS = pathlib.Path(__file__).parent / "programs"


def javac(site, scale):
    """The compiler itself is the program that the JVM has to compile."""
    source = site.root / "Large.java"
    source.write_text("import java.util.*; class Large {\n" + "".join(
        f"int m{number}(List<String> words) {{ return words.stream().mapToInt(word -> "
        f"word.length() + {number}).sum(); }}\n" for number in range(300 // scale)) + "}\n")
    return ["javac", "-d", site.root / "classes", source]


def workloads(site, scale):
    """By runtime: the command, and the variables for a dump of its own, if it can write one."""
    yield "jvm", javac(site, scale), None
    yield "node", ["node", PROGRAMS / "compile-heavy.js", 2000 // scale], {
        "NODE_OPTIONS": "--perf-prof"}
    try:
        yield "dotnet", [*csharp("CompileHeavy", PROGRAMS), 10_000 // scale], {
            "DOTNET_PerfMapEnabled": "2", "DOTNET_PerfMapStubGranularity": "2",
            "DOTNET_PerfMapJitDumpPath": "."}
    except pytest.skip.Exception as absence:
        print(f"  dotnet is left out: it {absence}")


def run(site, options):
    def timed(command, variables):
        work = site.root / "work"
        work.mkdir()
        figures = measure(command, env={**site.env, "HOME": work, **variables}, cwd=work)
        shutil.rmtree(work)
        return {"seconds": figures["seconds"]}

    site.start_daemon()
    n_pairs = 1 if options.quick else 7
    for name, command, own_dump in workloads(site, 20 if options.quick else 1):
        cases = {"alone": (command, {}),
                 "under run": ([BUILD / "bin/jitdumpctl", "run", "--", *command], {})}
        if own_dump:
            cases["own dump"] = command, own_dump
        figures = interleave({f"{name}, {case}": functools.partial(timed, *how)
                              for case, how in cases.items()}, options.rounds * n_pairs)

        for peer, limit in ("own dump", 1), ("alone", 1.02 if name == "jvm" else None):
            if peer in cases:
                pairs = ratios(figures[f"{name}, under run"], figures[f"{name}, {peer}"], "seconds")
                yield Result(f"{name}: under run / {peer}", medians(pairs, n_pairs), at_most=limit)
