# SPDX-License-Identifier: MIT
"""The ELF files of `jitdumpctl inject`, as stock perf and binutils read them."""
import collections
import mmap
import re

import pytest

from harness.mapper import RW, RWX, RX, SYSCALLS
from harness.puppet import PAGE
from harness.stock import require
from test_unwind import CHAIN, SIZE, SPIN, ProfiledJit, assert_unwound, call, eh_frame, frame

PRIVATE_ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
LINES = (9, "spin.lox", 30), (4, "inlined.lox", 20), (0, "spin.lox", 1000)


class InjectedJit(ProfiledJit):
    def finish(self):
        self.puppet.flush()
        self.puppet.exit()
        self.inject("perf.data")

    def inject(self, output, *flags):
        self.site.ctl("inject", "-i", "raw.data", "-o", output, *flags)

    def perf(self, command, recording="perf.data"):
        return self.site.run("perf", *command.split(), "-i", recording).stdout

    def files(self, recording="perf.data"):
        events = self.perf("script --show-mmap-events -G -F pid", recording)
        return sorted(set(re.findall(r"/\S+/jit-[0-9a-f]{40}\.so", events)))

    def stacks(self):
        self.finish()
        samples = self.perf("script --no-inline -F ip,sym,dso").strip().split("\n\n")
        stacks = collections.Counter(
            tuple(line.split()[1] for line in sample.strip().splitlines())
            for sample in samples if "/jit-" in sample.strip().partition("\n")[0])
        assert stacks.total() > 10
        return stacks

    def put_with_lines(self, name, address, with_table):
        for offset, file, line in LINES:
            self.puppet("line", file, offset, line)
        self.put(name, address, table=with_table and eh_frame(address, SPIN))


@pytest.fixture
def jit(site, daemon):
    require("readelf", "addr2line", "objdump")
    return InjectedJit(site)


either_layout = pytest.mark.parametrize("with_table", [False, True])


@either_layout
def test_srcline_and_annotate(jit, with_table):
    address = jit.base + PAGE + 0x7B3
    jit.put_with_lines("spin", address, with_table)
    jit.run(address)
    jit.finish()

    report = jit.perf("report --stdio -q --no-children -g none --sort srcline --symbols spin")
    assert report.split()[1] == "inlined.lox:20"

    listing = jit.perf("annotate --stdio -l -s spin")
    rows = re.findall(r"^ +([\d.]+) +: +([0-9a-f]+): +(\w{3})", listing, re.MULTILINE)
    assert [(int(at, 16) % PAGE, mnemonic) for _, at, mnemonic in rows[:3]] == \
        [(0x7B3, "sub"), (0x7B7, "dec"), (0x7BA, "jne")]
    assert float(rows[1][0]) + float(rows[2][0]) > 90
    assert "inlined.lox:20" in listing


@either_layout
def test_binutils_read_the_files(jit, with_table):
    for i in range(3):
        jit.put_with_lines(f"spin{i}", jit.base + i * SIZE, with_table)
        jit.run(jit.base + i * SIZE)
    jit.finish()
    (file,) = jit.files()

    dump = jit.site.run("readelf", "--wide", "--all", "--debug-dump", file)
    assert dump.stderr == ""
    assert f"Build ID: {file[-43:-3]}" in dump.stdout
    symbols = re.findall(rf"(\w+) +{SIZE} FUNC .* (spin\d)", dump.stdout)
    assert [name for _, name in symbols] == ["spin0", "spin1", "spin2"]
    for start, name in symbols:
        assert (f"pc={start}.." in dump.stdout) == with_table
        for offset, source, line in *LINES, (SIZE - 1, "spin.lox", 30):
            found = jit.site.run("addr2line", "-fe", file, hex(int(start, 16) + offset))
            assert (found.stdout.split(), found.stderr) == ([name, f"{source}:{line}"], "")


def test_three_packed_frames_without_frame_pointers(jit):
    jit.run(jit.put_chain(step=SIZE))
    assert_unwound(jit.stacks(), CHAIN)
    assert len(jit.files()) == 1


def test_without_tables_the_stack_ends(jit):
    jit.run(jit.put_chain(step=SIZE, tables=False))
    assert not any("middle" in stack for stack in jit.stacks())


def test_unwinding_before_and_after_a_move_and_a_patch(jit):
    if re.search(r"libunwind: \[ OFF", jit.site.run("perf", "version", "--build-options").stdout):
        pytest.skip("libdw cannot tell overlapping files apart")
    outer, leaf = jit.put_chain(step=SIZE), jit.base + 3 * SIZE
    jit.run(outer)
    jit.puppet("write", leaf, frame(SPIN).hex())
    assert jit.puppet("move", jit.base, leaf) == 0
    jit.puppet("write", jit.base + SIZE + 4, call(leaf).hex())
    assert jit.puppet("patch", jit.base + SIZE + 4, 12) == 0
    jit.run(outer)
    assert_unwound(jit.stacks(), CHAIN)


def test_unwinding_in_a_forked_child(jit):
    outer = jit.put_chain(step=SIZE)
    parent, jit.puppet = jit.puppet, jit.puppet.fork()
    jit.run(outer)
    jit.puppet.exit()
    jit.puppet = parent
    assert_unwound(jit.stacks(), CHAIN)


def test_unwinding_after_the_memory_was_protected_again(jit):
    outer = jit.put_chain(step=SIZE)
    for protection in RW, RX:
        assert jit.puppet("protect", jit.base, PAGE, protection) == 0
    jit.run(outer)
    assert_unwound(jit.stacks(), CHAIN)


def test_unwinding_after_data_was_mapped_where_the_tables_are(jit):
    data = jit.puppet("syscall", SYSCALLS["mmap"], 0, 64 * PAGE, RW, PRIVATE_ANONYMOUS, -1, 0)
    jit.base = data + 63 * PAGE
    assert jit.puppet("protect", jit.base, PAGE, RWX) == 0
    outer = jit.put_chain(step=SIZE)
    jit.run(outer)
    assert jit.puppet("protect", data, 63 * PAGE, 0) == 0
    jit.run(outer)
    assert_unwound(jit.stacks(), CHAIN)
    assert re.search(rf"\[{jit.base - PAGE:#x}\(\w+\) @ 0 <", jit.perf("script --show-mmap-events"))


@either_layout
def test_equal_bytes_and_equal_names_stay_apart(jit, with_table):
    for name, offset in ("one", 0), ("two", 0), ("two", PAGE):
        jit.put_with_lines(name, jit.base + offset, with_table)
        jit.run(jit.base + offset)
    jit.finish()

    report = jit.perf("report --stdio -q --no-children -g none --sort sym --symbols one,two")
    assert sorted(re.findall(r"\[\.\] (\w+)", report)) == ["one", "two", "two"]


def test_injecting_again_spoils_nothing(jit):
    # Many, since one whose address is on the stack at a sample counts as a possible caller.
    for address in range(jit.base + PAGE, jit.base + 2 * PAGE, 4 * SIZE):
        jit.put("never_run", address, table=eh_frame(address, SPIN))
    jit.run(jit.put_chain(step=SIZE))
    jit.finish()
    script, build_ids = jit.perf("script"), {file.rpartition("/")[2] for file in jit.files()}
    assert "middle" in script

    for output, flags in ("same.data", []), ("all.data", ["--all"]):
        jit.inject(output, *flags)
        assert ({file.rpartition("/")[2] for file in jit.files(output)} == build_ids) == (not flags)
        assert jit.perf("script") == script
