# SPDX-License-Identifier: MIT
"""What a call of the library costs, beside the other ways to report a function."""
import functools
import statistics

import lttng
from frame import Result, figures_of, fresh_daemon, interleave, ratios

WRITERS = "writev", "stdio", "lttng", "jitdump", "ring"
TARGETS = {
    ("mean", "writev", "jitdump"): {"at_least": 30},
    ("mean", "stdio", "jitdump"): {"at_least": 10},
    ("mean", "lttng", "jitdump"): {"at_least": 2.5},
    ("mean", "jitdump", "ring"): {"at_most": 1.5},
    ("p99.9", "stdio", "jitdump"): {"at_least": 20},
}
# Threads, bytes of code, and nanoseconds between one thread's calls. The first has the targets.
SHAPES = (1, 512, 5000), (1, 64, 5000), (1, 16384, 160_000), (2, 512, 10_000), (8, 512, 10_000)
WARMING_LOADS = 640  # as in writers.c


def call_cost(site, writer, threads, size, calls, interval):
    run_program = functools.partial(figures_of, site, "call-cost", writer, threads, size, calls,
                                    interval)
    if writer.startswith("jitdump"):
        with fresh_daemon(site, records=calls + WARMING_LOADS * (writer == "jitdump-warm")):
            return run_program()
    if writer == "lttng":
        with lttng.session(site) as inside:
            return run_program(wrapper=inside)
    return run_program()


def measure_shape(site, options, shape, writers, rounds):
    threads, size, interval = shape
    calls = (2000 if options.quick else 100_000) // (10 if size > 512 else 1)
    print(f"  {threads} x {size} B:")
    return interleave({writer: functools.partial(call_cost, site, writer, threads, size, calls,
                                                 interval) for writer in writers}, rounds)


def without_timing(figures, timing):
    """The reading of the clock is no part of any writer's cost."""
    return {writer: [{key: value - timing for key, value in row.items()} for row in rows]
            for writer, rows in figures.items()}


def compare(figures, key, above, below, remark="", **target):
    return Result(f"{key}: {above} / {below}{remark}", ratios(figures[above], figures[below], key),
                  **target)


def first_load(site, options):
    processes = 10 if options.quick else 200

    def ours():
        with fresh_daemon(site, records=processes):
            return figures_of(site, "first-load", "jitdump", processes)

    print("  from opening to the first load:")
    figures = interleave({
        "jitdump": ours,
        "own dump": functools.partial(figures_of, site, "first-load", "writev", processes),
    }, options.rounds)
    return compare(figures, "median", "jitdump", "own dump", ", to the first load", at_most=5)


def run(site, options):
    timed = measure_shape(site, options, SHAPES[0],
                          [*WRITERS, "jitdump-warm", "unconnected", "nothing"],
                          options.rounds * (1 if options.quick else 5))
    timing = statistics.median(row["median"] for row in timed["nothing"])
    figures = without_timing(timed, timing)

    targets = {**TARGETS, ("mean", "jitdump", "unconnected"): {"at_least": 3}}
    for ratio, target in targets.items():
        yield compare(figures, *ratio, **target)
    for ratio in targets:
        yield compare(timed, *ratio, ", timing included")
    yield compare(figures, "median", "jitdump", "ring")
    for peer in "writev", "stdio", "lttng":
        yield compare(figures, "mean", peer, "jitdump-warm")
    yield compare(figures, "mean", "jitdump-warm", "ring")

    for shape in SHAPES[1:]:
        timed = measure_shape(site, options, shape, WRITERS, options.rounds)
        for ratio in TARGETS:
            yield compare(without_timing(timed, timing), *ratio)
    yield first_load(site, options)
