# SPDX-License-Identifier: MIT
"""Whole stacks of stock runtimes, from raw and from injected recordings, beside perf's."""
import collections
import shutil

import pytest

from harness.reports import folded, pprof, pprof_stacks
from harness.runtimes import PROGRAMS
from harness.site import PreloadSite, temporary_site
from harness.stacks import needs_unwinder, read_stacks, record
from harness.stock import ROOM_FOR_STACKS, require, require_perf
from harness.stock_runtimes.row import command

pytestmark = [needs_unwinder, pytest.mark.slow]


@pytest.fixture
def site():
    require_perf()
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        yield site


def record_raw(site, graph, *words):
    """Leaves `raw.data`, and `perf.data` made of it."""
    site.ctl("run", "--call-stacks", "--", "perf", "record", "-q", "-e", "cpu-clock", "-F", 499,
             "-k", "mono", "--call-graph", graph, *ROOM_FOR_STACKS.split(), "-o", "raw.data", "--",
             *words)
    site.ctl("inject", *["--unwind"] * graph.startswith("dwarf"), "-i", "raw.data",
             "-o", "perf.data")


def only(names, stacks):
    kept = collections.Counter()
    for stack, count in stacks.items():
        kept[tuple(name for name in stack if name in names)] += count
    return kept


def assert_stacks_are_perfs(site):
    """In JIT code, which is where perf has nothing but what inject gave it."""
    stacks = read_stacks(site)
    names = {frame.name for stack in stacks for frame in stack.frames
             if ".jit/" in (frame.object or "")} | {stack.marker for stack in stacks}
    expected = collections.Counter((stack.marker or "", *stack.names) for stack in stacks)
    ours = folded(site)
    assert only(names, ours) == only(names, expected)
    assert folded(site, "-i", "raw.data") == ours
    return ours


def test_jvm(site):
    require("javac")
    site.run("javac", "-J-XX:TieredStopAtLevel=1", "-d", site.work, PROGRAMS / "Inlined.java")
    record_raw(site, "dwarf,32768", "java", "-cp", site.work, "Inlined")
    stacks = assert_stacks_are_perfs(site)

    shutil.rmtree(site.state)
    assert folded(site) == stacks
    site.ctl("report", "-o", "profile.pb.gz")
    assert pprof_stacks(site, "profile.pb.gz") == stacks
    assert "Inlined.java:" in pprof(site, "profile.pb.gz", "-top", "-lines")

    report = site.json("report")
    rows = {row["name"].partition("(")[0]: row for row in report["functions"]}
    assert sum(row["self"] for row in report["functions"]) == report["samples"] == stacks.total()
    for name, tier in ("Inlined.mix", "inlined"), ("Inlined.main", "interpreted"):
        assert tier in {it["tier"] for it in rows[name]["tiers"]}
        assert rows[name]["total"] == sum(count for stack, count in stacks.items()
                                          if rows[name]["name"] in stack)

    # As an earlier release left it.
    next(site.work.glob("perf.data.jit/history-*")).unlink()
    names = {name for stack in stacks for name in stack if name.startswith("Inlined.")}
    before, after = only(names, stacks), only(names, folded(site))
    assert max(after, key=after.get) == max(before, key=before.get)
    assert all(len(set(stack)) == len(stack) for stack in after)


def test_node_has_one_row_for_all_tiers(site):
    record_raw(site, "dwarf,32768", *command("node", "--no-turbo-inlining",
                                             PROGRAMS / "stacks/chain.js", 400, "plain"))
    stacks = assert_stacks_are_perfs(site)
    (row,) = (row for row in site.json("report")["functions"] if row["name"].startswith("JS:leaf "))
    assert "TurboFan" in {it["tier"] for it in row["tiers"]}
    assert row["total"] == sum(count for stack, count in stacks.items()
                               if any(name[4:].startswith("leaf ") for name in stack))


@pytest.mark.plain
def test_a_leaf_call_that_c2_misplaces_has_an_unknown_caller(site):
    """With these flags, its record is of BigInteger.equals()."""
    require("javac")
    site.run("javac", "-J-XX:TieredStopAtLevel=1", "-d", site.work, PROGRAMS / "Power.java")
    record(site, "--", "java", "-Xbatch", "-XX:LoopUnrollLimit=0", "-cp", site.work, "Power")

    callers = collections.Counter()
    for stack, count in folded(site).items():
        for caller, callee in zip(stack, stack[1:]):
            if callee == "SharedRuntime::montgomery_square":
                callers[caller.partition("(")[0].rpartition(".")[2]] += count
    assert callers["montgomerySquare"] + callers["[unknown inlined method]"] > \
        max(50, 0.95 * callers.total()), callers
