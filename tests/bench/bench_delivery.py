# SPDX-License-Identifier: MIT
"""How fast, and how soon, records reach the file."""
import functools

from frame import Result, figures_of, fresh_daemon, interleave, ratios


def run(site, options):
    scale = 50 if options.quick else 1

    def ours(*arguments):
        with fresh_daemon(site):
            return figures_of(site, "delivery", *arguments)

    delays = {"every 5 us": (200_000, 5), "every 20 ms": (150, 20_000), "every 70 ms": (100, 70_000)}
    figures = interleave({
        "jitdump": functools.partial(ours, "rate", 1_000_000 // scale),
        "plain writes": functools.partial(figures_of, site, "delivery", "plain", 1_000_000 // scale),
        **{name: functools.partial(ours, "delay", calls // scale, gap)
           for name, (calls, gap) in delays.items()},
    }, options.rounds)

    yield Result("rate: jitdump / plain writes",
                 ratios(figures["jitdump"], figures["plain writes"], "mb_per_s"), at_least=0.5)
    for name in delays:
        yield Result(f"p99 from the call to the file, {name}: ms",
                     [row["p99"] / 1e6 for row in figures[name]], at_most=50)
