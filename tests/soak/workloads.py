# SPDX-License-Identifier: MIT
"""The programs that compile and unload, and the log of what each was running when.

Each prints its pid, and answers every command with the CLOCK_MONOTONIC times of its begin and end:

    load SLOT N      compile soak_N in place of the slot's function, and 16 KiB of ballast
    run SLOT COUNT   call the slot's function, which loops so often and calls nothing
"""
import dataclasses
import pathlib
import random
import threading
import time

from harness.runtimes import csharp
from harness.site import TIMEOUT

PROGRAMS = pathlib.Path(__file__).parent / "programs"
SLOTS = 16
BALLAST = 16384
STEP_SECONDS = 0.06
ITERATIONS = 2_000_000
# So that some functions live for a step or two, and others through many rolls and faults.
WEIGHTS = [0.6 ** slot for slot in range(SLOTS)]


@dataclasses.dataclass
class Span:
    """A time in which no function of the workload but this one can have run."""
    begin: int
    end: int
    number: int
    loaded: int  # when its compilation began
    needs_name: bool  # this function runs throughout, and its runtime has announced it


class Workload:
    def __init__(self, site, name, *command, lateness=0):
        """For `lateness` nanoseconds, the runtime may run a function that it has not announced."""
        self.name, self.lateness = name, lateness
        self.process = site.spawn("nice", "-n", 5, site.program("jitdumpctl"), "run", "--",
                                  *command)
        self.pid = int(self.process.stdout.readline())
        self.lock = threading.Lock()
        self.spans, self.slots, self.loads = [], {}, 0
        self.stopping = threading.Event()
        self.thread = None
        for slot in range(SLOTS):
            self.load(slot)

    def ask(self, command, slot, value):
        print(command, slot, value, file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"{self.name} has ended with status {self.process.wait()}")
        return map(int, answer.split())

    def load(self, slot, command="load"):
        with self.lock:
            self.loads += 1
            begin, end = self.ask(command, slot, self.loads)
            self.slots[slot] = self.loads, begin
            self.spans.append(Span(begin, end, *self.slots[slot], needs_name=False))

    def run(self, slot):
        with self.lock:
            begin, end = self.ask("run", slot, ITERATIONS)
            number, loaded = self.slots[slot]
            self.spans.append(Span(begin, end, number, loaded, begin >= loaded + self.lateness))

    def churn(self, choices):
        due = time.monotonic()
        while not self.stopping.wait(due - time.monotonic()):
            due = time.monotonic() + STEP_SECONDS
            (slot,) = choices.choices(range(SLOTS), WEIGHTS)
            self.load(slot)
            self.run(slot if choices.random() < 0.3 else choices.randrange(SLOTS))

    def start(self, seed):
        self.thread = threading.Thread(target=self.churn, daemon=True,
                                       args=[random.Random(f"{seed} {self.name}")])
        self.thread.start()

    def stop(self):
        self.stopping.set()
        if self.thread:
            self.thread.join(TIMEOUT)
        self.process.communicate(timeout=TIMEOUT)
        if self.process.returncode != 0:
            raise RuntimeError(f"{self.name} has ended with status {self.process.returncode}")

    def take_spans(self):
        """Those since the last call, with any that is under way."""
        if not self.lock.acquire(timeout=TIMEOUT) or self.thread and not self.thread.is_alive():
            raise RuntimeError(f"{self.name} has stopped answering")
        spans, self.spans = self.spans, []
        self.lock.release()
        return spans


def library(site):
    return Workload(site, "library", site.program("soak-client"))


def jvm(site):
    site.run("javac", "-J-XX:TieredStopAtLevel=1", "-d", site.work, PROGRAMS / "Soak.java")
    # A heap that is all in memory from the start cannot pass for a leak. A small code cache is
    # swept often. HotSpot announces code late, which is allowed for only where it is known to
    # compile, so it must not flush a cold method and compile it again.
    return Workload(site, "JVM", "java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
                    "-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch", "-XX:ReservedCodeCacheSize=4m",
                    "-XX:-UseCodeCacheFlushing", "-XX:-UsePerfData", "-XX:CompileCommand=quiet",
                    "-XX:CompileCommand=dontinline,soak_*::*", "-cp", site.work, "Soak",
                    lateness=10 ** 9)


def dotnet(site):
    # .NET does not report its call-counting stubs, and a sample in one would pass for a lost name.
    return Workload(site, ".NET", "env", "DOTNET_TieredCompilation=0", *csharp("Soak", PROGRAMS))


def node(site):
    return Workload(site, "Node", "node", "--allow-natives-syntax", "--expose-gc",
                    "--no-compilation-cache", "--max-semi-space-size=1", PROGRAMS / "soak.js")
