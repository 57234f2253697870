# SPDX-License-Identifier: MIT
"""What the tests know of a stock runtime."""
import dataclasses
from typing import Callable, Optional

from ..runtimes import PROGRAMS
from ..stock import require

STOCK = PROGRAMS / "stock"
RESTART = "jitdumpctl run -- "


@dataclasses.dataclass
class Debian:
    release: int
    packages: str
    # Paths of programs that come before those on PATH.
    programs: str = ""


@dataclasses.dataclass
class Conda:
    packages: str
    # These alone join PATH. Each is a path in the prefix, or else a name in its bin/.
    programs: str


@dataclasses.dataclass
class Runtime:
    """A command is a function, as it may have to be built first, or may skip the test."""
    name: str
    title: str
    # What `make test-runtimes` installs, oldest first, and a command that prints the version.
    builds: list
    version: Callable
    # It prints an empty line, and waits for input.
    idle: Callable
    # It spends about a second in a function whose name matches, and prints the same each time.
    hot: Callable
    hot_name: str
    hot_lines: Optional[set] = None

    # Whether that time is spent in JIT code.
    compiles: bool = True
    # Without this, only `make test-runtimes` runs its tests.
    in_make_test: bool = True
    # What captures the idle process; {command} stands for its own. None if nothing does.
    remedy: Optional[str] = RESTART + "{command}"
    # Whether it has JIT memory when left alone, and so a capture to list.
    listed: bool = True
    # What doctor must say of this runtime, and of no other.
    advice: Optional[str] = None
    # What `run` needs to capture it.
    flags: tuple = ()

    # It gets a function of a matching name compiled, and then kills itself.
    killed: Optional[Callable] = None
    last_name: Optional[str] = None


def command(program, *arguments):
    require(program)
    return [program, *map(str, arguments)]
