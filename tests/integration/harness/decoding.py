# SPDX-License-Identifier: MIT
"""Steps a program, has perf decode the trace of that, and compares the two."""
import bisect
import collections
import dataclasses
import functools
import pathlib
import platform
import re

import pytest

from . import intel_pt, stepping
from .perfdata import Recording
from .runtimes import NOT_A_FILE
from .site import PLAIN_BUILD, TIMEOUT
from .stock import output_of, require, require_perf

INSTRUCTION = re.compile(r" *(\d+)\.(\d{9}): +([0-9a-f]+) (.*?)(?: insn:((?: \w\w)*))? *")
ERROR = re.compile(r".* trace error .* code \d+: (.*)")
# These steps take 2 ms on an idle machine, in which the poller would have looked.
PACED = ("-p", 100)
POLLER_STOPPED = ("-s",)

Decoded = collections.namedtuple("Decoded", "address name code")


@dataclasses.dataclass
class Score:
    executed: int = 0
    in_jit_memory: int = 0
    right: int = 0
    # Of those that are right.
    other_bytes: int = 0
    invented: int = 0

    def __add__(self, other):
        return Score(*map(sum, zip(dataclasses.astuple(self), dataclasses.astuple(other))))

    def __str__(self):
        return (f"{self.right / self.executed:.2%} right and {self.invented / self.executed:.2%} "
                f"invented of {self.executed}; {self.other_bytes} with other bytes; "
                f"{self.in_jit_memory / self.executed:.0%} ran in JIT memory")

    @property
    def meets_target(self):
        return self.right >= 0.99 * self.executed and self.invented < 0.01 * self.executed

    @property
    def is_exact(self):
        return self.right == self.executed > 0 and self.invented == self.other_bytes == 0


def agreement(steps, decoded):
    """The pairs up to the first that differ."""
    for step, instruction in zip(steps, decoded):
        if step.address != instruction.address:
            break
        yield step, instruction


class Decoding:
    """What perf makes of a recording of the trace.

    perf gives each instruction the time of the last time packet. From one such packet to the next,
    what comes before perf's first wrong address or after its last is right, and the rest invented.
    """

    def __init__(self, site, trace, path):
        self.trace, self.path = trace, path
        self.errors = collections.Counter()
        self.stretches = collections.defaultdict(Score)
        self.pairs = []

        ran = collections.defaultdict(list)
        for step, time in zip(trace.log.executed, trace.times):
            ran[time].append(step)
        times, decoded = list(ran), collections.defaultdict(list)
        script = site.run("perf", "script", "-i", path, "--itrace=i1ie", "--ns", "-F",
                          "time,ip,sym,insn", errors="replace").stdout
        for line in script.splitlines():
            if match := INSTRUCTION.fullmatch(line):
                seconds, nanoseconds, address, name, code = match.groups("")
                time = times[bisect.bisect(times, int(seconds + nanoseconds), 1) - 1]
                decoded[time].append(Decoded(int(address, 16), name, bytes.fromhex(code)))
            else:
                assert (match := ERROR.fullmatch(line)), line
                self.errors[match[1]] += 1

        for time, steps in ran.items():
            self.compare(steps, decoded[time])
        self.total = sum(self.stretches.values(), Score())

    def compare(self, steps, decoded):
        pairs = list(agreement(steps, decoded))
        pairs += list(agreement(steps[len(pairs):][::-1], decoded[len(pairs):][::-1]))
        self.pairs += pairs

        score = self.stretches[steps[0].stretch]
        score.executed += len(steps)
        score.in_jit_memory += sum(step.in_jit_memory for step in steps)
        score.right += len(pairs)
        score.other_bytes += sum(step.instruction.code != seen.code for step, seen in pairs)
        score.invented += len(decoded) - len(pairs)

    def report(self):
        return "\n".join([
            f"{self.path.name}: {self.total}",
            *(f"  stretch {number}: {score}" for number, score in self.stretches.items()),
            *(f"  perf, {count} times: {error}" for error, count in self.errors.most_common()),
            *diagnosis(self.trace, self.path)])


@functools.cache
def content(path):
    """The kernel's own mappings, such as the vDSO, have None."""
    if NOT_A_FILE.match(path):
        return b""
    return pathlib.Path(path).read_bytes() if path.startswith("/") else None


@functools.cache
def symbols(path):
    """Of an injected file, in which addresses are offsets."""
    listing = output_of("nm", "-S", "--defined-only", path) if ".jit/" in path else ""
    return [(int(start, 16), int(size, 16), name)
            for start, size, name in re.findall(r"^(\w+) (\w+) \w (.*)", listing, re.MULTILINE)]


def bytes_for(step, mapping):
    data, at = content(mapping.path), mapping.offset + step.address - mapping.start
    return step.instruction.code if data is None else data[at:at + len(step.instruction.code)]


def place_of(step, mapping):
    at = mapping.offset + step.address - mapping.start
    return next((f"{name}+{at - start:#x}" for start, size, name in symbols(mapping.path)
                 if 0 <= at - start < size), f"{mapping.path}+{at:#x}")


def cause(step, seen, earlier, later):
    code = step.instruction.code
    if not seen:
        what = "no code"
    elif step.instruction.distance is not None and seen[0] == code[0]:
        what = "a branch with another target"
    else:
        what = "another instruction or operand"

    for mappings, when in (later, "only later"), (earlier, "only earlier"):
        if any(bytes_for(step, mapping) == code for mapping in mappings):
            return f"{what}; what ran is mapped {when}"
    return f"{what}; what ran is never mapped"


def diagnosis(trace, path, examples=5):
    """Lines that tell where the recording shows a decoder other bytes than ran, by cause."""
    content.cache_clear()
    addresses = sorted({step.address for step in trace.log.executed})
    covering = collections.defaultdict(list)
    for event in sorted(intel_pt.events_of(Recording.parse(path.read_bytes())),
                        key=lambda event: event.time):
        if mapping := intel_pt.mapping_of(event, trace.log.pid):
            first, end = (bisect.bisect_left(addresses, at) for at in (mapping.start, mapping.end))
            for address in addresses[first:end]:
                covering[address].append(mapping)

    @functools.cache
    def finding(address, instruction, n_mapped):
        earlier, later = covering[address][:n_mapped], covering[address][n_mapped:]
        seen = bytes_for(step, earlier[-1]) if earlier else b""
        if seen == instruction.code:
            return None
        shown = f", not {seen.hex()} of {place_of(step, earlier[-1])}" if seen else ""
        return (cause(step, seen, earlier, later), f"{address:#x} in stretch {step.stretch} ran "
                f"{instruction.code.hex()} ({instruction.text}){shown}")

    causes = collections.defaultdict(collections.Counter)
    for step, time in zip(trace.log.executed, trace.times):
        n_mapped = bisect.bisect(covering[step.address], time, key=lambda mapping: mapping.time)
        if found := finding(step.address, step.instruction, n_mapped):
            causes[found[0]][found[1]] += 1

    for name, places in sorted(causes.items()):
        yield f"  {places.total()} steps at {len(places)} places see {name}"
        yield from (f"    {count} times: {place}" for place, count in places.most_common(examples))


class SteppedRun:
    """A command under `jitdumpctl run` and the stepper, with the side band that perf recorded."""

    def __init__(self, site, command, run_flags=(), stepper_flags=(), timeout=TIMEOUT):
        if platform.machine() != "x86_64":
            pytest.skip("Intel PT traces x86-64")
        require("objdump")
        require_perf()
        self.site = site
        site.install_adapters()
        log, side_band = site.work / "steps", site.work / "side-band.data"

        # perf would take a stop of its own child for the end, so `timeout` stands between.
        process = site.spawn("perf", "record", "-q", "-o", side_band, *intel_pt.SIDE_BAND_OPTIONS,
                             "--", "timeout", timeout, site.program("jitdumpctl"), "run", "--clock",
                             "tsc", *run_flags, "--", PLAIN_BUILD / "tests/stepper", *stepper_flags,
                             log, *command)
        self.stdout, _ = process.communicate(timeout=timeout + TIMEOUT)
        assert process.returncode == 0
        self.log = stepping.Log(log)
        self.side_band = Recording.parse(side_band.read_bytes())

    def trace(self, **options):
        return intel_pt.Trace(self.log, self.side_band, **options)

    def decode_raw(self, trace):
        return Decoding(self.site, trace, trace.write(self.site.work / "raw.data"))

    def decode_injected(self, trace):
        injected = self.site.work / "injected.data"
        self.site.ctl("inject", "-i", trace.write(self.site.work / "raw.data"), "-o", injected)
        return Decoding(self.site, trace, injected)

    def decode_ideal(self, trace):
        """With no capture: each instruction in JIT memory is mapped as it ran, just before."""
        path, image, holders, pid = self.site.work / "ideal.bin", bytearray(), {}, self.log.pid
        events = [event for event in trace.side_band if not (
            (mapping := intel_pt.mapping_of(event, pid)) and NOT_A_FILE.match(mapping.path))]

        # A decoder reads up to a branch before it learns the time of that.
        for step, time in zip(self.log.executed, trace.times[:1] + trace.times):
            holder, span = (step.address, step.instruction.code), range(step.address, step.end)
            if step.in_jit_memory and any(holders.get(at) != holder for at in span):
                holders.update(dict.fromkeys(span, holder))
                events.append(intel_pt.event_of(
                    intel_pt.Mapping(time - 1, step.address, step.end, len(image), str(path)), pid))
                image += step.instruction.code
        path.write_bytes(image)
        return Decoding(self.site, trace, trace.write(self.site.work / "ideal.data", events))
