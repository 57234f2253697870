# SPDX-License-Identifier: MIT
"""Lines, unwind tables and unusual memory, as stock perf sees them."""
import collections
import struct

import pytest

from harness.mapper import RW, RX, SHARED, SYSCALLS
from harness.puppet import PAGE
from harness.stock import ROOM_FOR_STACKS, require_perf

MONOTONIC = 1
ROUNDS = 150_000_000
CHAIN = ("leaf", "middle", "outer")
SPIN = bytes.fromhex("48ffcf 75fb")  # dec rdi; jnz
SIZE = 32


def frame(body):
    """Around the body, 40 bytes of stack and no frame pointer."""
    return (bytes.fromhex("4883ec28") + body + bytes.fromhex("4883c428 c3")).ljust(SIZE, b"\xcc")


def call(target):
    return b"\x48\xb8" + struct.pack("<Q", target) + b"\xff\xd0"


def eh_frame(address, body, table_address=None):
    """For frame(body). With the table's own address it is pc-relative; else absolute."""
    def entry(content):
        return struct.pack("<I", len(content)) + content

    augmentation = b"zR\0\x01\x78\x10\x01\x1b" if table_address else b"\0\x01\x78\x10"
    cie = entry(b"\0\0\0\0\x01" + augmentation + b"\x0c\x07\x08\x90\x01")
    span = struct.pack("<iIx", address - table_address - len(cie) - 8, SIZE) if table_address \
        else struct.pack("<2Q", address, SIZE)
    program = bytes([0x44, 0x0E, 48, 0x40 + len(body) + 4, 0x0E, 8])
    return cie + entry(struct.pack("<I", len(cie) + 4) + span + program)


class Jit:
    def __init__(self, site, **options):
        self.site = site
        self.puppet = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": "0"}, **options)
        self.base = self.puppet("map", 4 * PAGE)
        self.scratch = self.base + 3 * PAGE

    def put(self, name, address, body=SPIN, table=None, alias=0, time=0):
        self.puppet("write", alias or address, frame(body).hex())
        if table:
            self.puppet("write", self.scratch, table.hex())
            self.puppet("eh_frame", self.scratch, len(table))
        assert self.puppet("load_code", name, address, SIZE, alias, 0, time and MONOTONIC,
                           time) == 0

    def put_chain(self, step=256, relative=False, tables=True):
        """The leaf is first in memory. Returns the address of the outermost function."""
        for i, name in enumerate(CHAIN):
            address = self.base + i * step
            body = call(address - step) if i else SPIN
            table = eh_frame(address, body, relative and self.scratch)
            self.put(name, address, body, tables and table)
        return address

    def dump(self):
        self.puppet.flush()
        return self.site.dump(self.puppet.inner_pid)


class ProfiledJit(Jit):
    def __init__(self, site):
        require_perf()
        super().__init__(site, wrapper="perf record -q -e cpu-clock -F 1999 -k mono -o raw.data "
                                       f"--call-graph dwarf,4096 {ROOM_FOR_STACKS} --".split())

    def run(self, address):
        self.puppet("call", address, ROUNDS)

    def finish(self):
        self.puppet.flush()
        self.puppet.exit()
        self.site.run(*"perf inject --jit -i raw.data -o perf.data".split())

    def stacks(self):
        """The samples that hit JIT memory, as names from the innermost on."""
        self.finish()
        samples = self.site.run(*"perf script -i perf.data --no-inline -F ip,sym,dso"
                                .split()).stdout
        stacks = collections.Counter(
            tuple(line.split()[1] for line in sample.strip().splitlines())
            for sample in samples.strip().split("\n\n")
            if any(place in sample.strip().partition("\n")[0]
                   for place in ("/jitted-", "/perf-", "/memfd:", "//anon")))
        assert stacks.total() > 10
        return stacks

    def names(self):
        return {stack[0] for stack in self.stacks()}


@pytest.fixture
def jit(site, daemon):
    return ProfiledJit(site)


def assert_unwound(stacks, chain):
    whole = sum(n for stack, n in stacks.items() if stack[:len(chain)] == chain and "main" in stack)
    assert whole > 0.9 * stacks.total(), stacks


def test_srcline(jit):
    for offset, line in (9, 30), (4, 20), (0, 10):
        jit.puppet("line", "spin.lox", offset, line)
    jit.put("spin", jit.base)
    jit.run(jit.base)
    jit.finish()

    report = jit.site.run(*"perf report --stdio -q -i perf.data --no-children -g none "
                           "--sort srcline --symbols spin".split()).stdout
    assert report.split()[1] == "spin.lox:20"


@pytest.mark.parametrize("relative", [False, True])
def test_three_frames_without_frame_pointers(jit, relative):
    jit.run(jit.put_chain(relative=relative))
    assert_unwound(jit.stacks(), CHAIN)


def test_without_tables_the_stack_ends(jit):
    jit.run(jit.put_chain(tables=False))
    assert not any("middle" in stack for stack in jit.stacks())


def test_the_documented_room_is_enough(jit):
    room = len(eh_frame(0, SPIN)) + 32 + 24
    jit.run(jit.put_chain(step=SIZE + room))
    assert_unwound(jit.stacks(), CHAIN)


def test_moved_and_patched_functions_unwind(jit):
    outer, leaf = jit.put_chain(), jit.base + PAGE
    jit.puppet("write", leaf, frame(SPIN).hex())
    assert jit.puppet("move", jit.base, leaf) == 0
    jit.puppet("write", jit.base + 256 + 4, call(leaf).hex())
    assert jit.puppet("patch", jit.base + 256 + 4, 12) == 0
    jit.run(outer)
    assert_unwound(jit.stacks(), CHAIN)


@pytest.mark.parametrize("order", [1, -1])
def test_packed_neighbours_keep_their_names(jit, order):
    functions = [(f"packed{i}", jit.base + i * SIZE) for i in range(3)]
    for name, address in functions[::order]:
        jit.put(name, address, table=eh_frame(address, SPIN))
    assert jit.puppet("patch", jit.base, 1) == 0
    for _, address in functions:
        jit.run(address)
    assert jit.names() == {name for name, _ in functions}


def test_a_neighbour_that_arrives_late_keeps_its_name(jit):
    jit.puppet("use", 1)
    assert jit.puppet("open", "second") == 0
    jit.puppet.flush()
    before = jit.puppet.now()
    jit.puppet("use", 0)
    jit.put("first", jit.base, table=eh_frame(jit.base, SPIN))
    jit.puppet.flush()
    jit.puppet("use", 1)
    jit.put("late", jit.base + SIZE, time=before)
    jit.run(jit.base + SIZE)

    assert jit.dump().names == ["first", "late"] and jit.dump().is_in_time_order()
    assert jit.names() == {"late"}


def test_writable_alias(jit):
    def syscall(name, *arguments):
        return jit.puppet("syscall", SYSCALLS[name], *arguments)

    fd = syscall("memfd_create", jit.scratch, 0)
    assert syscall("ftruncate", fd, PAGE) == 0
    writable, runnable = (syscall("mmap", 0, PAGE, mode, SHARED, fd, 0) for mode in (RW, RX))
    jit.put("aliased", runnable, alias=writable)
    jit.run(runnable)
    assert jit.names() == {"aliased"}


def test_flips_between_writable_and_executable(jit):
    for i in range(3):
        assert jit.puppet("protect", jit.base, PAGE, RW) == 0
        jit.put(f"flip{i}", jit.base + i * SIZE)
        assert jit.puppet("protect", jit.base, PAGE, RX) == 0
    for i in range(3):
        jit.run(jit.base + i * SIZE)
    assert jit.names() == {"flip0", "flip1", "flip2"}


def test_a_table_returns_when_the_function_moves_into_room(site, daemon):
    jit = Jit(site)
    jit.put("neighbour", jit.base + SIZE)
    jit.put("crowded", jit.base, table=eh_frame(jit.base, SPIN))
    assert jit.puppet("move", jit.base, jit.base + PAGE) == 0
    assert [bool(load.unwinding) for load in jit.dump().loads] == [False, False, True]


def test_a_late_table_is_dated_after_the_neighbour_that_it_would_hide(site, daemon):
    jit = Jit(site)
    jit.put("far", jit.base + PAGE, table=eh_frame(jit.base + PAGE, SPIN))
    jit.put("neighbour", jit.base + SIZE)
    before = jit.puppet.now()
    assert jit.puppet("unload", jit.base + SIZE) == 0
    ticks, ns = jit.puppet.ticks[0], jit.puppet.ns[0] - 10_000
    jit.put("late", jit.base, table=eh_frame(jit.base, SPIN), time=before)
    jit.put("now", jit.base, table=eh_frame(jit.base, SPIN))
    assert [bool(load.unwinding) for load in jit.dump().loads] == [True, False, True, True]
    assert jit.dump().loads[2].time >= (ticks if jit.dump().flags else ns)


def test_a_child_inherits_the_tables(site, daemon):
    jit = Jit(site)
    jit.put_chain()
    tables = {load.name: load.unwinding for load in jit.dump().loads}
    child = jit.puppet.fork()
    child.function("own")
    child.flush()

    assert all(tables.values())
    assert {load.name: load.unwinding for load in site.dump(child.pid).loads} == \
        {**tables, "own": None}


def test_a_bad_table_costs_only_the_table(site, daemon):
    jit = Jit(site)
    for i in range(100):
        jit.put(f"bad{i}", jit.base, table=eh_frame(jit.base, SPIN)[:-1])

    assert [load.unwinding for load in jit.dump().loads] == [None] * 100
    assert 0 < daemon.log.count("cut short") < 50
    assert jit.puppet.status().lost == 0
