# SPDX-License-Identifier: MIT
"""The daemon's memory, time and wake-ups as its load grows, and the library's size."""
import functools
import pathlib
import re
import time

from frame import Result, fresh_daemon, interleave, ratios, require_tracker
from harness.site import BUILD

IDLE_SECONDS = 5
SCATTERED = 7919  # a prime stride, for a heap that is no longer filled in order


def usage(pid):
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    tasks = list(pathlib.Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return {
        "kib": int(re.search(r"RssAnon:\s*(\d+)", status)[1]),
        # The kernel adds the threads that have ended to the process's clock.
        "cpu_ms": time.clock_gettime((~pid << 3) | 2) * 1000,
        "wakeups": sum(int(task.read_text().split()[2]) for task in tasks),
    }


def require_regions(site, count):
    require_tracker(site.json("status"))
    (capture,) = site.json("list")
    if (listed := len(site.json("info", capture["id"])["regions"])) < count:
        raise RuntimeError(f"the capture lists {listed} regions of {count}")


def growth(site, n_clients, slots, loads, n_regions, stride=1, idle=False):
    """What the daemon has taken once it holds this population."""
    with fresh_daemon(site, records=n_clients * loads) as daemon:
        site.json("status")
        before = usage(daemon.pid)
        clients = site.spawn(BUILD / "bench/population", n_clients, slots, loads, stride, n_regions)
        if clients.stdout.readline() != "ready\n":
            raise RuntimeError("the clients did not get ready")
        site.json("status")
        after = usage(daemon.pid)
        figures = {key: after[key] - before[key] for key in ("kib", "cpu_ms")}

        if n_regions:
            require_regions(site, n_regions)
        if idle:
            time.sleep(1)
            before = usage(daemon.pid)
            time.sleep(IDLE_SECONDS)
            after = usage(daemon.pid)
            figures |= {f"idle_{key}_per_s": (after[key] - before[key]) / IDLE_SECONDS
                        for key in ("wakeups", "cpu_ms")}
        clients.communicate()
        if clients.returncode != 0:
            raise RuntimeError("a client did not stay to the end")
    return figures


def run(site, options):
    clients, functions, regions = (50, 20_000, 500) if options.quick else (1000, 1_000_000, 20_000)

    def case(*population, **idle):
        return functools.partial(growth, site, *population, **idle)

    figures = interleave({
        "clients": case(clients, 1, 1, 0, idle=True),
        "clients, a tenth": case(clients // 10, 1, 1, 0),
        "functions": case(1, functions, functions, 0),
        "functions, a tenth": case(1, functions // 10, functions // 10, 0),
        "scattered functions": case(1, functions, functions, 0, SCATTERED),
        "scattered functions, a tenth": case(1, functions // 10, functions // 10, 0, SCATTERED),
        "regions": case(1, 1, 1, regions),
        "regions, a tenth": case(1, 1, 1, regions // 10),
        "reuse": case(1, 1000, functions, 0),
        "reuse, a tenth": case(1, 1000, functions // 10, 0),
    }, options.rounds)

    def each(name, key, divisor=1):
        return [row[key] / divisor for row in figures[name]]

    yield Result(f"{clients} idle clients: wake-ups a second",
                 each("clients", "idle_wakeups_per_s"), at_most=1.2)
    yield Result(f"{clients} idle clients: KiB each", each("clients", "kib", clients), at_most=16)
    yield Result("bytes for each live function",
                 each("scattered functions", "kib", functions / 1024), at_most=128)
    yield Result("bytes for each further reuse of 1,000 slots",
                 [(often - seldom) * 1024 / (0.9 * functions) for often, seldom
                  in zip(each("reuse", "kib"), each("reuse, a tenth", "kib"))], at_most=1)
    for name in "clients", "functions", "scattered functions", "regions":
        for key, word in ("cpu_ms", "time"), ("kib", "memory"):
            yield Result(f"{word}: ten times the {name}",
                         ratios(figures[name], figures[f"{name}, a tenth"], key), at_most=12)

    sections = site.run("size", "-A", BUILD / "lib/libjitdump.so.1").stdout
    code = sum(map(int, re.findall(r"^\.(?:text|plt\S*|init|fini) +(\d+)", sections, re.MULTILINE)))
    yield Result("libjitdump: KiB of code", [code / 1024] * options.rounds, at_most=24)
