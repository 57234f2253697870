# SPDX-License-Identifier: MIT
"""What a call of the library costs, beside the other ways to report a function."""
import functools
import re
import statistics

import lttng
from frame import Result, figures_of, fresh_daemon, interleave, ratios

WRITERS = "writev", "stdio", "lttng", "jitdump", "ring"
# A bare ring that gets its pages as ours does, and what a call without a daemon cannot leave out.
FLOORS = "ring-cold", "checks"
TARGETS = {
    ("mean", "writev", "jitdump"): {},
    ("mean", "stdio", "jitdump"): {"at_least": 10},
    ("mean", "lttng", "jitdump"): {"at_least": 2.5},
    ("mean", "jitdump", "ring"): {"at_most": 1.25},
    ("p99.9", "stdio", "jitdump"): {"at_least": 20},
}
# Threads, bytes of code, and nanoseconds between one thread's calls. The first has those targets.
SHAPES = (1, 512, 5000), (1, 64, 5000), (1, 16384, 160_000), (2, 512, 10_000)
CROWD = 8, 512, 10_000
COUNT = ["valgrind", "--tool=callgrind", "--toggle-collect=report"]
WARMING_LOADS = 640  # as in writers.c


def call_cost(site, writer, threads, size, calls, interval, wrapper=(), daemon_wrapper=()):
    def run_program(*inside):
        return figures_of(site, "call-cost", writer, threads, size, calls, interval,
                          wrapper=[*inside, *wrapper])

    if writer.startswith("jitdump"):
        with fresh_daemon(site, records=calls + WARMING_LOADS * (writer == "jitdump-warm"),
                          wrapper=daemon_wrapper):
            return run_program()
    if writer == "lttng":
        with lttng.session(site, daemon_wrapper) as inside:
            return run_program(*inside)
    return run_program()


def measure_shape(site, options, shape, writers, rounds, **how):
    threads, size, interval = shape
    calls = (2000 if options.quick else 100_000) // (10 if size > 512 else 1)
    print(f"  {threads} x {size} B:")
    return interleave({writer: functools.partial(call_cost, site, writer, threads, size, calls,
                                                 interval, **how) for writer in writers}, rounds)


def without_overhead(figures, overhead):
    """The loop and its reading of the clock are no part of any writer's cost."""
    return {writer: [{key: value - overhead for key, value in row.items()} for row in rows]
            for writer, rows in figures.items()}


def compare(figures, key, above, below, remark="", **target):
    return Result(f"{key}: {above} / {below}{remark}", ratios(figures[above], figures[below], key),
                  **target)


def instructions(site, options):
    """In user space, which leaves out most of what the writers of files do."""
    calls = 2000 if options.quick else 20_000

    def count(writer):
        counts = site.work / "counts"
        call_cost(site, writer, 1, SHAPES[0][1], calls, 0,
                  wrapper=[*COUNT, f"--callgrind-out-file={counts}"])
        total = re.search(r"^totals: (\d+)", counts.read_text(), re.MULTILINE)[1]
        return {"instructions": int(total) / calls}

    print("  counted:")
    counted = interleave({writer: functools.partial(count, writer) for writer in (
        "nothing", "jitdump", "ring", "lttng", "unconnected", "checks")}, 1)
    figures = without_overhead(counted, counted["nothing"][0]["instructions"])
    for pair in (("jitdump", "ring"), ("lttng", "jitdump"), ("jitdump", "unconnected"),
                 ("jitdump", "checks")):
        yield compare(figures, "instructions", *pair)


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
    many_rounds = options.rounds * (1 if options.quick else 5)
    timed = measure_shape(site, options, SHAPES[0],
                          [*WRITERS, *FLOORS, "jitdump-warm", "unconnected", "nothing"],
                          many_rounds)
    timing = statistics.median(row["median"] for row in timed["nothing"])
    figures = without_overhead(timed, timing)

    targets = {**TARGETS, ("mean", "jitdump", "unconnected"): {"at_least": 5}}
    for ratio, target in targets.items():
        yield compare(figures, *ratio, **target)
    for ratio in targets:
        yield compare(timed, *ratio, ", timing included")
    yield compare(figures, "median", "jitdump", "ring")
    for peer in "writev", "stdio", "lttng":
        yield compare(figures, "mean", peer, "jitdump-warm")
    yield compare(figures, "mean", "jitdump-warm", "ring")
    for pair in ("ring-cold", "ring"), ("jitdump", "ring-cold"), ("jitdump", "checks"):
        yield compare(figures, "mean", *pair)
    yield from instructions(site, options)

    for shape in SHAPES[1:]:
        timed = measure_shape(site, options, shape, WRITERS, options.rounds)
        for ratio in TARGETS:
            yield compare(without_overhead(timed, timing), *ratio)

    timed = measure_shape(site, options, CROWD, WRITERS, many_rounds)
    figures = without_overhead(timed, timing)
    yield compare(figures, "mean", "jitdump", "lttng", at_most=1)
    yield compare(figures, "median", "jitdump", "lttng")
    # With autogroups, the scheduler treats a session as it does a service's cgroup.
    timed = measure_shape(site, options, CROWD, ["jitdump", "lttng"], many_rounds,
                          daemon_wrapper=["setsid"])
    yield compare(without_overhead(timed, timing), "mean", "jitdump", "lttng", ", daemons apart")
    yield first_load(site, options)
