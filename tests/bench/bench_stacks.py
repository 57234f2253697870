# SPDX-License-Identifier: MIT
"""What `record -g` at 99 Hz costs a steady JVM that was started with no flag."""
import pathlib
import subprocess
import time

from frame import Result, interleave, ratios

PROGRAM = pathlib.Path(__file__).parent / "programs/Steady.java"


def throughput(jvm, seconds):
    def done():
        print(file=jvm.stdin, flush=True)
        return int(jvm.stdout.readline())

    start, before = time.perf_counter(), done()
    time.sleep(seconds)
    return {"work_per_s": (done() - before) / (time.perf_counter() - start)}


def recorded(site, jvm, seconds):
    record = site.start_ctl("record", "-g", "-F", 99, "-p", jvm.pid, "--duration", seconds,
                            stderr=subprocess.PIPE)
    next(line for line in record.stderr if "recording for" in line)
    start = time.perf_counter()
    figures = throughput(jvm, seconds)
    summary = record.communicate()[1]
    if record.returncode != 0 or "call stacks are whole" not in summary:
        raise RuntimeError(f"record failed: {summary}")
    return {**figures, "finishing": (time.perf_counter() - start - seconds) / seconds}


def run(site, options):
    seconds = 0.3 if options.quick else 10
    site.install_adapters()
    site.start_daemon()
    jvm = site.spawn("java", PROGRAM)
    throughput(jvm, seconds)

    figures = interleave({"alone": lambda: throughput(jvm, seconds),
                          "recorded": lambda: recorded(site, jvm, seconds)},
                         options.rounds * (1 if options.quick else 3))
    yield Result("work done, recorded / alone",
                 ratios(figures["recorded"], figures["alone"], "work_per_s"), at_least=0.97)
    yield Result("time to finish / time recorded",
                 [row["finishing"] for row in figures["recorded"]], at_most=0.2)
