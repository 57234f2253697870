# SPDX-License-Identifier: MIT
"""Programs that do little but compile: alone, with their runtime's own dump, and under `run`."""
import functools
import pathlib
import shutil

import pytest

from frame import Result, interleave, measure, ratios, records_stored
from harness.runtimes import csharp
from harness.site import BUILD

PROGRAMS = pathlib.Path(__file__).parent / "programs"
LOAD_RECORD_BYTES = 56  # without its name and code


def javac(site, methods):
    """The compiler itself is the program that the JVM has to compile."""
    source = site.root / "Large.java"
    source.write_text("import java.util.*; class Large {\n" + "".join(
        f"int m{number}(List<String> words) {{ return words.stream().mapToInt(word -> "
        f"word.length() + {number}).sum(); }}\n" for number in range(methods)) + "}\n")
    return ["javac", "-d", site.root / "classes", source]


def workloads(site, scale):
    """By runtime: the command, the least it compiles, and any variables for a dump of its own."""
    methods, hot, dynamic = 300 // scale, 2000 // scale, 10_000 // scale
    yield "jvm", javac(site, methods), 500, None
    yield "node", ["node", PROGRAMS / "compile-heavy.js", hot], hot, {"NODE_OPTIONS": "--perf-prof"}
    try:
        yield "dotnet", [*csharp("CompileHeavy", PROGRAMS), dynamic], dynamic, {
            "DOTNET_PerfMapEnabled": "2", "DOTNET_PerfMapStubGranularity": "2",
            "DOTNET_PerfMapJitDumpPath": "."}
    except pytest.skip.Exception as absence:
        print(f"  dotnet is left out: it {absence}")


def timed(site, command, variables, least_records=0, least_dump_bytes=0):
    work = site.root / "work"
    work.mkdir()
    before = records_stored(site)
    seconds = measure(command, env={**site.env, "HOME": work, **variables}, cwd=work)["seconds"]
    records = records_stored(site) - before
    dump_bytes = sum(dump.stat().st_size for dump in work.glob("jit-*.dump"))
    shutil.rmtree(work)

    if records < least_records:
        raise RuntimeError(f"{command} had {records} records stored, of at least {least_records}")
    if dump_bytes < least_dump_bytes:
        raise RuntimeError(f"{command} dumped {dump_bytes} bytes, of at least {least_dump_bytes}")
    return {"seconds": seconds, "records": records, "own_dump_kib": dump_bytes / 1024}


def run(site, options):
    def case(*how, **least):
        return functools.partial(timed, site, *how, **least)

    site.start_daemon()
    for name, command, functions, own_dump in workloads(site, 20 if options.quick else 1):
        cases = {"alone": case(command, {}),
                 "under run": case([BUILD / "bin/jitdumpctl", "run", "--", *command], {},
                                   least_records=functions)}
        if own_dump:
            cases["own dump"] = case(command, own_dump,
                                     least_dump_bytes=functions * LOAD_RECORD_BYTES)
        print(f"  {name}:")
        figures = interleave(cases, options.rounds * (1 if options.quick else 7))

        for peer, limit in ("own dump", 1), ("alone", 1.02 if name == "jvm" else None):
            if peer in cases:
                yield Result(f"{name}: under run / {peer}",
                             ratios(figures["under run"], figures[peer], "seconds"), at_most=limit)
