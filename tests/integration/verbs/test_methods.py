# SPDX-License-Identifier: MIT
"""`jitdumpctl methods`, on what a client of the wire protocol has sent."""
import csv
import io
import os
import struct

import pytest

from harness import wire

ZERO_RUNTIME_NS = 32
HEADING = ("Method Name,Method Index,IL Bytes,Basic Blocks,Opt Level,Address,Code Bytes,"
           "Load Time (s),Lifetime (s),Compile Cycles,Compile Time (s),Runtime Cycles,"
           "Runtime Time (s),Compile Id,Recompiles")


def send(site, *records):
    with wire.Connection(site.socket) as client:
        client.greet()
        for record in records:
            client.send_record(record)
        assert client.flush().discarded == 0


def methods(site, *options):
    return site.json("methods", os.getpid(), *options)


def names(site, *options):
    return [method["name"] for method in methods(site, *options)]


def csv_rows(site, *options):
    text = site.ctl("methods", os.getpid(), "--csv", *options).stdout
    assert text.startswith(HEADING + "\n")
    return list(csv.DictReader(io.StringIO(text)))


def test_the_library_carries_every_statistic(site, daemon):
    client = site.client()
    address = client("map", 4096)
    values = 7, 11, 3, 9000, 3500, 800, 0
    assert client("load_statistics", "f", address, 40, "tier 2", *values, ZERO_RUNTIME_NS) == 0
    assert client("load_statistics", "f", address + 128, 40, "x" * 32, *[0] * 8) < 0
    assert client("move", address, address + 64) == 0

    (method,) = site.json("methods", client.pid)
    assert 0 <= method.pop("load_time") < 120
    assert method == {
        "name": "f", "method_index": 7, "il_bytes": 11, "basic_blocks": 3, "opt_level": "tier 2",
        "address": hex(address), "code_bytes": 40, "lifetime": None, "compile_cycles": 9000,
        "compile_time": 3.5e-6, "runtime_cycles": 800, "runtime_time": 0, "compile_id": None,
        "recompiles": 0}


def test_unknown_values_are_empty_and_times_follow_from_cycles(site, daemon):
    send(site, wire.load(b"bare", 0x1000, b"xy"),
         wire.load(b"timed", 0x2000, b"x", wire.statistics(compile_cycles=3_000_000, il_bytes=0)))
    bare, timed = csv_rows(site)
    assert [key for key, value in bare.items() if value] == \
        ["Method Name", "Method Index", "Address", "Code Bytes", "Load Time (s)", "Recompiles"]
    assert (bare["Method Index"], bare["Address"], bare["Code Bytes"]) == ("0", "0x1000", "2")

    hz = site.json("info", os.getpid())["counter_hz"]
    assert float(timed["Compile Time (s)"]) == pytest.approx(3_000_000 / hz, abs=1e-9)
    assert (timed["IL Bytes"], timed["Basic Blocks"], timed["Runtime Time (s)"]) == ("0", "", "")


def test_recompiles_count_all_tiers_of_a_method_and_no_stub(site, daemon):
    expected = [("JS:~f a.js:1", 2), ("JS:^f a.js:1", 2), ("JS:*f a.js:1", 2), ("JS:*f a.js:1", 2),
                ("JS:^f a.js:9", 0), ("void A::B()[QuickJitted]", 1),
                ("void A::B()[OptimizedTier1]", 1), ("stub", None), ("stub", None),
                ("JS:o+g a.js:1", 3), ("JS:+'g a.js:1", 3), ("JS:o*g a.js:1", 3),
                ("JS:*'g a.js:1", 3), ("JS:^'g a.js:1", 0),
                ("Function:^h a.js:1", 1), ("LazyCompile:*h a.js:1", 1)]
    send(site, *(wire.load(name.encode(), 0x1000 * number, b"xy")
                 for number, (name, _) in enumerate(expected, 1)),
         wire.record(wire.PATCH, 0x5000, b"z"))

    assert [(row["name"], row["recompiles"]) for row in methods(site)] == expected


def test_names_stay_text_in_a_spreadsheet(site, daemon):
    plain = ["f(a, b)", 'say "hi"', "a;b", "naïve", "x=1"]
    formulas = ["=1+1", "+x", "-x", "@x", " =x", '=HYPERLINK("a","b")']
    send(site, *(wire.load(name.encode(), 0x1000, b"x", wire.statistics(opt_level=b"=a,\n\xff"))
                 for name in [*plain, *formulas, "two\nlines"]))

    rows = csv_rows(site)
    assert [row["Method Name"] for row in rows] == \
        [*plain, *(f"'{name}" for name in formulas), r"two\x0alines"]
    assert {row["Opt Level"] for row in rows} == {r"'=a,\x0a\xff"}
    assert names(site)[:-1] == plain + formulas


def test_a_method_lives_through_moves_and_patches(site):
    site.start_daemon("--clock", "monotonic")
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(first := wire.load(b"f", 0x1000, b"code"))
        client.send_record(wire.record(wire.PATCH, 0x1001, b"x"))
        client.send_record(wire.record(wire.MOVE, 0x1000, struct.pack("<Q", 0x2000)))
        client.send_record(wire.load(b"f", 0x1000, b"anew"))
        client.send_record(last := wire.record(wire.UNLOAD, 0x2000))
        client.flush()

    began, ended = (struct.unpack_from("<Q", record, 8)[0] for record in (first, last))
    moved, again = methods(site)
    assert moved["lifetime"] == pytest.approx((ended - began) / 1e9, abs=5e-6)
    assert again["lifetime"] is None
    assert methods(site, "--time", f"monotonic:{(began + ended) // 2}")[0] == moved
    assert methods(site, "--time", f"monotonic:{ended + 5000}") == [again]


def test_sorting_and_filtering(site, daemon):
    send(site, wire.load(b"b.small", 0x3000, b"x", wire.statistics(compile_ns=50, opt_level=b"O2")),
         wire.load(b"c[1].none", 0x1000, b"xx"),
         wire.load(b"a.large", 0x2000, b"xxx", wire.statistics(compile_ns=20, opt_level=b"O1")))

    for options, expected in [
        ([], "bca"), (["--reverse"], "acb"), (["--sort", "name"], "abc"),
        (["--sort", "address"], "cab"), (["--sort", "code-bytes"], "acb"),
        (["--sort", "compile_time"], "bac"), (["--sort", "compile-time", "--reverse"], "abc"),
        (["--sort", "opt-level"], "abc"), (["--sort", "name", "--limit", "2"], "ab"),
        (["--limit", "1"], "b"), (["--name", "[ab].*"], "ba"), (["--name", "c[1]"], "c"),
        (["--opt-level", "o1"], "a"), (["--min-size", "2"], "ca"), (["--name", "other"], ""),
    ]:
        assert "".join(name[0] for name in names(site, *options)) == expected, options

    heading, *rows = site.ctl("methods", os.getpid()).stdout.splitlines()
    assert heading.split() == ["LEVEL", "ADDRESS", "CODE", "LOADED", "COMPILE", "NAME"]
    assert rows[0].split()[-3:] == ["50", "ns", "b.small"]


def test_tiers_in_names(site, daemon):
    tiers = {"void [App] P::M()[OptimizedTier1OSR]": "OptimizedTier1OSR", "f(int[Optimised]": None,
             "JS:*hot a.js:1:1": "TurboFan", "JS:^warm a.js:1:1": "Sparkplug", "JS:": None,
             "JS:o*f": "TurboFan", "JS:*'f": "TurboFan", "JS:o+f": "Maglev", "JS:+'f": "Maglev",
             "JSC-FTL: f#AHgUTA": "FTL", "JSC-Baseline: f#AHgUTA": "Baseline",
             "JSC-DFGThunk: unspecified": None, "JSC-DFG": None}
    send(site, *(wire.load(name.encode(), 0x1000, b"x") for name in tiers))
    assert {method["name"]: method["opt_level"] for method in methods(site)} == tiers


@pytest.mark.parametrize("count", [16, 10_000, 10_003])
def test_output_that_is_printed_in_parts_is_whole(site, daemon, count):
    client = site.client()
    assert client("load_many", "f", client("map", count * 16), 16, count) == count

    listed = site.json("methods", client.pid)
    assert len({method["name"] for method in listed}) == count
    table = site.ctl("methods", client.pid).stdout.splitlines()
    assert [line.split()[-1] for line in table] == ["NAME"] + [method["name"] for method in listed]


def test_sorting_by_what_no_method_has_is_warned_of(site, daemon):
    send(site, wire.load(b"b", 0x2000, b"x"),
         wire.load(b"a", 0x1000, b"x", wire.statistics(opt_level=b"O1")))

    def warning(*options):
        return site.ctl("methods", os.getpid(), *options).stderr

    for form in [], ["--json"], ["--csv"]:
        assert "has a value for compile_time" in warning("--sort", "compile-time", *form)
    assert names(site, "--sort", "compile-time", "--reverse") == ["b", "a"]
    assert warning("--sort", "opt-level") == warning("--reverse") == ""


def test_a_perf_map_has_no_times(site):
    (site.root / "perf-7.map").write_text("1000 20 f\n")
    (method,) = site.json("methods", site.ctl("import", "perf-7.map").stdout.strip())
    assert (method["code_bytes"], method["load_time"], method["lifetime"]) == (32, None, None)


@pytest.mark.parametrize("options, cause", [
    (["--sort", "speed"], "no column 'speed'"), (["--limit", "-1"], "not a whole number"),
    (["--csv", "--json"], "choose one"),
])
def test_wrong_usage(site, options, cause):
    assert cause in site.ctl("methods", "1", *options, status=2).stderr
