# SPDX-License-Identifier: MIT
"""KDAB's Hotspot must give each frame in JIT code the name that perf gives it."""
import collections
import random

import pytest

from harness.hotspot import UNKNOWN, hotspot_stacks, perf_stacks
from harness.mapper import RW, RWX
from harness.puppet import PAGE
from harness.runtimes import PROGRAMS, csharp
from harness.sampling import recording
from harness.stock import ROOM_FOR_STACKS, require, require_perf
from test_inject_objects import InjectedJit
from test_unwind import CHAIN, SIZE, SPIN, Jit, assert_unwound, eh_frame, frame


def paired_frames(site, path):
    """Counts each frame's name and file in perf, with the names that Hotspot has for it."""
    theirs = hotspot_stacks(site, path)
    pairs = collections.Counter()

    for key, stack in perf_stacks(site, path).items():
        # Hotspot puts the sampled address before a chain that does not begin with it.
        assert len(theirs[key]) - len(stack) in (0, 1)
        pairs.update((name, file, tuple(names))
                     for (name, file), names in zip(stack[::-1], theirs[key][::-1]))
    return pairs


def agreed_names(site, path):
    """Fails unless the two agree on JIT code, with a name or without."""
    pairs = [(name, names) for name, file, names in paired_frames(site, path)
             if "/jit-" in file or file.startswith("/tmp/perf-")]
    assert [(name, names) for name, names in pairs if names != (name,)] == []
    return {name for name, _ in pairs}


class Workload:
    """Functions that touch each other, in two places, and every way of changing them."""

    def __init__(self, site, tables, seed):
        self.jit, self.tables, self.random = Jit(site), tables, random.Random(seed)
        self.slots = [base + i * SIZE for base in (self.jit.base, self.jit.puppet("map", 1 << 20))
                      for i in range(6)]
        self.live, self.serial = set(), 0
        for address in self.slots:
            self.jit.puppet("write", address, frame(SPIN).hex())

    def load(self, address):
        self.serial += 1
        table = self.random.random() < self.tables and eh_frame(address, SPIN)
        self.jit.put(f"function{self.serial}", address, table=table)
        self.live.add(address)

    def run(self, address):
        self.jit.puppet("run_loop", address, 1)

    def step(self):
        address, choice = self.random.choice(self.slots), self.random.random()
        if address not in self.live or choice < 0.3:
            self.load(address)
        elif choice < 0.6:
            assert self.jit.puppet("unload", address) == 0
            self.live.remove(address)
        elif choice < 0.9:
            assert self.jit.puppet("patch", address + SIZE - 1, 1) == 0
        else:
            for protection in RW, RWX:
                assert self.jit.puppet("protect", address & -PAGE, PAGE, protection) == 0
        for address in self.random.sample(self.slots, 3):
            self.run(address)

    def steps(self, count, forks=0):
        for _ in range(count):
            self.step()
        if forks:
            parent, live = self.jit.puppet, set(self.live)
            self.jit.puppet = parent.fork()
            self.steps(count, forks - 1)
            self.jit.puppet.exit()
            self.jit.puppet, self.live = parent, live
            self.steps(count)
        self.jit.puppet.flush()


def record_workload(site, workload, work):
    require_perf()
    with recording(site, [workload.jit.puppet], "-k", "mono", "-c", 100_000) as path:
        work()
    site.ctl("inject", "-i", path, "-o", "out")


@pytest.mark.parametrize("tables", [0.5, 1])
def test_changing_code_in_a_family_of_processes(site, daemon, tables):
    workload = Workload(site, tables, seed=17)
    record_workload(site, workload, lambda: workload.steps(20, forks=2))
    names = agreed_names(site, "out")
    assert UNKNOWN in names and len(names) > 25


def test_an_address_with_more_functions_than_hotspot_may_open_files(site, daemon):
    workload = Workload(site, tables=0, seed=0)

    def work():
        for _ in range(400):
            workload.load(workload.slots[0])
            workload.run(workload.slots[0])
        workload.jit.puppet.flush()

    record_workload(site, workload, work)
    assert len(agreed_names(site, "out")) > 300


def test_hotspot_unwinds_through_the_tables(site, daemon):
    jit = InjectedJit(site)
    # Below all libraries, as libdw confuses a file with one that lies between its tables and code.
    jit.base = jit.puppet("map", 1 << 24)
    jit.run(jit.put_chain(step=SIZE))
    jit.finish()

    stacks = (tuple(names[-1] for names in stack)
              for stack in hotspot_stacks(site, "perf.data").values() if stack[0] == ["leaf"])
    assert_unwound(collections.Counter(stacks), CHAIN)


def test_a_truncated_stack_says_so(site, daemon):
    jit = InjectedJit(site)
    jit.put("moves_its_stack", jit.base, bytes.fromhex("4889e0 4831e4") + SPIN + b"\x48\x89\xc4")
    jit.puppet("run_loop", jit.base, 20)
    jit.puppet.flush()
    jit.puppet.exit()
    jit.inject("perf.data", "--unwind")
    assert any(name.startswith("[truncated: ") for name in agreed_names(site, "perf.data"))


def record_runtime(site, *words):
    require_perf()
    site.install_adapters()
    site.ctl("record", "-g", "-e", "cpu-clock:u", "-F", 499, *ROOM_FOR_STACKS.split(), *words)
    return paired_frames(site, "perf.data")


def jit_names(pairs):
    """Fails unless Hotspot has each of them, as the function that any inlined ones lie in."""
    pairs = [(name, names) for name, file, names in pairs if "/jit-" in file]
    assert [(name, names) for name, names in pairs if names[-1] != name] == []
    return {name for name, _ in pairs}


def test_java(site):
    require("java")
    pairs = record_runtime(site, "--", "java", PROGRAMS / "Inlined.java")
    assert len(jit_names(pairs)) > 100

    # The sampled address, which Hotspot expands from the DWARF, and then the chain's own frames.
    inlined = [stack for stack in hotspot_stacks(site, "perf.data").values() if len(stack[0]) > 1]
    assert inlined
    for sampled, *chain in inlined:
        if sampled[-1].startswith("Inlined."):
            assert sampled[-1] in (names[-1] for names in chain)


def test_dotnet(site):
    names = jit_names(record_runtime(site, "--", *csharp("Tiers")))
    assert any("Tiers" in name for name in names)


def test_node(site):
    require("node")
    pairs = record_runtime(site, "--", "node", PROGRAMS / "stacks/chain.js", 500)

    # Hotspot has the builtins that lie in the program by their names there.
    names = jit_names(pair for pair in pairs if not pair[0].startswith(("Builtin:", "BytecodeH")))
    assert {theirs[-1].partition("(")[0] for name, _, theirs in pairs if name == "node::Start"} == \
        {"node::Start"}
    assert any("outer" in name for name in names)
