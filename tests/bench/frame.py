# SPDX-License-Identifier: MIT
"""What benchmarks share. Each is a bench_NAME.py whose run(site, options) yields Results."""
import contextlib
import dataclasses
import json
import math
import os
import shutil
import statistics
import subprocess
import tempfile
import time

from harness.site import BUILD

# With fewer, even their whole range says too little.
ROUNDS_FOR_VERDICT = 3
CONFIDENCE = 0.95


def digits(number):
    return f"{number:.0f}" if number >= 100 else f"{number:#.3g}"


def measure(command, **options):
    """Runs a command to its end, and returns its figures."""
    # A direct child's peak memory would include that of this interpreter.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        result = subprocess.run(["time", "-f", "%M", "-o", usage.name, *map(str, command)],
                                stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                                **{"stdout": subprocess.PIPE, **options})
        seconds = time.perf_counter() - start
        if result.returncode != 0:
            raise RuntimeError(f"{command} failed: {result.stderr}")
        return {"seconds": seconds, "memory_mib": int(usage.read()) / 1024}


def figures_of(site, program, *arguments, wrapper=()):
    """Runs one of tests/bench/programs, and removes the dumps that it has written itself."""
    figures = json.loads(site.run(*wrapper, BUILD / "bench" / program, *arguments).stdout)
    for dump in site.root.glob("jit-*.dump"):
        dump.unlink()
    return figures


def records_stored(site):
    """So far, by a daemon that must lose none."""
    status = site.json("status")
    if status["records_lost"]:
        raise RuntimeError(f"the daemon lost records: {status['losses']}")
    return status["records_stored"]


def require_tracker(status):
    """That it runs, and has seen everything."""
    tracker = status["tracker"]
    if not tracker["active"]:
        raise RuntimeError(f"the tracker is not active: {tracker['reason']}")
    if tracker["events_dropped"]:
        raise RuntimeError(f"the tracker dropped {tracker['events_dropped']} events")


@contextlib.contextmanager
def fresh_daemon(site, *flags, records, wrapper=()):
    """One that must store just so many records. Its captures are removed afterwards."""
    daemon = site.start_daemon(*flags, wrapper=wrapper)
    yield daemon
    if (stored := records_stored(site)) != records:
        raise RuntimeError(f"the daemon stored {stored} records of {records}")
    daemon.stop()
    shutil.rmtree(site.state)


def disk_mib(*paths):
    """The blocks in use, with a file of several names counted once."""
    total = subprocess.check_output(["du", "-sck", *paths], text=True).splitlines()[-1]
    return int(total.split()[0]) / 1024


def interleave(cases, rounds):
    """Calls each case once a round, starting one further each time. Prints the median figures.

    The machine drifts, so give it only cases that are compared with each other.
    """
    names, figures = list(cases), {name: [] for name in cases}
    for i in range(rounds):
        for name in names[i % len(names):] + names[:i % len(names)]:
            os.sync()
            figures[name].append(cases[name]())
    for name, rows in figures.items():
        words = (f"{key} {digits(statistics.median(row[key] for row in rows)):<8}"
                 for key in rows[0])
        print(f"  {name:36}", *words)
    return figures


def ratios(above, below, key):
    """One for each round."""
    return [a[key] / b[key] for a, b in zip(above, below)]


def median_interval(values):
    """The sign test's confidence interval for the median; of up to eight values, their range."""
    def chance_outside(trimmed):
        return 2 * sum(math.comb(len(values), i) for i in range(trimmed + 1)) / 2 ** len(values)

    ordered, trimmed = sorted(values), 0
    while chance_outside(trimmed + 1) <= 1 - CONFIDENCE:
        trimmed += 1
    return ordered[trimmed], ordered[-1 - trimmed]


@dataclasses.dataclass
class Result:
    name: str
    ratios: list
    at_least: float = None
    at_most: float = None

    @property
    def verdict(self):
        if not self.at_least and not self.at_most:
            return ""
        met = {ratio >= self.at_least if self.at_least else ratio <= self.at_most
               for ratio in median_interval(self.ratios)}
        if len(met) > 1 or len(self.ratios) < ROUNDS_FOR_VERDICT:
            return "inconclusive"
        return "met" if met.pop() else "missed"

    def __str__(self):
        target = (f">= {self.at_least}" if self.at_least else
                  f"<= {self.at_most}" if self.at_most else "")
        spread = f"({' to '.join(map(digits, median_interval(self.ratios)))})"
        return (f"  {self.name:60} {digits(statistics.median(self.ratios)):>7} {spread:20} "
                f"{target:8} {self.verdict}").rstrip()
