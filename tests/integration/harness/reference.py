# SPDX-License-Identifier: MIT
"""What a process's code is after some steps, and where the product may say that it is unknown."""
import collections
import dataclasses

SPACE = 6 * 4096  # addresses count from the start of an arena of this size

Function = collections.namedtuple("Function", "name code")
# A move's `size` is its function's. `lost` is the DropList that the step went to, if it was lost.
Step = collections.namedtuple("Step", "time kind address size value lost")


def bits(address, size):
    return ((1 << size) - 1) << address & (1 << SPACE) - 1


@dataclasses.dataclass(eq=False)
class DropList:
    """Past `exact` entries, any range between two drops is in doubt from the first to the last."""
    exact: int
    entries: int = 0
    low: int = SPACE
    high: int = 0
    until: int = 0

    def add(self, step):
        self.entries += 2 if step.kind == "move" else 1
        self.low = min(self.low, step.address, step.value if step.kind == "move" else SPACE)
        self.high = SPACE if step.kind == "move" else max(self.high, step.address + step.size)
        self.until = step.time

    @property
    def merged(self):
        return bits(self.low, self.high - self.low) if self.entries > self.exact else 0


class Reference:
    def __init__(self):
        self.functions = {}  # by address
        self.doubt = 0  # a bit for each address
        self.merged_lists = []

    def touching(self, mask):
        return [start for start, it in self.functions.items() if bits(start, len(it.code)) & mask]

    def add_doubt(self, mask):
        self.doubt |= mask
        for start in self.touching(mask):
            self.doubt |= bits(start, len(self.functions[start].code))

    def replace(self, step, address, size, function=None):
        for start in self.touching(bits(address, size)):
            del self.functions[start]
        if function:
            self.functions[address] = function
        if not step.lost:
            self.doubt &= ~bits(address, size)

    def move(self, step):
        # A function that is unknown may reach as far as the doubt does.
        above = self.doubt >> step.address
        reach = (~above & (above + 1)).bit_length() - 1
        target = bits(step.value, SPACE if step.address + reach == SPACE else reach)
        if step.lost:
            self.add_doubt(bits(step.value, step.size))
        self.add_doubt(target)
        self.replace(step, step.value, step.size, self.functions.pop(step.address))
        self.doubt |= target

    def apply(self, step):
        if step.lost and step.lost.merged and step.lost not in self.merged_lists:
            self.merged_lists.append(step.lost)
        if step.lost:
            self.add_doubt(bits(step.address, step.size) | step.lost.merged)

        if step.kind in ("load", "unmap"):
            self.replace(step, step.address, step.size, step.value)
        elif step.kind == "move":
            self.move(step)
        elif step.kind == "unload":
            del self.functions[step.address]
        elif step.kind == "patch":
            (start,) = self.touching(bits(step.address, 1))
            name, code = self.functions[start]
            offset = step.address - start
            self.functions[start] = Function(name, code[:offset] + step.value +
                                             code[offset + step.size:])

        for drops in self.merged_lists:
            if step.time <= drops.until:
                self.add_doubt(drops.merged)

    def name_at(self, address):
        return next((self.functions[start].name for start in self.touching(bits(address, 1))), None)
