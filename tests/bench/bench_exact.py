# SPDX-License-Identifier: MIT
"""What --exact-code costs a steady workload with 100 MiB of code."""
import functools
import os
import shutil

from frame import Result, figures_of, interleave, ratios, records_stored


def steady(site, options, threads, flags):
    daemon = site.start_daemon()
    mib, seconds = (2, 0.2) if options.quick else (100, 8)
    figures = figures_of(site, "steady", mib, threads, seconds,
                         wrapper=[site.program("jitdumpctl"), "run", *flags, "--"])
    if (records_stored(site) > mib * 1024) != bool(flags):
        raise RuntimeError(f"with {flags}, the daemon stored {records_stored(site)} records")
    daemon.stop()
    shutil.rmtree(site.state)
    return figures


def run(site, options):
    for label, threads in ("one thread", 1), ("every CPU busy", len(os.sched_getaffinity(0))):
        figures = interleave({name: functools.partial(steady, site, options, threads, flags)
                              for name, flags in (("plain", []), ("exact", ["--exact-code"]))},
                             options.rounds * (1 if options.quick else 2))
        yield Result(f"{label}: time for a call, with / without --exact-code",
                     ratios(figures["exact"], figures["plain"], "call_ns"), at_most=1.1)
