# SPDX-License-Identifier: MIT
"""`jitdumpctl diff`, on dumps made to measure and on two runs of Node."""
import struct

import pytest

from harness import records
from harness.stock import require

NOP, RET = b"\x90", b"\xc3"
INC, DEC = b"\xff\xc0", b"\xff\xc8"
LOOP = INC * 10 + b"\x75\xea"  # 22 bytes, with a jnz back to the first
COMPILE_NS_KNOWN = 1 << 3


def method(name, code=RET, index=0, tier="", ns=None, address=None):
    def make(number):
        statistics = struct.pack("<Q32s7Q", index, tier.encode(),
                                 0 if ns is None else COMPILE_NS_KNOWN, 0, 0, 0, ns or 0, 0, 0)
        return records.record(31, statistics) + records.load(number, address, name.encode(), code)
    return make


def sized(name, size, **facts):
    return method(name, NOP * (size - 1) + RET, **facts)


def dump(site, name, methods, **header):
    records.write(site.root / name, records.header(**header),
                  *(make(number) for number, make in enumerate(methods, 1)))
    return site.root / name


def diff(site, a, b, *arguments):
    return site.json("diff", dump(site, "a.dump", a), dump(site, "b.dump", b), *arguments)


def rows(report):
    return [(row["change"], row["name"], row["code_bytes_delta"]) for row in report["methods"]]


def test_changes_come_largest_first_and_a_missing_method_shifts_nothing(site):
    a = [sized("gone", 30), sized("same", 9), sized("shrank", 60), method("edited", INC + RET),
         sized("grew", 10)]
    b = [sized("same", 9), sized("shrank", 10), method("edited", DEC + RET), sized("new", 40),
         sized("grew", 15)]
    report = diff(site, a, b)

    assert rows(report) == [("changed", "shrank", -50), ("added", "new", 40),
                            ("removed", "gone", -30), ("changed", "grew", 5),
                            ("changed", "edited", 0)]
    assert report["totals"] == {"added": 1, "removed": 1, "changed": 3, "unchanged": 1,
                                "code_bytes_a": 112, "code_bytes_b": 77,
                                "compile_time_a": None, "compile_time_b": None}
    assert rows(diff(site, a, b, "--all"))[5:] == [("unchanged", "same", 0)]
    text = site.ctl("diff", "./a.dump", "./b.dump").stdout
    assert ["changed", "60", "10", "-50", "shrank"] in map(str.split, text.splitlines())


@pytest.mark.parametrize("a, b, expected", [
    pytest.param([(1, "f", "", 10), (2, "f", "", 20)], [(2, "f", "", 21), (1, "f", "", 12)],
                 [("changed", "f", 2), ("changed", "f", 1)], id="overloads by index"),
    pytest.param([(1, "f", "low", 10)], [(1, "f", "high", 12)], [("changed", "f", 2)],
                 id="index across tiers"),
    pytest.param([(0, "f", "low", 10)], [(0, "f", "high", 12)],
                 [("added", "f", 12), ("removed", "f", -10)], id="zero is no index"),
    pytest.param([(1, "f", "", 10), (2, "g", "", 20)], [(1, "g", "", 20), (2, "f", "", 10)], [],
                 id="names disagree"),
    pytest.param([(1, "f", "low", 10), (1, "f", "high", 20)], [(1, "f", "high", 20)],
                 [("removed", "f", -10)], id="index is not unique"),
    pytest.param([(0, "f", "", 10), (0, "f", "", 20), (0, "f", "", 30), (0, "f", "", 40)],
                 [(0, "f", "", 20), (0, "f", "", 13), (0, "f", "", 31)],
                 [("removed", "f", -40), ("changed", "f", 3), ("changed", "f", 1)],
                 id="equal code, then order"),
    pytest.param([(0, "L/0x00007fae9c001000.run()", "", 10)],
                 [(0, "L/0x00007f1234001400.run()", "", 10)], [], id="hidden class"),
    pytest.param([(0, "A$$Lambda$3/0x00007fae9c001000.run()", "", 10)],
                 [(0, "A$$Lambda$14/0x00007f1234001400.run()", "", 10)], [], id="lambda"),
    pytest.param([(0, "A$$Lambda$1.977993101.run()", "", 9), (0, "LambdaForm$MH.55.f()", "", 9)],
                 [(0, "A$$Lambda$2.1020391880.run()", "", 9), (0, "LambdaForm$MH.7.f()", "", 9)],
                 [], id="JDK 11"),
    pytest.param([(0, "A$1.run() a.1.js", "", 10)], [(0, "A$2.run() a.2.js", "", 12)],
                 [("added", "A$2.run() a.2.js", 12), ("removed", "A$1.run() a.1.js", -10)],
                 id="other numbers count"),
])
def test_lining_up(site, a, b, expected):
    runs = ([sized(name, size, index=index, tier=tier) for index, name, tier, size in run]
            for run in (a, b))

    assert rows(diff(site, *runs)) == expected


def test_many_compilations_of_one_name_pair_by_their_code(site):
    a = [method("stub", b"\xb0%c\xb4%c" % divmod(n, 256) + RET) for n in range(30_000)]
    report = diff(site, a, a[:0:-1])

    assert [(row["change"], row["a"]["address"]) for row in report["methods"]] == [
        ("removed", "0x1000")]


def test_same_code_elsewhere_is_unchanged(site):
    def run(address, callee, pointer):
        code = (b"\xe8" + struct.pack("<i", callee - address - 5)
                + b"\x48\xb8" + struct.pack("<Q", pointer)
                + b"\x49\x8d\x9d" + struct.pack("<i", -(pointer & 0x3fffffff))  # lea rbx, [r13-N]
                + RET)
        return [method("callee", address=callee), method("caller", code, address=address)]

    report = diff(site, run(0x7f0000010000, 0x7f0000020000, 0x7f1122334450),
                  run(0x7e0000550000, 0x7e0000110000, 0x7e5544332210))

    assert (rows(report), report["totals"]["unchanged"]) == ([], 2)


def test_compile_time_is_shown_but_changes_no_method(site):
    a = [*(sized(f"f{n}", 4, ns=1000) for n in range(12)), sized("g", 4, ns=900), sized("h", 4)]
    b = [*(sized(f"f{n}", 4, ns=1000 + n) for n in range(12)), sized("g", 6, ns=400),
         sized("h", 5, ns=7)]
    report = diff(site, a, b)

    assert [(row["name"], row["compile_time_delta"]) for row in report["methods"]] == [
        ("g", -500e-9), ("h", None)]
    assert [row["name"] for row in report["retimed"]] == [f"f{n}" for n in range(11, 1, -1)]
    assert (report["totals"]["compile_time_a"], report["totals"]["compile_time_b"]) == (
        12900e-9, 12466e-9)
    text = site.ctl("diff", "./a.dump", "./b.dump").stdout
    assert " -500 ns " in text and "Unchanged methods whose compile time moved most:" in text


def calling(callee, address, target):
    call = b"\xe8" + struct.pack("<i", target - address - 5)
    return [method(callee, address=target), method("caller", call + RET, address=address)]


def test_the_address_of_a_hidden_class_changes_no_caller(site):
    a = calling("L/0x00007fae9c001000.run()", 0x10000, 0x20000)
    b = calling("L/0x00007f1234001400.run()", 0x10000, 0x30000)

    assert rows(diff(site, a, b)) == []
    assert site.ctl("disasm", "./a.dump", "*", "--diffable").stdout.count("L.run()") == 2


def test_name_finds_equal_bytes_with_another_callee(site):
    a, b = (calling(callee, 0x10000, 0x20000) for callee in "fg")
    (row,) = diff(site, a, b, "caller")["methods"]

    assert row["change"] == "changed" and "+    call <g>" in row["diff"]


def test_partners_of_different_tiers_show_both(site):
    a, b = (dump(site, f"{tier}.dump", [method("f", index=1, tier=tier)])
            for tier in ("base", "opt"))

    assert " base -> opt " in site.ctl("diff", a, b, "--all").stdout


def test_a_torn_dump_gets_a_warning_from_each_verb(site):
    whole = dump(site, "whole.dump", [method("f"), method("g")])
    torn = site.root / "torn.dump"
    torn.write_bytes(whole.read_bytes()[:-2])

    for verb, *rest in (["diff", whole], ["methods"], ["disasm", "f"]):
        assert "lost or torn" in site.ctl(verb, torn, *rest).stderr
        assert site.ctl(verb, whole, *rest).stderr == ""
    assert site.ctl("methods", whole, "--limit", "0").stderr == ""


@pytest.mark.parametrize("address, code, expected", [
    (0x20030, LOOP, [(0, 48, 1, 2)]),
    (0x11000, LOOP, []),
    (0x10000, NOP * 48 + LOOP, [(0, 48, 1, 2)]),
    (0x10030, NOP * 16 + LOOP, []),
    (0x10000, INC + b"\x75\xfc" + LOOP, [(0, 4, 1, 1)]),
], ids=["at 48", "moved by 4096", "pushed along", "padded", "after a new loop"])
def test_loop_alignment(site, address, code, expected):
    report = diff(site, [method("f", LOOP + RET, address=0x10000)],
                  [method("f", code + RET, address=address)])

    assert [(loop["a"]["start_mod_64"], loop["b"]["start_mod_64"], loop["a"]["chunks_64"],
             loop["b"]["chunks_64"]) for loop in report["loops"]] == expected
    assert report["totals"]["unchanged"] == (code == LOOP)


def test_jump_to_itself_is_no_loop(site):
    a, b = ([method("stub", b"\xeb\xfe", address=address)] for address in (0x10000, 0x10030))

    assert diff(site, a, b)["loops"] == []


def test_name_gives_a_unified_diff_of_the_code(site):
    a = [method("sum", NOP + INC + RET), method("same"), method("other", INC + RET)]
    b = [method("new"), method("same"), method("sum", NOP + DEC + RET)]
    (row,) = diff(site, a, b, "sum")["methods"]

    assert row["diff"][:2] == ["--- a/sum 0x1000", "+++ b/sum 0x3000"]
    assert [[line[0], *line[1:].split()] for line in row["diff"][2:] if line[0] in "+-"] == [
        ["-", "inc", "eax"], ["+", "dec", "eax"]]
    assert site.ctl("diff", "./a.dump", "./b.dump", "sum").stdout.endswith(
        "\n".join(row["diff"]) + "\n")
    assert rows(diff(site, a, b, "same")) == [("unchanged", "same", 0)]
    assert diff(site, a, b, "new")["methods"][0]["diff"][0] == "--- /dev/null"
    assert diff(site, a, b, "other")["methods"][0]["diff"][1] == "+++ /dev/null"
    assert len(diff(site, a, b, "s*")["methods"]) == 2
    assert "other" in site.ctl("diff", "./a.dump", "./b.dump", "othre", status=1).stderr


def test_other_machine_is_compared_by_size(site):
    a = dump(site, "a.dump", [sized("f", 4), sized("g", 4)])
    b = dump(site, "b.dump", [method("f", bytes(4)), method("g", bytes(8))], machine=183)
    report = site.json("diff", a, b)

    assert (report["compared"], rows(report)) == ("sizes", [("changed", "g", 4)])
    assert "different machine" in site.ctl("diff", a, b).stdout
    assert "different machine" in site.ctl("diff", a, b, "f", status=1).stderr


def test_perf_map_is_compared_by_size(site):
    (site.root / "perf-7.map").write_text("5000 4 f\n6000 8 g\n")
    site.ctl("import", "perf-7.map")
    a = dump(site, "a.dump", [sized("f", 4), sized("g", 4)])
    report = site.json("diff", a, 7)

    assert (report["compared"], rows(report)) == ("sizes", [("changed", "g", 4)])
    assert "no code bytes" in site.ctl("diff", a, 7, "f", status=1).stderr


def test_empty_dump_and_mistakes(site):
    assert rows(diff(site, [], [sized("f", 3)])) == [("added", "f", 3)]
    assert rows(diff(site, [], [])) == []
    assert "diff takes" in site.ctl("diff", "./a.dump", status=2).stderr
    assert "missing.dump" in site.ctl("diff", "./a.dump", "./missing.dump", status=1).stderr


def test_two_runs_of_node_differ_in_the_edited_function(site):
    require("node")
    site.install_adapters()
    pids = []
    for operator in "+^":
        (site.root / "app.js").write_text(f"""
            function edited(n) {{ return (n {operator} 77) | 0; }}
            function kept(n) {{ let s = 0; while (n--) s = (s + n) | 0; return s; }}
            for (const f of [edited, kept]) {{
                %PrepareFunctionForOptimization(f); f(3); %OptimizeFunctionOnNextCall(f); f(3);
            }}
            console.log(process.pid);""")
        pids.append(int(site.ctl("run", "--", "node", "--allow-natives-syntax", "app.js").stdout))
    report = site.json("diff", *pids)
    (edited,) = site.json("diff", *pids, "JS:[*]edited *")["methods"]

    assert report["totals"]["unchanged"] > 100
    assert [name.split()[0] for _, name, _ in rows(report) if "app.js" in name] == ["JS:*edited"]
    assert any(line.startswith("+") and "xor" in line for line in edited["diff"])
