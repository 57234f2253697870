# SPDX-License-Identifier: MIT
"""What a pre-fork server pays for each child."""
from frame import (Result, disk_mib, figures_of, fresh_daemon, interleave, ratios,
                   require_tracker)


def run(site, options):
    functions, children = (1000, 20) if options.quick else (100_000, 200)

    def alone():
        return figures_of(site, "prefork", "nothing", functions, children)

    def captured(track):
        with fresh_daemon(site, "--track", track, records=functions + children):
            figures = figures_of(site, "prefork", "jitdump", functions, children)
            if track != "off":
                require_tracker(site.json("status"))
            paths = [capture["path"] for capture in site.json("list") if capture["loads"] == 1]
            return {**figures, "child_kib": disk_mib(*paths) * 1024 / children}

    figures = interleave({"without us": alone,
                          "captured": lambda: captured("clients"),
                          "captured, without BPF": lambda: captured("off")},
                         options.rounds * (1 if options.quick else 5))
    for name in "captured", "captured, without BPF":
        yield Result(f"fork with {functions:,} functions: {name} / without us",
                     ratios(figures[name], figures["without us"], "median"), at_most=1.1)
