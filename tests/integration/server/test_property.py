# SPDX-License-Identifier: MIT
"""
Random programs, on the real library, daemon and tracker, against harness/reference.py.
JITDUMP_SEEDS=100:400 runs those seeds in place of the usual ones.
"""
import collections
import errno
import os
import random

import pytest

from harness.dump import Dump
from harness.puppet import CAPTURING, NO_WAIT, PAGE, REFUSED
from harness.reference import SPACE, DropList, Function, Reference, Step, bits
from harness.site import UNKNOWN, needs_root, temporary_site, wait_until

SEEDS = range(*map(int, os.environ.get("JITDUMP_SEEDS", "0:12").split(":")))

ARENA = 0x2000_0000_0000
BYSTANDER, FILLER, BALLAST, CHURN, LARGE = (ARENA - (n << 30) for n in range(1, 6))
CAP = 4 << 20
RING_SIZES = 0, 0, 65536
SMALL_RING = 2
LIBRARY_DROPS, TABLE_GAPS = 64, 32
PROCESSES_MAX = 4
MAYMOVE_FIXED = 3

REPORTS = {"load": 8, "load_together": 1, "move": 5, "patch": 4, "unload": 2}
MEMORY_CALLS = {"munmap": 0.5, "mmap": 0.5, "memfd": 0.5, "mremap": 0.5, "fork": 0.3}

pytestmark = needs_root


class Process:
    """Does random things, and logs them as steps. Its methods have the names of the above."""

    def __init__(self, program, puppet):
        self.program, self.random, self.puppet = program, program.random, puppet
        self.steps, self.instants = [], []
        self.truth = Reference()  # never hears of a loss
        self.holes = set(range(0, SPACE, PAGE))
        self.drops = DropList(LIBRARY_DROPS)
        self.table = None  # once it is at its cap

    def log(self, kind, address, size, value=None, result=0):
        assert result in (0, -errno.ENOBUFS, -errno.ENOTCONN, -errno.EDQUOT if self.table else 0)
        lost = self.table or (self.drops if result else None)
        step = Step(self.puppet.ns[1], kind, address, size, value, lost)
        if lost:
            lost.add(step)
            self.program.seen[f"{kind} at the cap" if self.table else f"dropped {kind}"] += 1
        self.steps.append(step)
        self.truth.apply(step._replace(lost=None))

    def find_room(self, size):
        address = self.random.randrange(0, SPACE - size, 16)
        if self.truth.functions and self.random.random() < 0.3:
            address = min(self.random.choice(list(self.truth.functions)), SPACE - size)
        for page in sorted(self.holes):
            if bits(page, PAGE) & bits(address, size):
                self.mmap(page)
        return address

    def write(self, address, size):
        code = self.random.randbytes(size)
        self.puppet("write", ARENA + address, code.hex())
        return code

    def pick_function(self):
        if not self.truth.functions:
            self.load()
        address, function = self.random.choice(list(self.truth.functions.items()))
        return address, len(function.code)

    def pick_page(self):
        return self.random.randrange(0, SPACE, PAGE)

    def load(self):
        size = self.random.choice((1, 16, 64, 64, 200, 700))
        address = self.find_room(size)
        function = Function(self.program.new_name(), self.write(address, size))
        self.log("load", address, size, function,
                 self.puppet("load", function.name, ARENA + address, size))

    def load_together(self, size=48, count=4):
        address, prefix = self.find_room(size * count), self.program.new_name() + "_"
        code = self.write(address, size * count)
        accepted = self.puppet("load_together", prefix, ARENA + address, size, count)
        # They came in any order, and a gap that is first takes in the most.
        for i in sorted(range(count), key=lambda i: accepted >> i & 1):
            self.log("load", address + i * size, size,
                     Function(f"{prefix}{i}", code[i * size:][:size]),
                     0 if accepted >> i & 1 else -errno.ENOBUFS)

    def move(self):
        address, size = self.pick_function()
        target = self.find_room(size)
        self.log("move", address, size, target,
                 self.puppet("move", ARENA + address, ARENA + target))

    def patch(self):
        start, size = self.pick_function()
        address = start + self.random.randrange(size)
        size = self.random.randint(1, min(8, start + size - address))
        self.log("patch", address, size, self.write(address, size),
                 self.puppet("patch", ARENA + address, size))

    def unload(self):
        address, size = self.pick_function()
        self.log("unload", address, size, None, self.puppet("unload", ARENA + address))

    def munmap(self):
        page = self.pick_page()
        assert self.puppet("unmap", ARENA + page, PAGE) == 0
        self.log("unmap", page, PAGE)
        self.holes.add(page)

    def mmap(self, page=None):
        page = self.pick_page() if page is None else page
        assert self.puppet("map", PAGE, ARENA + page) == ARENA + page
        self.log("unmap", page, PAGE)
        self.holes.discard(page)

    def memfd(self):
        """Private, as the reference has each process apart. test_pools.py has those that share."""
        page, fd = self.pick_page(), self.puppet.memfd(PAGE)
        assert self.puppet.map_file(fd, ARENA + page, shared=False) == ARENA + page
        self.log("unmap", page, PAGE)
        self.holes.discard(page)

    def mremap(self):
        source, target = self.random.sample(range(0, SPACE, PAGE), 2)
        if source in self.holes:
            self.mmap(source)
        assert self.puppet("remap", ARENA + source, PAGE, PAGE, MAYMOVE_FIXED,
                           ARENA + target) == ARENA + target
        self.log("unmap", source, PAGE)
        self.log("unmap", target, PAGE)
        self.holes = self.holes - {target} | {source}

    def fork(self):
        # The ballast would put a child at the cap too.
        if len(self.program.processes) == PROCESSES_MAX or self.table:
            return
        child = Process(self.program, self.puppet.fork())
        child.steps, child.holes = list(self.steps), set(self.holes)
        child.truth.functions = dict(self.truth.functions)
        self.program.processes.append(child)
        self.program.seen["child"] += 1

    def mark_instant(self):
        self.instants.append((len(self.steps), self.puppet.now()))

    def flush(self):
        for handle in range(len(RING_SIZES)):
            self.puppet("use", handle)
            # Drops are no reason for a flush to find a new daemon, or a child's first.
            if self.drops.entries or self.table:
                wait_until(lambda: self.puppet.status().state in (CAPTURING, REFUSED))
            result = self.puppet("flush", 60_000)
            assert result in (0, -errno.EDQUOT if self.table else 0)


class Program:
    def __init__(self, site, seed, seen):
        self.site, self.random, self.seen, self.n_names = site, random.Random(seed), seen, 0
        self.flags = "--max-capture-size", CAP, "--clock", self.random.choice(("tsc", "monotonic"))
        self.daemon = site.start_tracking(*self.flags)

        puppet = site.puppet()
        for handle, size in enumerate(RING_SIZES):
            puppet("use", handle)
            assert puppet("open", "puppet", size, NO_WAIT) == 0
        puppet("map", 2 * PAGE, FILLER)
        puppet("map", 1 << 18, CHURN)
        puppet.function("bystander", address=puppet("map", PAGE, BYSTANDER))
        if seed % 2:
            # Then children do not copy at once.
            puppet.function("large", 1 << 16, address=puppet("map", 1 << 16, LARGE))
        self.processes = [Process(self, puppet)]
        self.settle()  # the tracker watches a client from its hello on

    def new_name(self):
        self.n_names += 1
        return f"f{self.n_names}"

    def act(self, process, weights, handle=None):
        (action,) = self.random.choices(list(weights), list(weights.values()))
        process.puppet("use", self.random.randrange(len(RING_SIZES)) if handle is None else handle)
        getattr(process, action)()
        self.seen[action] += 1
        if self.random.random() < 0.03:
            process.mark_instant()

    def settle(self):
        for process in self.processes:
            process.flush()
            process.drops = DropList(LIBRARY_DROPS)
        wait_until(lambda: self.site.json("status")["caught_up"])

    def await_copy(self, process):
        """Whether its dump has the inherited code, for which a parent at its cap leaves no room."""
        capture = self.site.capture(process.puppet.pid)

        def has_failed():
            return f"{capture['id']} lacks code inherited" in self.daemon.log

        wait_until(lambda: has_failed() or "bystander" in self.site.dump(capture["pid"]).names)
        self.site.ctl("status")
        return not has_failed()

    def running(self):
        for _ in range(self.random.randint(5, 50)):
            self.act(self.random.choice(self.processes), REPORTS | MEMORY_CALLS)

    def paused(self):
        with self.daemon.paused():
            self.running()

    def stalled(self, flood=0):
        process = self.random.choice(self.processes)
        self.settle()
        with self.daemon.paused():
            if not process.table:
                process.puppet("use", SMALL_RING)
                process.puppet.fill_ring(FILLER)
                process.drops.entries += 3
            for _ in range(flood):
                self.act(process, {"load": 4, "patch": 1, "unload": 1}, SMALL_RING)
            for _ in range(self.random.randint(3, 30)):
                self.act(process, REPORTS | MEMORY_CALLS)
        self.settle()

    def flooded(self):
        self.stalled(flood=self.random.randint(60, 130))

    def capped(self):
        process = self.random.choice(self.processes)
        self.settle()
        if not process.table:
            process.puppet("use", 0)
            # Or else the size of an inherited function that moves is unknown too.
            if self.site.capture(process.puppet.pid)["dump"]:
                self.await_copy(process)
            process.puppet.reach_cap(process.puppet("map", 2 * CAP, BALLAST))
            process.table = DropList(TABLE_GAPS, entries=4)
        self.running()

    def aged(self, total=4000, size=1, count=1000):
        """Enough loads for a checkpoint."""
        process = self.random.choice(self.processes)
        self.settle()
        for _ in range(0 if process.table else total // (size * count)):
            process.puppet("use", 0)
            process.puppet.churn(CHURN, 0, size, count)
            process.flush()
            self.act(process, REPORTS | MEMORY_CALLS)

    def rolled(self):
        self.aged(CAP, 1 << 14, 16)

    def restarted(self, how="stop"):
        """Nobody would see a memory call meanwhile. Rings come back singly, so one is in use."""
        for process in self.processes:
            for page in sorted(process.holes):
                process.mmap(page)
        self.settle()
        getattr(self.daemon, how)()
        handle = self.random.randrange(len(RING_SIZES))
        for _ in range(self.random.randint(0, 15)):
            self.act(self.random.choice(self.processes), REPORTS, handle)
        self.daemon = self.site.start_tracking(*self.flags)
        self.settle()

    def killed(self):
        self.restarted("kill")

    def run(self):
        phases = {"running": 4, "paused": 4, "stalled": 4, "flooded": 0.7, "capped": 0.7,
                  "restarted": 0.7, "killed": 0.7, "aged": 1.5, "rolled": 1.5}
        for phase in self.random.choices(list(phases), list(phases.values()), k=9):
            getattr(self, phase)()
            self.seen[phase] += 1
        for process in self.processes:
            process.mark_instant()
        self.settle()


def check_instant(program, capture, reference, time):
    """Returns the addresses of the functions that are unknown."""
    site, when = program.site, ("--time", f"monotonic:{time}") if time else ()
    site.ctl("export", capture, "--live", *when, "-o", "export.dump")
    loads = Dump(site.work / "export.dump").loads
    named = {load.address - ARENA: Function(load.name, load.code)
             for load in loads if load.address >= ARENA}

    assert "bystander" in [load.name for load in loads]
    assert named == {start: reference.functions.get(start) for start in named}
    unknown = sorted(reference.functions.keys() - named.keys())
    assert [start for start in unknown if not reference.doubt >> start & 1] == []

    samples = [program.random.choice(starts) for starts in (unknown, list(named)) if starts]
    for address in *samples, program.random.randrange(SPACE):
        answer = site.lookup(capture, ARENA + address, *when)
        assert answer == reference.name_at(address) or \
            (answer == UNKNOWN and reference.doubt >> address & 1), hex(address)
        program.seen["unknown" if answer == UNKNOWN else "a name" if answer else "nothing"] += 1
    return unknown


def check_dump(dump, reference, unknown, capped):
    for start, function in reference.functions.items():
        if capped and start in unknown:
            continue  # its placeholder may not have fitted
        for address in start, start + len(function.code) - 1:
            name = dump.name_at(ARENA + address)
            assert name == function.name or (start in unknown and name in (UNKNOWN, None)), start


def is_dropped(site, capture, time):
    if not capture["whole_since"]:
        return False
    since = site.json("clock", "--capture", capture["id"], capture["whole_since"])
    return time < int(since["time"]["monotonic"])


def check(program, process):
    capture = program.site.capture(process.puppet.pid)
    reference, done = Reference(), 0

    for count, time in process.instants:
        for step in process.steps[done:count]:
            reference.apply(step)
        done = count
        if not is_dropped(program.site, capture, time):
            check_instant(program, capture["id"], reference, time)
    # The present is read from the latest checkpoint.
    unknown = check_instant(program, capture["id"], reference, None)
    program.seen["a roll"] += bool(capture["whole_since"])
    if capture["dump"] and program.await_copy(process):
        check_dump(Dump(capture["dump"]), reference, unknown, bool(process.table))
    for drops in reference.merged_lists:
        program.seen[f"more than {drops.exact} drops"] += 1


@pytest.mark.slow
def test_answers_equal_those_of_the_reference():
    seen = collections.Counter()
    for seed in SEEDS:
        print("seed", seed)
        with temporary_site() as site:
            program = Program(site, seed, seen)
            program.run()
            for process in program.processes:
                check(program, process)

    kinds = "load", "move", "patch", "unload"
    expected = {*REPORTS, *MEMORY_CALLS, *(f"dropped {kind}" for kind in kinds),
                *(f"{kind} at the cap" for kind in (*kinds, "unmap")),
                "running", "paused", "stalled", "flooded", "capped", "restarted", "killed", "child",
                "aged", "a roll",
                f"more than {LIBRARY_DROPS} drops", f"more than {TABLE_GAPS} drops",
                "a name", "nothing", "unknown"}
    assert expected - (+seen).keys() == set()
