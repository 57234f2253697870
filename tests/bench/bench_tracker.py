# SPDX-License-Identifier: MIT
"""What the BPF program costs a process that it does not watch."""
from frame import Result, figures_of, fresh_daemon, interleave, medians, ratios

LIMITS = {"getppid": 1.02, "page fault": 1.02, "mmap + munmap": 1.1, "fork + exec": 1.1}


def run(site, options):
    def bystander(track):
        with fresh_daemon(site, "--track", track):
            if site.json("status")["tracker"]["active"] != (track != "off"):
                raise RuntimeError("the tracker needs CAP_BPF and CAP_PERFMON")
            return figures_of(site, "bystander", wrapper=["taskset", "--cpu-list", "0"])

    n_pairs = 1 if options.quick else 11
    figures = interleave({"off": lambda: bystander("off"), "on": lambda: bystander("clients")},
                         options.rounds * n_pairs)
    for work, limit in LIMITS.items():
        pairs = ratios(figures["on"], figures["off"], work)
        yield Result(f"{work}: with / without the tracker",
                     medians(pairs, n_pairs), at_most=limit)
