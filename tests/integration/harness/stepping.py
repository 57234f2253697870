# SPDX-License-Identifier: MIT
"""What tests/programs/stepper.c saw executed, and how a dump of that time compares."""
import bisect
import collections
import dataclasses
import enum
import functools
import re

from .stock import output_of

SLOT = 32
# One long nop, which brings the disassembler back into step for the next slot.
PADDING = b"\x66" * (SLOT - 1) + b"\x90"
PREFIXES = re.compile(r"^((bnd|notrack|rep\w*|data16|addr32|[c-gs]s|rex\S*) +)*")

Flow = enum.Enum("Flow", "NEXT CONDITIONAL JUMP CALL INDIRECT_JUMP INDIRECT_CALL RETURN KERNEL")
# `distance` is that of a direct branch's target from the instruction's start.
Instruction = collections.namedtuple("Instruction", "code text flow distance")
# `load` is what the dump has at that address and time, or None.
Step = collections.namedtuple("Step", "address code text load")


def outline(text):
    """An instruction without operand sizes, and with N for each number."""
    return " ".join(re.sub(r"0x\w+", "N", re.sub(r"\w+ PTR |#.*", "", text)).split())


def instruction(offset, code, text):
    mnemonic, _, operand = PREFIXES.sub("", text).partition(" ")
    direct = re.fullmatch(r" *(0x\w+) *", operand)
    if mnemonic == "jmp":
        flow = Flow.JUMP if direct else Flow.INDIRECT_JUMP
    elif mnemonic == "call":
        flow = Flow.CALL if direct else Flow.INDIRECT_CALL
    elif mnemonic.startswith(("j", "loop")):
        flow = Flow.CONDITIONAL
    else:
        flow = {"ret": Flow.RETURN, "syscall": Flow.KERNEL}.get(mnemonic, Flow.NEXT)

    distance = None
    if flow in (Flow.JUMP, Flow.CALL, Flow.CONDITIONAL):
        distance = (int(direct[1], 16) - offset + 2**63) % 2**64 - 2**63
    return Instruction(bytes.fromhex(code), outline(text), flow, distance)


def decode(windows, scratch):
    """Maps each run of bytes to its first x86-64 instruction."""
    scratch.write_bytes(b"".join(window + PADDING[len(window):] for window in windows))
    listing = output_of("objdump", "-D", "-z", "-b", "binary", "-m", "i386:x86-64", "-M", "intel",
                        "--insn-width=15", scratch)
    return {windows[int(offset, 16) // SLOT]: instruction(int(offset, 16), code, text)
            for offset, code, text in re.findall(r"^ *(\w*[02468ace]0|0):\t(.*)\t(.*)$", listing,
                                                 re.MULTILINE)}


@dataclasses.dataclass(slots=True)
class Executed:
    monotonic: int
    tsc: int
    thread: int
    stretch: int
    address: int
    instruction: Instruction
    # Where the thread was next. The step after this one is elsewhere if a signal came first.
    to: int
    in_jit_memory: bool

    @property
    def end(self):
        return self.address + len(self.instruction.code)

    def is_possible(self):
        """It is not if another thread rewrote the instruction just after it was read."""
        _, _, flow, distance = self.instruction
        if distance is None:
            return flow != Flow.NEXT or self.to == self.end
        return self.to == self.address + distance or (flow, self.to) == (Flow.CONDITIONAL, self.end)


class Log:
    def __init__(self, path):
        @functools.cache
        def is_jit(address):
            return not any(int(address, 16) in file for file in files)

        rows, files = [], set()
        for row in map(str.split, path.read_text().splitlines()):
            if row[0] == "file":
                files.add(range(*(int(bound, 16) for bound in row[1].split("-"))))
            else:
                rows.append(row)
        windows = {row[5]: bytes.fromhex(row[5]) for row in rows if row[0] == "step"}
        instructions = decode(list(windows.values()), path.with_suffix(".bin"))

        self.pid = int(rows[0][3])
        self.readings = [(int(row[1]), int(row[2])) for row in rows]
        self.executed = []
        stretch = impossible = 0
        for (event, monotonic, tsc, thread, address, window), after in zip(rows, rows[1:]):
            stretch += event == "end"
            if not event == after[0] == "step":
                continue
            step = Executed(int(monotonic), int(tsc), int(thread), stretch, int(address, 16),
                            instructions[windows[window]], int(after[4], 16), is_jit(address))
            if step.is_possible():
                self.executed.append(step)
            elif not (step.to == step.address and step.instruction.text.startswith("rep")):
                impossible += 1
        assert impossible <= len(self.executed) // 10_000, "instructions are misread"

    def tsc_at(self, monotonic):
        after = bisect.bisect(self.readings, (monotonic,), 1, len(self.readings) - 1)
        (time0, tsc0), (time1, tsc1) = self.readings[after - 1:after + 1]
        return tsc0 + (monotonic - time0) * (tsc1 - tsc0) // (time1 - time0)


def steps(log, dump):
    """Those in memory that no file backs."""
    @functools.cache
    def loads_at(address):
        return [load for load in dump.loads if 0 <= address - load.address < len(load.code)]

    return [Step(step.address, step.instruction.code, step.instruction.text,
                 next((load for load in reversed(loads_at(step.address))
                       if load.time <= step.monotonic), None))
            for step in Log(log).executed if step.in_jit_memory]


def is_captured(step):
    return step.load and step.load.code.startswith(step.code, step.address - step.load.address)
