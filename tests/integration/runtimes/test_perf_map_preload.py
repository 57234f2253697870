# SPDX-License-Identifier: MIT
"""The perf map of a process that has the preload adapter."""
import itertools
import pathlib
import sys

import pytest

from harness.map_jit import SLOT, map_jits
from harness.runtimes import new_python
from harness.site import PLAIN_BUILD, UNKNOWN, wait_until
from harness.stock import require

PRELOAD = {"LD_PRELOAD": PLAIN_BUILD / "lib/jitdump/libjitdump-preload.so"}


@pytest.fixture
def jit(site, daemon):
    with map_jits(site) as start:
        yield start(env=PRELOAD)


def name_at(site, jit, slot, time=None, offset=0):
    return site.lookup(jit.pid, jit.address(slot) + offset, *(["--time", time] if time else []))


@pytest.mark.parametrize("how", ["stdio", "fd"])
def test_a_reused_address_has_each_name_in_its_time(site, jit, how):
    jit("open", how)
    first, second = jit.compile(0, "first", 1), jit.compile(0, "second", 2)

    assert [name_at(site, jit, 0, time) for time in (first, second)] == ["first", "second"]
    assert [load.code[-1] for load in site.dump(jit.pid).loads] == [1, 2]
    assert jit.map.read_text() == jit.line(0, "first") + jit.line(0, "second")
    info = site.json("info", jit.pid)
    assert (info["runtime"], info["perf_map"]) == ("perf-map", True)


def test_code_that_was_replaced_behind_a_buffer_is_unknown(site, jit):
    jit("open", "fd")
    known = jit.write(jit.line(0, "old") + jit.line(1, "kept"))
    unsure = jit("put", 0, 2)
    jit.write(jit.line(0, "brief") + jit.line(0, "new"))

    assert [name_at(site, jit, 0, time) for time in (known, unsure, None)] == \
        [UNKNOWN, UNKNOWN, "new"]
    assert name_at(site, jit, 1, unsure) == "kept"


@pytest.mark.parametrize("call, then", [("pwrite", "writes"), ("dprintf", "writes"),
                                        ("dup", "exit"), ("dprintf", "quit"),
                                        ("pwrite", "truncates")])
def test_a_line_that_passes_the_adapter_by_ends_the_old_names(site, jit, call, then):
    jit("open", "fd")
    for slot in range(5):
        earlier = jit.compile(slot, f"old {slot}")
    jit("by", call)
    later = jit.write(f"{jit.address(1) + 8:x} {2 * SLOT:x} {'new' * 1000}\n" + jit.line(9, "far"))
    if then == "writes":
        jit("by", "write")
        jit.compile(5, "seen")
        assert name_at(site, jit, 5) == "seen"
    elif then == "truncates":
        jit("open", "empty")
    else:
        print(then, file=jit.process.stdin, flush=True)
        assert jit.process.wait() == 0

    assert [name_at(site, jit, slot, later) for slot in range(5)] == \
        ["old 0", UNKNOWN, UNKNOWN, UNKNOWN, "old 4"]
    assert name_at(site, jit, 0, earlier) == "old 0"


def test_a_seam_does_not_bring_back_a_name_that_such_a_line_ended(site, jit):
    jit("open", "fd")
    jit.compile(0, "old")
    jit("by", "pwrite")
    jit.write(f"{jit.address(0):x} c8 new\n")
    jit("by", "write")
    jit.write(f"{jit.address(0) + 0xd0:x} 20 next\n")
    assert [name_at(site, jit, 0, offset=offset) for offset in (0, 0xd0)] == [UNKNOWN, "next"]


@pytest.fixture
def early_jit(site):
    """It has compiled before the daemon began, and so is to send its code again."""
    with map_jits(site) as start:
        jit = start(env=PRELOAD)
        jit("open", "fd")
        jit.compile(1, "kept")
        jit.compile(0, "old")
        site.start_daemon()
        yield jit


def has_sent_again(site, jit):
    return any(it["dump"] for it in site.captures(jit.pid)) and "kept" in site.dump(jit.pid).names


def test_code_that_is_sent_again_does_not_hide_the_line_that_replaces_it(site, early_jit):
    def replace():
        name = f"version {next(numbers)}"
        early_jit.compile(0, name)
        return has_sent_again(site, early_jit) and name

    numbers = itertools.count()
    last = wait_until(replace)
    assert name_at(site, early_jit, 0) == last


def test_code_that_is_sent_again_does_not_outlast_an_unseen_line(site, early_jit):
    jit = early_jit
    jit("by", "dup")
    jit.compile(0, "new")
    wait_until(lambda: jit.write("\n") and has_sent_again(site, jit))
    jit("by", "write")
    jit.compile(2, "seen")
    assert name_at(site, jit, 0) in (UNKNOWN, None)


def test_lines_of_a_child_in_the_same_map_end_no_name(site, jit):
    jit("open", "fd")
    jit.compile(0, "parent's")
    jit("fork")
    jit.compile(0, "child's")
    jit("exit")
    jit.compile(1, "later")
    assert name_at(site, jit, 0) == "parent's"


def test_odd_lines(site, jit):
    jit("open", "fd")
    for slot in range(9):
        jit.compile(slot, "old")
    at = [f"{jit.address(slot):x}" for slot in range(9)]
    for text in (f"0x{at[0]} 0X100 prefixed\n", f" {at[1]} \t 100\t two words \r\n",
                 at[2][:5], at[2][5:] + " 1", "00 in pieces", "\n",
                 f"{at[3]} 100\n", f"{at[4]} 100 {'x' * 100_000}\n", f"{at[5]} 100 a\0b\n",
                 f"{at[6]} 0 empty\n", f"{at[7]} -1 signed\n", "\n", "# no line\n",
                 "ffffffffffffffff 10 wraps\n", "1000 10 unmapped\n", f"{at[8]} 100 unfinished"):
        jit.write(text)

    assert [name_at(site, jit, slot) for slot in range(9)] == \
        ["prefixed", "two words", "in pieces", None, None, None, "old", "old", "old"]
    assert site.lookup(jit.pid, 0x1000) == "unmapped"


def test_a_block_over_the_last_ones_jump_leaves_it_its_name(site, jit):
    jit("open", "fd")
    jit.compile(0, "block")
    jit.write(f"{jit.address(1) - 5:x} 20 next\n")
    jit.compile(2, "freed")
    jit.write(f"{jit.address(2) + 16:x} 20 within\n")

    assert [name_at(site, jit, 0, offset=offset) for offset in (0, SLOT - 5)] == ["block", "next"]
    assert name_at(site, jit, 2) is None


def test_a_child_moves_the_stream_to_its_own_map(site, jit):
    jit("open", "stdio")
    jit.compile(0, "inherited")
    jit("fork")
    jit("open", "again")
    jit.compile(0, "child's")
    assert name_at(site, jit, 0) == "child's" and jit.map.read_text() == jit.line(0, "child's")


def test_a_stream_appends_though_its_descriptor_did_not(site, jit):
    for slot, how in enumerate(["stdio", "fdopen"]):
        jit("open", how)
        jit.compile(slot, how)
        jit("close")
    assert jit.map.read_text() == jit.line(0, "stdio") + jit.line(1, "fdopen")


@pytest.mark.parametrize("reopens", [False, True])
def test_a_child_has_its_own_code_and_its_parents(site, jit, reopens):
    jit("open", "stdio")
    jit.compile(0, "inherited")
    jit("fork")
    if reopens:
        jit("close")
        jit("open", "stdio")
    jit.compile(1, "child's")
    assert [name_at(site, jit, slot) for slot in (0, 1)] == ["inherited", "child's"]

    jit("exit")
    assert [name_at(site, jit, slot) for slot in (0, 1)] == ["inherited", None]
    assert jit.map.read_text().count("inherited") == 1


def test_another_file_with_the_maps_descriptor_is_no_map(site, daemon):
    process = site.spawn(sys.executable, "-Sc", """if 1:
        import os
        path = f"/tmp/perf-{os.getpid()}.map"
        for name, line in (path, b"1000 10 mapped\\n"), ("other", b"2000 10 other\\n"):
            fd = os.open(name, os.O_WRONLY | os.O_CREAT)
            os.write(fd, line)
            os.close(fd)
        os.unlink(path)""", env=PRELOAD)
    assert process.wait() == 0 and site.dump(process.pid).names == ["mapped"]


def test_a_runtime_with_a_dump_is_captured_once(site, daemon):
    require("node")
    process = site.spawn("node", "--perf-basic-prof", "--always-sparkplug", "-e",
                         "function once() {} once()", env=PRELOAD)
    assert process.wait() == 0
    perf_map = pathlib.Path(f"/tmp/perf-{process.pid}.map")
    lines = perf_map.read_text().count("^once ")
    perf_map.unlink()

    assert sum("^once " in name for name in site.dump(process.pid).names) == lines > 0
    assert not site.json("info", process.pid)["perf_map"]


@pytest.mark.runtime("python")
def test_cpythons_own_map(site, daemon):
    process = site.spawn(new_python(), "-S", "-X", "perf", "-c", "def mapped(): pass\nmapped()",
                         env=PRELOAD)
    assert process.wait() == 0
    pathlib.Path(f"/tmp/perf-{process.pid}.map").unlink()
    assert "py::mapped:<string>" in site.dump(process.pid).names
