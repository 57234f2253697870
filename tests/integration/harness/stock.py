# SPDX-License-Identifier: MIT
"""Stock programs that tests drive: perf and make."""
import functools
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from .site import PLAIN_BUILD, TIMEOUT

SOURCE = pathlib.Path(__file__).parents[3]
# Samples with stacks fill perf's default buffer in 60 ms, and what comes while it is held up is
# then lost. Only root may lock more on every machine.
ROOM_FOR_STACKS = "-m 8M" if os.geteuid() == 0 else ""
# A shell command that stops the one thread whose id follows, by PTRACE_SEIZE and PTRACE_INTERRUPT.
HOLD_THREAD = "perl -e 'syscall 101, $_, 0 + $ARGV[0], 0, 0 for 0x4206, 0x4207; sleep'"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def find_tool(name, pattern):
    """A program on PATH; else by a glob, among the packages that `make test` unpacks or from /."""
    if on_path := shutil.which(name):
        return pathlib.Path(on_path)
    for root in PLAIN_BUILD / "tools", pathlib.Path("/"):
        if found := sorted(root.glob(pattern)):
            return found[-1]
    pytest.skip(f"{name} is not installed")


def output_of(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            stdin=subprocess.DEVNULL, timeout=TIMEOUT, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make(*arguments, **variables):
    """A make of its own: the one that runs the tests passes its variables on in the environment."""
    settings = (f"{name}={value}" for name, value in variables.items())
    return output_of("make", "-s", "-j2", "-C", SOURCE, *arguments, *settings,
                     env={"PATH": os.environ["PATH"]})


@functools.cache
def require_perf():
    require("perf")
    probe = subprocess.run(["perf", "stat", "-e", "cpu-clock", "true"], capture_output=True)
    if probe.returncode != 0:
        pytest.skip("the kernel refuses perf to this user")


class Perf:
    """Works in the site's directory, which is also its home and so holds the build-id cache."""

    def __init__(self, site):
        require_perf()
        self.site = site

    def run(self, *arguments, env=None):
        return output_of("perf", *arguments, cwd=self.site.work, env=env or self.site.env)

    def record_and_inject(self, *command, env):
        self.run("record", "-e", "cpu-clock", "-k", "mono", "-o", "raw.data", "--", *command,
                 env=env)
        self.run("inject", "--jit", "-i", "raw.data", "-o", "perf.data")

    def report(self, key):
        """Percentages by `key`, the largest first. Each load of a function is a row of perf's."""
        shares = {}
        for row in self.run("report", "--stdio", "--quiet", "--no-children", "--call-graph", "none",
                            "--sort", key).splitlines():
            percent, _, name = row.partition("%")
            if name:
                # Symbols are followed by two columns for IPC, which cpu-clock leaves empty.
                name = re.sub(r"^ *(\[\.\] )?|( +- +-)? *$", "", name)
                shares[name] = shares.get(name, 0) + float(percent)
        return dict(sorted(shares.items(), key=lambda share: -share[1]))
