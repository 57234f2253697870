# SPDX-License-Identifier: MIT
"""The commands of docs/guide.md, and whether their output looks as it does there."""
import dataclasses
import re

from .stock import SOURCE

TIER = r"(Tier\d(OSR)?|interpreted|inlined)( \d+%)?"
DECIMAL = r"[-+]?\d+(\.\d+)?"
# What differs from run to run or from machine to machine, and what stands for it.
VARIABLE = [
    (r"^ *[\d.]+%(?= +0x)", ""),  # an instruction may have no samples
    (r"; (crosses|ends on|[\d.]+% (under|with its)) .*", ""),
    (rf"{TIER}(, {TIER})*", "TIERS"),
    (r"(cpu-clock|task-clock|cycles)\S*", "EVENT"),
    (r"\b(r\d+d?|[re]([a-d]x|[sd]i|bp))\b", "REGISTER"),
    (rf"{DECIMAL} (ns|us|µs|ms|s)\b", "NUMBER"),  # or a count of cycles
    (rf"\((noise|{DECIMAL}%)\)", "CHANGE"),
    (r"\b(0x[\da-f]+|[\da-f]{12,}|[\da-f]{2}( [\da-f]{2})*)\b(?!\.)", "NUMBER"),
    (DECIMAL, "NUMBER"),
]


def shape(line):
    for pattern, name in VARIABLE:
        line = re.sub(pattern, name, line)
    return line.split()


@dataclasses.dataclass
class Step:
    command: str
    shown: list

    def missing_from(self, output):
        """The first line that is shown and not printed in its turn, or None."""
        printed = map(shape, output.splitlines())
        return next((line for line in self.shown
                     if line.strip() not in ("", "...") and shape(line) not in printed), None)

    def check(self, output):
        line = self.missing_from(output)
        assert line is None, f"$ {self.command}\n{output}\nThe guide also shows:\n{line}"


def sections():
    _, *parts = re.split(r"^## (.*)\n", (SOURCE / "docs/guide.md").read_text(), flags=re.M)
    return dict(zip(parts[::2], parts[1::2]))


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S)


def steps(title):
    """A command follows `$ `, or `# ` if it is root's."""
    _, *entries = re.split(r"^[$#] ", "".join(blocks(sections()[title], "console")), flags=re.M)
    assert entries
    return [Step(command, shown) for command, *shown in map(str.splitlines, entries)]
