# SPDX-License-Identifier: MIT
"""`disasm`, `methods`, `diff` and `lookup` on recordings, with stock perf's counts as the truth."""
import collections
import csv
import io
import re
import shutil

import pytest

from harness.puppet import PAGE
from harness.runtimes import PROGRAMS
from harness.sampling import recording, samples
from harness.site import temporary_site
from harness.stock import output_of, require

LOOP_SIZE = 6


def record(site, name, frequency, milliseconds, idle_size):
    """A busy process and a less busy one. Leaves NAME.raw, and NAME injected."""
    busy, other = site.client(), site.client()
    loops = {function: busy.loop(function) for function in milliseconds}
    idle, side = busy("map", PAGE), other.loop("side")
    assert busy("load", "idle", idle, 8) == 0
    assert busy("load", "resized", idle + 64, idle_size) == 0
    with recording(site, [busy, other], "-F", frequency) as path:
        other("run_loop", side, 20)
        for function, time in milliseconds.items():
            busy("run_loop", loops[function], time)
    counts = collections.Counter(ip for pid, ip, _ in samples(site, path) if pid == busy.pid)
    site.ctl("inject", "-o", name)
    path.rename(site.work / f"{name}.raw")
    return {"pid": busy.pid, "other": other.pid, "loops": loops, "counts": counts}


@pytest.fixture(scope="module")
def runs():
    """The second has four times the samples for its time, so that counts alone would mislead."""
    with temporary_site() as site:
        site.start_daemon()
        site.a = record(site, "a", 1000, {"JS:^slower": 20, "JS:*slower": 20, "same": 100,
                                          "faster": 150}, 8)
        site.b = record(site, "b", 4000, {"JS:^slower": 20, "JS:*slower": 180, "same": 100,
                                          "faster": 30}, 9)
        yield site


@pytest.fixture(params=["raw", "injected and moved"])
def place(request, runs, site):
    """A site, and the suffix of the recordings in it. The second has no captures."""
    if request.param == "raw":
        return runs, ".raw"
    for name in "ab":
        shutil.copy(runs.work / name, site.work)
        shutil.copytree(runs.work / f"{name}.jit", site.work / f"{name}.jit")
    return site, ""


def in_loop(run, name):
    return sum(run["counts"][run["loops"][name] + offset] for offset in range(LOOP_SIZE))


def test_disasm_has_perfs_count_for_each_instruction_of_the_sampled_tiers(runs, place):
    site, suffix = place
    counts = runs.b["counts"]
    versions = site.json("disasm", f"b{suffix}", "JS:slower")

    assert [version["name"] for version in versions] == ["JS:*slower", "JS:^slower"]
    assert [version["address"] for version in site.json("disasm", f"b{suffix}", "slow")] == [
        version["address"] for version in versions]
    for version in versions:
        assert (version["pid"], version["process_samples"]) == (runs.b["pid"], counts.total())
        assert version["self_samples"] == in_loop(runs.b, version["name"])
        for row in version["instructions"]:
            assert row["self_samples"] == counts[int(row["address"], 16)]
            assert row["self_share"] == pytest.approx(row["self_samples"] / counts.total())

    (loop,) = versions[0]["loops"]
    assert loop["self_samples"] == sum(counts[int(loop["address"], 16) + offset]
                                       for offset in range(loop["size"])) > 0
    text = site.ctl("disasm", f"b{suffix}", "JS:*slower").stdout
    assert f"{100 * loop['self_share']:.2f}%  ; loop of" in text
    assert f"of all {counts.total()} samples of cpu-clock in process {runs.b['pid']}\n" in text


def test_methods_come_by_their_samples(runs, place):
    site, suffix = place
    rows = site.json("methods", f"b{suffix}")

    assert [(row["name"], row["self_samples"], row["recompiles"]) for row in rows] == [
        *((name, in_loop(runs.b, name), 1 if "slower" in name else None)
          for name in sorted(runs.b["loops"], key=lambda name: -in_loop(runs.b, name))),
        ("idle", 0, None), ("resized", 0, None)]
    first = next(csv.DictReader(io.StringIO(site.ctl("methods", f"b{suffix}", "--csv").stdout)))
    assert float(first["Self Share"]) == pytest.approx(
        int(first["Self Samples"]) / runs.b["counts"].total())
    assert "idle" not in site.ctl("methods", f"b{suffix}").stdout
    assert "idle" in site.ctl("methods", f"b{suffix}", "--all").stdout


def test_the_busiest_process_is_taken_unless_another_is_named(runs, place):
    site, suffix = place
    note = site.ctl("methods", f"a{suffix}").stderr

    assert f"taking {runs.a['pid']} " in note and f"  {runs.a['other']} " in note
    assert [row["name"] for row in site.json("methods", f"a{suffix}", "--pid",
                                             runs.a["other"])] == ["side"]
    report = site.json("diff", f"a{suffix}", f"b{suffix}", "--pid", f",{runs.b['other']}")
    assert [report["samples"][side]["pid"] for side in "ab"] == [runs.a["pid"], runs.b["other"]]
    assert "cycles" in site.ctl("methods", f"a{suffix}", "--event", "cycles", status=1).stderr


def test_diff_puts_first_what_got_slower_though_its_code_is_the_same(runs, place):
    site, suffix = place
    report = site.json("diff", f"a{suffix}", f"b{suffix}")
    first, *_, last = report["functions"]
    (same,) = (row for row in report["functions"] if row["name"] == "same")

    assert (first["name"], first["code"], first["within_noise"]) == (
        "JS:slower", "unchanged", False)
    assert first["self_period_delta"] == (
        250_000 * (in_loop(runs.b, "JS:^slower") + in_loop(runs.b, "JS:*slower"))
        - 1_000_000 * (in_loop(runs.a, "JS:^slower") + in_loop(runs.a, "JS:*slower")))
    assert (last["name"], last["within_noise"]) == ("faster", False)
    assert same["b"]["self_samples"] > 2 * same["a"]["self_samples"] and same["within_noise"]
    assert [(row["name"], row["change"]) for row in report["methods"]] == [
        ("JS:*slower", "unchanged"), ("JS:^slower", "unchanged"), ("resized", "changed")]
    assert "(noise)" in site.ctl("diff", f"a{suffix}", f"b{suffix}").stdout
    assert [row["name"] for row in site.json("diff", f"a{suffix}", f"b{suffix}",
                                             "same")["functions"]] == ["same"]


def test_bytes_that_a_recording_lacks_are_neither_equal_nor_changed(runs):
    def change(*paths):
        (row,) = runs.json("diff", *paths, "idle")["methods"]
        return row["change"]

    assert [change("a.raw", "b.raw"), change("a", "b"), change(runs.a["pid"], "b")] == [
        "unchanged", "unknown", "unknown"]
    assert "diff" not in runs.json("diff", "a", "b", "resized")["methods"][0]
    assert "no sample is in" in runs.ctl("disasm", "a.raw", "idle").stderr
    assert "keeps the bytes only" in runs.ctl("disasm", "a", "idle", status=1).stderr
    assert "leaving out 2 of 6" in runs.ctl("disasm", "a", "*", "--all-versions").stderr


def test_lookup_takes_a_recording(runs, place):
    site, suffix = place
    assert site.json("lookup", f"a{suffix}", hex(runs.a["loops"]["same"] + 1))["name"] == "same"


def test_mistakes(runs, site, daemon):
    client = site.client()
    address = client.loop("f")
    with recording(site, [client], "-e", "task-clock") as path:
        client("run_loop", address, 10)
    site.run("perf", "record", "-q", "-e", "task-clock", "-c", 100_000, "-B", "-N", "-o", "native",
             "--", "sh", "-c", "ls -l /usr/bin")

    assert site.json("diff", path, path, "-e", "task-clock")["samples"]["event"] == "task-clock"
    assert "no captured JIT code" in site.ctl("methods", "native", status=1).stderr
    assert "is for a recording" in runs.ctl("methods", runs.a["pid"], "--pid", 1, status=2).stderr
    runs.ctl("diff", "a", "b", "--pid", "1,2,3", status=2)


def test_different_events_are_not_compared(runs):
    require("node")
    runs.install_adapters()
    runs.ctl("record", "-e", "task-clock", "-o", "task", "--", "node", "-e", "0")

    assert "cannot compare cpu-clock in a with task-clock" in runs.ctl("diff", "a", "task",
                                                                       status=1).stderr


@pytest.mark.plain
def test_samples_under_a_call_are_those_of_its_callee(site):
    require("javac")
    site.install_adapters()
    output_of("javac", "-J-XX:TieredStopAtLevel=1", "-d", site.root, PROGRAMS / "HotChain.java")
    site.ctl("record", "-g", "-e", "cpu-clock", "--", "java", "-cp", ".",
             "-XX:CompileCommand=dontinline,HotChain::inner", "HotChain")
    stacks = site.ctl("report", "--format", "folded").stdout.splitlines()
    rows = site.json("methods", "perf.data", "--name", "HotChain.")
    callers = [(row, *site.json("disasm", "perf.data", row["address"])) for row in rows
               if row["total_samples"] > 20 and not re.search("inner|mix", row["name"])]
    caller, version = next(pair for pair in callers if "inner" in str(
        [row["sampled_callee"] for row in pair[1]["instructions"]]))
    under = [row for row in version["instructions"] if row["total_samples"] > row["self_samples"]]

    assert rows[0]["name"].startswith("HotChain.inner(") and rows[0]["recompiles"] >= 1
    assert 20 < version["total_samples"] == caller["total_samples"] <= sum(
        int(stack.rpartition(" ")[2]) for stack in stacks if caller["name"] in stack)
    assert sum(row["total_samples"] for row in version["instructions"]) == version["total_samples"]
    call = max(under, key=lambda row: row["total_samples"])
    assert (call["kind"], call["sampled_callee"]) == ("call", "HotChain.inner(long, int)")
    assert "% under this call" in site.ctl("disasm", "perf.data", caller["address"]).stdout
