# SPDX-License-Identifier: MIT
"""Call stacks as stock perf shows them, judged against chains that are known by construction."""
import collections
import dataclasses
import functools
import platform
import re
from typing import NamedTuple, Optional

import pytest

from .stock import ROOM_FOR_STACKS, require_perf

MARKER = "[truncated: "
MAX_STACK = 5000
FRAME = re.compile(r"\t *([0-9a-f]+) (.*?)(?:\+0x([0-9a-f]+))?(?: \((/.*|\[.*\]|inlined)\))?")
PLACE = re.compile(r"  (.*?)(?::(\d+))?( \(inlined\))?")

needs_unwinder = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


class Frame(NamedTuple):
    name: str
    address: int  # in the file or in memory, by perf's version
    offset: int  # in the function
    object: Optional[str] = None
    inlined: bool = False
    file: Optional[str] = None
    line: Optional[int] = None


class Stack(NamedTuple):
    tid: int
    frames: list  # of user space, from the outermost on, without the marker
    marker: Optional[str]

    @property
    def names(self):
        return [frame.name for frame in self.frames]

    def __str__(self):
        return "; ".join(filter(None, [self.marker, *self.names]))


def record(site, *words, frequency=499, **options):
    """Runs `record -g` with these words, such as "--" and a command. Returns its result."""
    require_perf()
    return site.ctl("record", "-g", "-e", "cpu-clock", "-F", frequency, *ROOM_FOR_STACKS.split(),
                    *words, **options)


def parse_stack(text):
    tid, *rows = text.strip("\n").split("\n")
    frames = []
    for row in rows:
        if match := FRAME.fullmatch(row):
            inlined = match[4] == "inlined"
            frames.append(Frame(match[2], int(match[1], 16), int(match[3] or "0", 16),
                                None if inlined else match[4], inlined))
        else:
            file, line, inlined = PLACE.fullmatch(row).groups()
            frames[-1] = frames[-1]._replace(inlined=frames[-1].inlined or bool(inlined),
                                             file=line and file, line=line and int(line))
    frames = [frame for frame in reversed(frames) if not frame.address >> 63]
    marker = frames.pop(0).name if frames and frames[0].name.startswith(MARKER) else None
    return Stack(int(tid), frames, marker)


def read_stacks(site, path="perf.data", inline=False, lines=False):
    """In time order. Inlined frames and lines are slow, as perf asks addr2line for them."""
    script = site.run("perf", "script", "-f", "-i", path, "--max-stack", MAX_STACK,
                      "-F", "tid,ip,sym,symoff,dso" + ",srcline" * lines,
                      "--inline" if inline else "--no-inline").stdout
    return [parse_stack(text) for text in script.split("\n\n") if text.strip()]


def assert_truncated_in(site, command, prefix):
    """For JIT code whose callers are not on the machine's stack, so that none may look whole."""
    record(site, "--", *command, frequency=999)
    compiled = [stack for stack in read_stacks(site)
                if any(name.startswith(prefix) for name in stack.names)]
    assert len(compiled) > 20
    assert all(stack.marker and stack.names[0].startswith(prefix) for stack in compiled)


@dataclasses.dataclass
class Verdict:
    right: list = dataclasses.field(default_factory=list)
    truncated: list = dataclasses.field(default_factory=list)  # and marked as that
    wrong: list = dataclasses.field(default_factory=list)  # in silence

    @property
    def total(self):
        return len(self.right) + len(self.truncated) + len(self.wrong)

    @property
    def share(self):
        return len(self.right) / self.total

    def __str__(self):
        rows = [f"{len(self.right)} right, {len(self.truncated)} truncated, "
                f"{len(self.wrong)} wrong"]
        for kind, stacks in ("wrong", self.wrong), ("truncated", self.truncated):
            rows += (f"{count} {kind}: {text}"
                     for text, count in collections.Counter(map(str, stacks)).most_common(5))
        return "\n".join(rows)

    def assert_right(self, share, at_least=100):
        print(self)
        assert self.total >= at_least and not self.wrong and self.share >= share, str(self)


def judge(stacks, *chains, between=()):
    """Judges the working thread, from its first sample beneath a chain's root to its last.

    A chain is a list of patterns for whole names, from the outermost on. Frames that match none
    are passed over. The others must be the start of a chain, or any part of one after a marker.
    The chains in `between` are right too, but also run before and after the work.
    """
    roots = {chain[0] for chain in chains}
    chains = [*chains, *between]
    patterns = {pattern for chain in chains for pattern in chain}

    @functools.cache
    def matches(name):
        return {pattern for pattern in patterns if re.fullmatch(pattern, name)}

    def own(stack):
        return list(filter(None, map(matches, stack.names)))

    def fits(frames, chain):
        return len(frames) <= len(chain) and all(map(set.__contains__, frames, chain))

    def is_working(stack):
        return any(frame & roots for frame in own(stack))

    threads = collections.Counter(stack.tid for stack in stacks if is_working(stack))
    assert threads, collections.Counter(map(str, stacks)).most_common(5)
    ((working, _),) = threads.most_common(1)
    stacks = [stack for stack in stacks if stack.tid == working]
    inside = [index for index, stack in enumerate(stacks) if is_working(stack)]

    verdict = Verdict()
    for stack in stacks[inside[0]:inside[-1] + 1]:
        frames = own(stack)
        if stack.marker and any(fits(frames, chain[start:])
                                for chain in chains for start in range(len(chain))):
            verdict.truncated.append(stack)
        elif frames and any(fits(frames, chain) for chain in chains):
            verdict.right.append(stack)
        else:
            verdict.wrong.append(stack)
    return verdict
