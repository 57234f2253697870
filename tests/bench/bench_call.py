# SPDX-License-Identifier: MIT
"""What a call of the library costs, beside the other ways to report a function."""
import functools

import lttng
from frame import Result, figures_of, fresh_daemon, interleave, ratios

WRITERS = "jitdump", "writev", "stdio", "lttng", "ring"
# Threads, bytes of code, and nanoseconds between one thread's calls. The first has the targets.
SHAPES = (1, 512, 5000), (1, 64, 5000), (1, 16384, 160_000), (2, 512, 10_000), (8, 512, 10_000)


def run_writer(site, writer, program, *arguments):
    if writer.startswith("jitdump"):
        with fresh_daemon(site):
            return figures_of(site, program, writer, *arguments)
    if writer == "lttng":
        with lttng.session(site) as inside:
            return figures_of(site, program, writer, *arguments, wrapper=inside)
    return figures_of(site, program, writer, *arguments)


def run(site, options):
    def label(writer, shape):
        return f"{writer}, {shape[0]} x {shape[1]} B"

    def case(writer, threads, size, interval):
        calls = (2000 if options.quick else 100_000) // (10 if size > 512 else 1)
        return functools.partial(run_writer, site, writer, "call-cost", threads, size, calls,
                                 interval)

    main = SHAPES[0]
    cases = {label(writer, shape): case(writer, *shape) for shape in SHAPES for writer in WRITERS}
    cases |= {label(writer, main): case(writer, *main)
              for writer in ("jitdump-warm", "unconnected", "nothing")}
    cases |= {f"{writer}, first load": functools.partial(run_writer, site, writer, "first-load",
                                                         10 if options.quick else 200)
              for writer in ("jitdump", "writev")}
    figures = interleave(cases, options.rounds)

    # The reading of the clock is no part of any writer's cost.
    for shape_label in cases:
        if "first" not in shape_label and "nothing" not in shape_label:
            for row, timing in zip(figures[shape_label], figures[label("nothing", main)]):
                row.update({key: row[key] - timing["median"] for key in row})

    def compare(above, below, key, shape, **target):
        return Result(f"{key}: {above} / {label(below, shape)}",
                      ratios(figures[label(above, shape)], figures[label(below, shape)], key),
                      **(target if shape == main else {}))

    for shape in SHAPES:
        yield compare("writev", "jitdump", "mean", shape, at_least=30)
        yield compare("stdio", "jitdump", "mean", shape, at_least=10)
        yield compare("lttng", "jitdump", "mean", shape, at_least=2.5)
        yield compare("jitdump", "ring", "mean", shape, at_most=1.5)
        yield compare("stdio", "jitdump", "p99.9", shape, at_least=20)
    for peer in WRITERS[1:]:
        yield compare(peer, "jitdump-warm", "mean", main)
    yield compare("jitdump", "ring", "median", main)
    yield compare("jitdump", "unconnected", "mean", main, at_least=3)
    yield Result("median: jitdump / own dump, to the first load",
                 ratios(figures["jitdump, first load"], figures["writev, first load"], "median"),
                 at_most=5)
