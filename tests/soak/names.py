# SPDX-License-Identifier: MIT
"""Holds a recording's names against what its workloads were running."""
import bisect
import collections
import itertools
import re

OURS = re.compile(r"soak_(\d+)")
# Where a runtime may take a function that it has not compiled, or has given up the code of.
INTERPRETER = re.compile(r"Interpreter$|Builtin:|BytecodeHandler:")
# The way into a run and out of it takes microseconds, and samples are 250 apart.
STRAYS_MAX = 2
# A fault can cost records that were waiting when it began, and those until all have noticed its
# end. Either takes up to a second on a quiet machine.
FAULT_REACH = 2 * 10 ** 9

FAILURES = "wrong", "unexplained"


def explain(sample, loaded, whole_since, faults):
    """Why a sample may lack a name, if its code was loaded at that time or later."""
    if sample.time < whole_since:
        return "rolled away"
    if any(begin - FAULT_REACH < sample.time and loaded < end + FAULT_REACH
           for begin, end in faults):
        return "in a gap"
    return "unexplained"


def judge_span(samples, span, *circumstances):
    """Yields a verdict and the sample, for each that tells something. `span` may be None."""
    strays, nameless, has_name = [], [], False
    for sample in samples:
        if sample.name and (ours := OURS.search(sample.name)):
            right = span and span.number == int(ours[1])
            has_name = has_name or right
            yield "right" if right else "wrong", sample
        elif span and span.needs_name and sample.name and INTERPRETER.match(sample.name):
            yield "other code", sample
        elif span and span.needs_name:
            (strays if sample.name else nameless).append(sample)

    for sample in strays:
        yield "other code" if len(strays) <= STRAYS_MAX else "wrong", sample

    # Beside a function that has its name, a stray is in the caller, which may be of any age.
    in_caller = has_name and len(nameless) <= STRAYS_MAX
    for sample in nameless:
        yield explain(sample, 0 if in_caller else span.loaded, *circumstances), sample


def judge(samples, spans, *circumstances):
    """Yields a verdict, the sample and its span."""
    begins = [span.begin for span in spans]

    def span_of(sample):
        i = bisect.bisect(begins, sample.time) - 1
        return spans[i] if i >= 0 and sample.time <= spans[i].end else None

    for span, group in itertools.groupby(samples, span_of):
        for verdict, sample in judge_span(group, span, *circumstances):
            yield verdict, sample, span


def whole_since(site, pid):
    """On CLOCK_MONOTONIC. It is 0 if no capture of the process has rolled."""
    return max((int(site.json("clock", "--capture", capture["id"], since)["time"]["monotonic"])
                for capture in site.captures(pid) if (since := capture["whole_since"])), default=0)


class Tally:
    """The verdicts so far, for each workload."""

    def __init__(self, site, workloads):
        self.site, self.workloads = site, workloads
        self.verdicts = {workload: collections.Counter() for workload in workloads}
        self.whole_since = dict.fromkeys(workloads, 0)
        self.occupants = {workload: {} for workload in workloads}  # of each 64 bytes of code
        self.rolls, self.reuses = collections.Counter(), collections.Counter()

    def add_workload(self, workload, samples, faults):
        """Returns the complaints, and how many samples jitdumpctl must have called unknown."""
        since = whole_since(self.site, workload.pid)
        self.rolls[workload] += since > self.whole_since[workload]
        self.whole_since[workload] = since

        counts, examples, occupants = collections.Counter(), {}, self.occupants[workload]
        for verdict, sample, span in judge(samples, workload.take_spans(), since, faults):
            counts[verdict] += 1
            examples.setdefault(verdict, (sample, span))
            if verdict == "right":
                place = sample.address // 64
                self.reuses[workload] += occupants.get(place, span.number) != span.number
                occupants[place] = span.number
        self.verdicts[workload] += counts

        complaints = [f"{workload.name}: {counts[verdict]} {verdict}, such as "
                      f"{str(sample.name):.60} at {sample.address:#x}, monotonic:{sample.time}, "
                      f"in {span}"
                      for verdict, (sample, span) in examples.items() if verdict in FAILURES]
        return complaints, counts["in a gap"] + counts["rolled away"]

    def add(self, recording, faults):
        """Returns the complaints."""
        samples, complaints, due = recording.samples(), [], {}
        for workload in self.workloads:
            found, due[workload.pid] = self.add_workload(workload, samples[workload.pid], faults)
            complaints += found

        for pids, unknown in recording.unknown.items():
            if (nameless := sum(due[pid] for pid in pids)) > unknown:
                names = ", ".join(each.name for each in self.workloads if each.pid in pids)
                complaints.append(f"{names}: a fault or a roll cost {nameless} samples their "
                                  f"names, but only {unknown} are counted as unknown")
        return complaints
