# SPDX-License-Identifier: MIT
"""What runtimes link after compiling: the callees that `disasm` names, and `diff` of JVM runs."""
import random
import re
import struct

import pytest

from harness import records, wire
from harness.runtimes import PROGRAMS, csharp
from harness.site import TIMEOUT
from harness.stock import output_of, require


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def calls(function):
    return [row for row in function["instructions"] if row["kind"] == "call"]


def callees_through_cells(function):
    return [row["function"] and re.search(r"::(\w+)\(.*\)$", row["function"])[1]
            for row in calls(function) if "[0x" in row["text"]]


@pytest.mark.parametrize("how, tiered", [("run", "1"), ("run", "0"), ("attach", "1")])
def test_dotnet_cells_are_named_in_every_tier(site, daemon, how, tiered):
    prefix = [site.program("jitdumpctl"), "run", "--"] if how == "run" else []
    process = site.spawn(*prefix, *csharp("Cells"), env={"DOTNET_TieredCompilation": tiered})
    assert process.stdout.readline() == "ready\n"
    if how == "attach":
        site.ctl("attach", process.pid)
    pid = int(process.communicate("\n", timeout=TIMEOUT)[0])

    versions = site.json("disasm", pid, "*Cells::Outer*", "--all-versions")
    for version in versions:
        named = [name for name in callees_through_cells(version) if name]
        devirtualized = ["Chosen"] if "Optimized" in version["opt_level"] else []
        assert [name for name in named if "ProcessId" not in name] == [
            "First", "Second", *devirtualized, "Last"], version["name"]
        assert None in callees_through_cells(version), "Never() has no code to be named after"
    assert versions
    for version in site.json("disasm", pid, "*Cells::ThroughPointer*", "--all-versions"):
        assert not {"First", "Second"} & set(callees_through_cells(version))


STUB, CELL, CALLER, CALLEE = 0x10000, 0x14000, 0x20000, 0x30000


def link(stub, cell, target):
    return records.record(33, struct.pack("<3Q", stub, cell, target))


def test_a_cell_whose_stub_was_reused_is_not_named_after_its_new_owner(site):
    def name(*later):
        call = b"\xff\x15" + struct.pack("<i", CELL - CALLER - 6)
        records.write(site.root / "cells.dump", records.header(),
                      records.load(1, STUB, b"stub", b"\xc3"),
                      records.load(2, CALLER, b"caller", call), *later)
        return calls(site.json("disasm", "./cells.dump", "caller")[0])[0]["function"]

    def callee(name, stub=STUB):
        return link(stub, CELL, CALLEE) + records.load(4, CALLEE, name, b"\xc3", time=3000)

    assert name(callee(b"f()[QuickJitted]")) == "f()"
    assert name(records.load(3, STUB, b"stub", b"\xc3", time=2000), callee(b"f()")) is None
    assert name(records.load(3, CALLER + 1, b"over", b"\xc3", time=2000), callee(b"f()")) is None
    assert name(callee(b"instance f()", stub=0)) is None, "a slot counts only from its caller"


def test_nodes_remapped_builtins_are_named_as_its_mappings_show(site):
    require("node")
    script = """
        function f(n) { const a = []; while (n--) a.push({ s: "k" + n }); return a.map(String); }
        %PrepareFunctionForOptimization(f); f(9); %OptimizeFunctionOnNextCall(f); f(9);
        console.log(process.pid, require("fs").readFileSync("/proc/self/maps", "utf8"));"""
    # Node does without a copy where the original happens to be near, or memory is scarce.
    for _ in range(5):
        pid, maps = site.ctl("run", "--", "node", "--allow-natives-syntax", "--short-builtin-calls",
                             "-e", script).stdout.split(" ", 1)
        (function,) = site.json("disasm", pid, "JS:[*]f *")
        if direct := [row for row in calls(function) if row["target"]]:
            break
    mappings = [[int(number, 16) for number in found]
                for found in re.findall(r"(\w+)-(\w+) r-xp (\w+) ", maps)]
    builtins = {row["name"]: int(row["address"], 16) for row in site.json("methods", pid)}

    def file_offset(address):
        return next(offset + address - start for start, end, offset in mappings
                    if start <= address < end)

    assert len({row["function"] for row in direct}) >= 3
    for row in direct:
        assert file_offset(int(row["target"], 16)) == file_offset(builtins[row["function"]])


@pytest.mark.parametrize("targets, expected", [
    ([0x40, 0x140, 0x1180], ["Builtin:0x40", "Builtin:0x140", "Builtin:0x1180"]),
    ([0x40, 0x140, 0x200], [None] * 3),
    ([0x40, 0x140, 0x1180, 0x1184], [None] * 4),
], ids=["one distance fits", "two fit", "none fits"])
def test_a_copy_of_the_builtins_is_named_only_if_its_place_is_certain(site, targets, expected):
    original, copy, code = 0x1000000, 0x7f0020000000, 0x7f0000000000
    body = b"".join(b"\xe8" + struct.pack("<i", copy + target - code - 5 * number)
                    for number, target in enumerate(targets, 1))
    records.write(site.root / "v8.dump", records.header(), *(
        records.load(1, original + start, b"Builtin:%#x" % start, b"\x90" * 32)
        for start in (0x40, 0x140, 0x200, 0x1040, 0x1140, 0x1180, 0x1200)
    ), records.load(2, code, b"JS:*f", body))

    (function,) = site.json("disasm", "./v8.dump", "JS:*f")
    assert [row["function"] for row in calls(function)] == expected


def java_method(name, address, code, *relocations, tier=4, class_base=0):
    frame = struct.pack("<7IiQI4BQ2I", 2, *[0] * 7, address, 1, tier, 1, 0, 0, class_base, 64, 0)
    table = b"".join(struct.pack("<I", kind << 24 | offset) for offset, kind in relocations)
    return wire.load(name, address, code, wire.section(5, frame + table))


def capture(site, *loads):
    with wire.Connection(site.socket) as client:
        name = client.greet(runtime="jvm", image=random.getrandbits(63)).capture
        for load in loads:
            client.send_record(load)
        assert client.flush().discarded == 0
    return name


def test_a_java_call_changes_only_if_both_runs_have_linked_it_to_different_methods(site, daemon):
    def run(target):
        call = b"\xe8" + struct.pack("<i", target - 0x10005) + b"\xc3\xc3"
        return capture(site, java_method(b"f()", 0x20000, b"\xc3"),
                       java_method(b"g()", 0x30000, b"\xc3"),
                       wire.load(b"resolve_static_call", 0x40000, b"\xc3"),
                       java_method(b"caller()", 0x10000, call, (0, 4)))

    f, g, unlinked, own_stub = map(run, (0x20000, 0x30000, 0x40000, 0x10006))

    assert [site.json("diff", f, other)["totals"]["changed"]
            for other in (unlinked, own_stub, g)] == [0, 0, 1]
    assert "+    call <g()>" in site.json("diff", f, g, "caller()")["methods"][0]["diff"]


def test_the_class_base_is_masked_in_either_width_and_other_numbers_are_not(site, daemon):
    def run(base, number=0x40000000):
        move = (b"\x49\xc7\xc3" + struct.pack("<i", -base) if base <= 1 << 31 else
                b"\x49\xbb" + struct.pack("<q", -base))
        code = move + b"\x4c\x03\xde\xb8" + struct.pack("<I", number) + b"\xc3"
        return capture(site, java_method(b"f()", 0x10000, code.ljust(len(code) + 7 & ~7, b"\xf4"),
                                         class_base=base))

    low, high, edited = run(0x40000000), run(0x99000000), run(0x99000000, 0x99000000)

    assert [site.json("diff", low, other)["totals"]["changed"]
            for other in (high, edited)] == [0, 1]


def test_relocations_that_do_not_fit_their_code_do_no_harm(site, daemon):
    chance = random.Random(17)
    pieces = [b"\xe8", b"\xe9", b"\xeb", b"\x48\xb8", b"\xb8\0", b"\0", b"\xff", b"\x05", b"\x0a",
              b"\xb8\0\0\x05\x05\xe8\0\0\0\0\xeb\xea"]
    name = capture(site, *(
        java_method(b"f%d" % number, number << 16,
                    b"".join(chance.choices(pieces, k=chance.randint(1, 20))),
                    *((chance.randrange(40), chance.randrange(19)) for _ in range(8)),
                    tier=3, class_base=0xff)
        for number in range(1, 500)))

    assert site.json("diff", name, name, "*")["totals"]["unchanged"] == 499


@pytest.mark.plain
def test_equal_runs_of_the_jvm_differ_in_nothing_and_an_edit_shows(site):
    require("javac")

    def compile_and_run(source, times):
        (site.root / "Compared.java").write_text(source)
        output_of("javac", "-J-XX:TieredStopAtLevel=1", "Compared.java", cwd=site.root)
        return [int(site.ctl("run", "--", "java", "-Xbatch", "-cp", ".", "Compared").stdout)
                for _ in range(times)]

    def changed(a, b):
        report = site.json("diff", a, b)
        assert report["totals"]["unchanged"] > 400
        # The JDK shuffles its immutable sets by a random constant, which is compiled in.
        return {(row["name"], row["opt_level"]) for row in report["methods"]
                if row["change"] == "changed" and "ImmutableCollections" not in row["name"]}

    source = (PROGRAMS / "Compared.java").read_text()
    first, second = compile_and_run(source, 2)
    (edited,) = compile_and_run(source.replace("0x9e3779b9", "0xd3d82a55"), 1)

    assert changed(first, second) == set()
    assert {("Compared.scale(int)", "Tier3"), ("Compared.scale(int)", "Tier4")} <= changed(
        first, edited)
    assert {name for name, _ in changed(first, edited)}.isdisjoint(
        {"Compared.patched(int)", "Compared.allocate(int)"})
    text = site.ctl("disasm", first, "Compared.*", "--all-versions", "--diffable").stdout
    for mask in ("oop", "metadata", "resolved later", "method", "virtual method", "entry"):
        assert f"<{mask}>" in text
