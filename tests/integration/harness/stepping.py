# SPDX-License-Identifier: MIT
"""Compares what tests/programs/stepper.c saw executed with what a dump held at the time."""
import collections
import functools
import re

from .stock import output_of

SLOT = 32
NOP = b"\x90"

# `load` is what the dump has at that address and time, or None.
Step = collections.namedtuple("Step", "address code text load")


def outline(text):
    """An instruction without operand sizes, and with N for each number."""
    return " ".join(re.sub(r"0x\w+", "N", re.sub(r"\w+ PTR |#.*", "", text)).split())


def decode(windows, scratch):
    """Maps each run of bytes to its first x86-64 instruction, as bytes and in outline."""
    # The padding brings the disassembler back into step for the next slot.
    scratch.write_bytes(b"".join(window.ljust(SLOT, NOP) for window in windows))
    listing = output_of("objdump", "-D", "-z", "-b", "binary", "-m", "i386:x86-64", "-M", "intel",
                        "--insn-width=15", scratch)
    return {windows[int(offset, 16) // SLOT]: (bytes.fromhex(code), outline(text))
            for offset, code, text in re.findall(r"^ *(\w+):\t(.*)\t(.*)$", listing, re.MULTILINE)
            if int(offset, 16) % SLOT == 0}


def steps(log, dump):
    @functools.cache
    def loads_at(address):
        return [load for load in dump.loads if 0 <= address - load.address < len(load.code)]

    rows = [(int(time), int(address, 16), bytes.fromhex(window))
            for time, address, window in map(str.split, log.read_text().splitlines())]
    instructions = decode(list({window for _, _, window in rows}), log.with_suffix(".bin"))
    return [Step(address, *instructions[window],
                 next((load for load in reversed(loads_at(address)) if load.time <= time), None))
            for time, address, window in rows]


def is_captured(step):
    return step.load and step.load.code.startswith(step.code, step.address - step.load.address)
