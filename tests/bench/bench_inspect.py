# SPDX-License-Identifier: MIT
"""The verbs that read a capture, on a large one."""
import functools
import subprocess

from frame import Result, interleave, measure, ratios
from harness.site import BUILD


def capture_of(site, count):
    process = site.spawn(BUILD / "tests/many-functions", count, 1, 0)
    assert process.wait() == 0
    return site.capture(process.pid)


def instruction_at(method):
    return f"\n{int(method['address'], 16):#018x}  "


def run(site, options):
    count = 20_000 if options.quick else 1_000_000
    site.start_daemon()
    small, large = capture_of(site, count // 10), capture_of(site, count)
    name = f"function_{count // 2}"
    (method,) = site.json("methods", large["id"], "--name", f"{name[:-1]}[{name[-1]}]")

    site.run(BUILD / "bench/population", 1, count, count, 7919, 0)
    scattered = site.json("list")[-1]["id"]
    (first,) = site.json("methods", scattered, "--limit", 1)

    def ctl(*arguments, shows, times=1):
        """The output is checked in a run of its own, so that no reader's time is measured."""
        if (found := site.ctl(*arguments).stdout.count(shows)) != times:
            raise RuntimeError(f"{arguments} shows {shows!r} {found} times, not {times}")
        return functools.partial(measure, [BUILD / "bin/jitdumpctl", *arguments], env=site.env,
                                 stdout=subprocess.DEVNULL)

    figures = interleave({
        "sha256sum": functools.partial(measure, ["sha256sum", large["dump"],
                                                 f"{large['path']}/sidecar"]),
        "lookup": ctl("lookup", large["id"], method["address"], shows=f" {name}+0x0\n"),
        "disasm": ctl("disasm", large["id"], name, shows=instruction_at(method)),
        "disasm, scattered loads": ctl("disasm", scattered, first["address"],
                                       shows=instruction_at(first)),
        "methods --csv": ctl("methods", large["id"], "--csv", shows="\nfunction_", times=count),
        "methods --csv, a tenth": ctl("methods", small["id"], "--csv", shows="\nfunction_",
                                      times=count // 10),
    }, options.rounds)

    for verb, limit in [("lookup", 1), ("disasm", 1), ("disasm, scattered loads", 1),
                        ("methods --csv", 3)]:
        yield Result(f"{verb}: seconds", [row["seconds"] for row in figures[verb]], at_most=limit)
        yield Result(f"{verb}: to sha256sum of the capture",
                     ratios(figures[verb], figures["sha256sum"], "seconds"))
    for key in "seconds", "memory_mib":
        yield Result(f"methods --csv, ten times the functions: {key}",
                     ratios(figures["methods --csv"], figures["methods --csv, a tenth"], key),
                     at_most=12)
