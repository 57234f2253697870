# SPDX-License-Identifier: MIT
"""How fast, and how soon, records reach the file."""
import functools

from frame import Result, figures_of, fresh_daemon, interleave, ratios


def run(site, options):
    scale = 50 if options.quick else 1
    plain = functools.partial(figures_of, site, "delivery")

    def ours(mode, calls, *gap):
        with fresh_daemon(site, records=calls):
            return figures_of(site, "delivery", mode, calls, *gap)

    def warmed(case, *arguments):
        """In a virtual machine, memory that was just freed is several times faster to fill."""
        plain("plain", 600_000 // scale)
        return case(*arguments)

    figures = interleave({
        "jitdump": functools.partial(warmed, ours, "rate", 500_000 // scale),
        "plain writes": functools.partial(warmed, plain, "plain", 500_000 // scale),
    }, options.rounds if options.quick else 2 * options.rounds + 1)
    for key, limit in ("to the disk", 0.5), ("to the page cache", None):
        yield Result(f"rate {key}: jitdump / plain writes",
                     ratios(figures["jitdump"], figures["plain writes"], key), at_least=limit)

    # The daemon polls for the first two, and has gone to sleep before each of the last.
    delays = {"p99, every 5 us": (200_000, 5), "p99, every 17 ms": (150, 17_000),
              "longest of 100, every 70 ms": (100, 70_000)}
    figures = interleave({name: functools.partial(ours, "delay", calls // scale, gap)
                          for name, (calls, gap) in delays.items()}, options.rounds)
    for name in delays:
        yield Result(f"ms from the call to the file: {name}",
                     [row["p99"] / 1e6 for row in figures[name]], at_most=50)
