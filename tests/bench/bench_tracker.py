# SPDX-License-Identifier: MIT
"""What the BPF program costs a process that it does not watch."""
import functools
import json
import os
import time

from frame import Result, figures_of, fresh_daemon, interleave, ratios, require_tracker

LIMITS = {"getppid": 1.02, "page fault": 1.02, "mmap + munmap": 1.1, "fork + exec": 1.1}
HOOK = "on_mmap_unlock"
UNLOAD_SECONDS = 5


def trackers_loaded(site):
    """On the whole machine."""
    listing = site.run("bpftool", "--json", "prog", "show",
                       env={"PATH": f"{site.env['PATH']}:/usr/sbin"}).stdout
    return sum(program.get("name") == HOOK for program in json.loads(listing))


def require_trackers(site, count):
    """Any other would run in both cases. The kernel takes a moment to unload the last daemon's."""
    deadline = time.monotonic() + UNLOAD_SECONDS
    while (loaded := trackers_loaded(site)) != count:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{loaded} BPF programs are called {HOOK}, not {count}: "
                               "stop every other jitdumpd on this machine")
        time.sleep(0.05)


def pinned(cpus):
    return ["taskset", "--cpu-list", ",".join(map(str, cpus))]


def bystander(site, options, tracked):
    *others, own = sorted(os.sched_getaffinity(0))
    with fresh_daemon(site, "--track", "clients" if tracked else "off", records=0,
                      wrapper=pinned(others or [own])):
        if tracked:
            require_tracker(site.json("status"))
        if not options.quick:
            require_trackers(site, int(tracked))
        return figures_of(site, "bystander", 60, wrapper=pinned([own]))


def run(site, options):
    figures = interleave({name: functools.partial(bystander, site, options, tracked=name == "on")
                          for name in ("off", "on")}, options.rounds * (1 if options.quick else 11))
    for work, limit in LIMITS.items():
        yield Result(f"{work}: with / without the tracker",
                     ratios(figures["on"], figures["off"], work), at_most=limit)
