# SPDX-License-Identifier: MIT
"""Checks recordings of four busy runtimes while their daemon suffers.

See docs/internals/development.md.
"""
import argparse
import contextlib
import itertools
import pathlib
import random
import shutil
import sys
import time

sys.path.append(str(pathlib.Path(__file__).parents[1] / "integration"))

import control  # noqa: E402
import faults  # noqa: E402
import usage  # noqa: E402
import workloads  # noqa: E402
from faults import CAPTURE_CAP, MIB, USER_CAP  # noqa: E402
from harness.site import BUILD, temporary_site  # noqa: E402
from names import Tally  # noqa: E402
from recording import Recording  # noqa: E402

EVIDENCE = BUILD / "soak-failure"
COMPLAINTS_SHOWN = 30
SAMPLES_MIN = 500
NAMED_MIN = 0.5

# The faults of each quarter, which has each at least once; None is a calm recording. One daemon
# lives through the middle two, since a restart would hide its leaks.
QUARTERS = [
    ["killed", "stopped", "starved"],
    ["stalled", "starved", None],
    ["stalled", "starved", None],
    ["killed", "killed", "stalled", None],
]


class Soak:
    def __init__(self, site, victim, options):
        self.site, self.victim, self.seconds = site, victim, options.seconds
        self.random = random.Random(options.seed)
        self.workloads = [start(site) for start in (workloads.jvm, workloads.dotnet,
                                                    workloads.node, workloads.library)]
        self.tally = Tally(site, self.workloads)
        self.usage = {workload.name: usage.Usage(1, 3) for workload in self.workloads}
        self.usage["daemon"] = usage.Usage(1, 2)
        self.recordings = self.complaints = self.most_disk = self.largest_capture = 0
        for workload in self.workloads:
            workload.start(options.seed)

    def complain(self, complaint):
        self.complaints += 1
        if self.complaints <= COMPLAINTS_SHOWN:
            print(f"FAILED: {complaint}", flush=True)

    def keep_evidence(self, recording):
        for path in recording.directory, self.site.state:
            # The daemon goes on, so files may vanish.
            with contextlib.suppress(shutil.Error):
                shutil.copytree(path, EVIDENCE / path.name)
        (EVIDENCE / "messages").write_text(
            f"{self.victim.daemon.log}{recording.messages}faults: {self.victim.windows[-5:]}\n")
        print(f"The first recording that failed is kept in {EVIDENCE}.")

    def record(self, fault):
        verb = self.random.choice(["record", "inject"])
        # Mostly short, but a long run has some that outlast every buffer.
        length = min(0.4 * self.random.paretovariate(1), self.seconds / 20, 20)
        before, after = self.random.uniform(0.2, 1.5), self.random.uniform(0, 2)
        named_meanwhile = self.random.random() < 0.25

        recording = Recording(self.site, verb, [workload.pid for workload in self.workloads])
        time.sleep(before)
        with self.victim.suffering(fault) if fault else contextlib.nullcontext():
            time.sleep(length)
            if named_meanwhile:
                recording.finish()
        time.sleep(after)
        if not named_meanwhile:
            recording.finish()

        self.recordings += 1
        complaints = self.tally.add(recording, self.victim.windows)
        if complaints and not EVIDENCE.exists():
            self.keep_evidence(recording)
        for complaint in complaints:
            self.complain(f"recording {self.recordings} ({verb}, {fault or 'calm'}"
                          f"{', named meanwhile' * named_meanwhile}): {complaint}")
        return verb

    def measure(self, quarter, capped):
        for workload in self.workloads:
            self.usage[workload.name].read(quarter, workload.pid)
        self.usage["daemon"].read(quarter, self.victim.daemon.pid)
        self.most_disk = max(self.most_disk, usage.of_disk(self.site.state))
        if capped:
            self.largest_capture = max([self.largest_capture, *map(
                usage.of_capture, self.site.state.glob("user-*/*"))])

    def run_quarter(self, quarter, end):
        """On a busy machine it lasts until each workload has reported half the cap."""
        goals = {workload: workload.loads + CAPTURE_CAP / 2 / workloads.BALLAST
                 for workload in self.workloads}
        deck = list(QUARTERS[quarter])
        for i in itertools.count():
            if i >= len(deck) and time.monotonic() >= end and all(
                    workload.loads >= goal for workload, goal in goals.items()):
                return
            if i % len(deck) == 0:
                self.random.shuffle(deck)
            fault = deck[i % len(deck)]
            verb = self.record(fault)
            # A capture may exceed its own cap for the sake of a `record`.
            self.measure(quarter, capped=verb == "inject" and not fault)
            self.site.processes = [each for each in self.site.processes if each.poll() is None]

    def run(self):
        began = time.monotonic()
        for quarter in range(len(QUARTERS)):
            self.run_quarter(quarter, began + self.seconds * (quarter + 1) / len(QUARTERS))
        self.elapsed = time.monotonic() - began
        for workload in self.workloads:
            workload.stop()

    def conclude(self):
        for workload, verdicts in self.tally.verdicts.items():
            if verdicts["right"] < max(SAMPLES_MIN, NAMED_MIN * verdicts.total()):
                self.complain(f"{workload.name}: too few samples have their name")
            if not self.tally.rolls[workload]:
                self.complain(f"{workload.name}: its capture never rolled")
            if not self.tally.reuses[workload]:
                self.complain(f"{workload.name}: no address was seen to be used again")
        for name, readings in self.usage.items():
            for what in readings.growing():
                self.complain(f"{name}: growth in {what}")
        if self.most_disk > USER_CAP or self.largest_capture > CAPTURE_CAP:
            self.complain("a cap on disk use was exceeded")

    def print_figures(self):
        def row(title, cells):
            print(f"{title:26}", *(f"{cell:>13}" for cell in cells))

        print(f"{self.elapsed:.0f} s and {self.recordings} recordings. The daemon was",
              ", ".join(f"{fault} {n} times" for fault, n in sorted(self.victim.counts.items())))
        row("", self.usage)
        row("Functions", (workload.loads for workload in self.workloads))
        row("Rolls seen", (self.tally.rolls[workload] for workload in self.workloads))
        row("Reuses of an address seen", (self.tally.reuses[each] for each in self.workloads))
        for verdict in "right", "wrong", "in a gap", "rolled away", "unexplained", "other code":
            row(f"Samples: {verdict}", (counts[verdict] for counts in self.tally.verdicts.values()))
        row("Memory, MiB", (" to ".join(f"{size / MIB:.1f}" for size in each.medians("memory"))
                            for each in self.usage.values()))
        row("Descriptors", (" to ".join(map(str, each.medians("descriptors")))
                            for each in self.usage.values()))
        print(f"Disk: at most {self.most_disk / MIB:.1f} of {USER_CAP // MIB} MiB, and "
              f"{self.largest_capture / MIB:.1f} of {CAPTURE_CAP // MIB} for one capture")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="the least that it runs")
    parser.add_argument("--seed", type=int, default=1, help="of the faults and the workloads")
    options = parser.parse_args()

    faults.enter_mount_namespace()
    shutil.rmtree(EVIDENCE, ignore_errors=True)
    with temporary_site() as site, faults.small_disk(site.state):
        site.install_adapters()
        victim = faults.Victim(site)
        control.run(site)
        print(f"The control's mistakes were noticed. Soaking with seed {options.seed}.", flush=True)

        soak = Soak(site, victim, options)
        soak.run()
    soak.print_figures()
    soak.conclude()
    print(f"The soak failed with {soak.complaints} complaints." if soak.complaints
          else "The soak passed.")
    return int(soak.complaints > 0)


if __name__ == "__main__":
    sys.exit(main())
