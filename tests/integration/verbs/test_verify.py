# SPDX-License-Identifier: MIT
"""jitdumpctl verify, on files with one flaw each and on those of real runtimes."""
import os
import pathlib

import pytest

from harness import runtimes, wire
from harness.dump import Dump
from harness.records import CODE, header, lines, load, move, record, unwinding, write
from harness.stock import require

WHOLE = [(0, 1, b"a.c"), (len(CODE), 1, b"a.c")]

# The kind, which part has it, how many loads are whole, and the parts that follow the header.
PROBLEMS = [
    ("cut-short", 2, 1, [load(1), load(2)[:-1]]),
    ("cut-short", 2, 1, [load(1), load(2)[:5]]),
    ("torn", 2, 3, [load(1), load(2)[:60], load(3), load(4)]),
    ("torn", 2, 2, [load(1), load(2)[:-3], load(3)]),
    ("torn", 2, 2, [load(1), load(2, code=CODE * 100)[:80], load(3)]),
    ("garbage", 2, 2, [load(1), b"not a record at all!", load(2)]),
    ("garbage", 2, 2, [load(1), bytes(100), load(2)]),
    ("early-end", 2, 2, [load(1), record(9), load(2)]),
    ("early-close", 2, 2, [load(1), record(3), load(2)]),
    ("malformed", 1, 1, [load(1, size=17), load(2)]),
    ("malformed", 1, 1, [record(0, b"x" * 50), load(2)]),
    ("malformed", 1, 0, [load(1, address=2**64 - 8)]),
    ("malformed", 1, 1, [lines(0x1000, *WHOLE, count=3), load(1)]),
    ("malformed", 1, 1, [record(4, b"\xff" * 24), load(1)]),
    ("malformed", 2, 1, [load(1), record(1, b"short")]),
    ("padded-load", 1, 1, [load(1, size=12)]),
    ("no-code", 1, 1, [load(1, code=b"")]),
    ("no-thread", 1, 1, [load(1, tid=0)]),
    ("index-reused", 2, 2, [load(1), load(1, address=0x5000)]),
    ("move-unmatched", 2, 1, [load(1), move(2, 0x1000, 0x2000)]),
    ("lines-misplaced", 1, 1, [lines(0x2000, *WHOLE), load(1)]),
    ("unwind-order", 1, 1, [unwinding(header_first=True), load(1)]),
]

NOTES = [
    ("tsc", [header(flags=1), load(1)]),
    ("long-header", [header(size=48), load(1)]),
    ("zero-tail", [header(), load(1), bytes(4096)]),
    ("unknown-record", [header(), record(9, b"body"), load(1)]),
    ("close", [header(), load(1), record(3)]),
    ("move", [header(), load(1), move(1, 0x1000, 0x2000)]),
    ("out-of-order", [header(), load(1), load(2, time=999)]),
    ("other-pid", [header(), load(1, pid=7)]),
    ("name", [header(), load(1, name=b"\xe9")]),
    ("table-unused", [header(), lines(0x1000, *WHOLE), lines(0x1000, *WHOLE), load(1)]),
    ("lines-shifted", [header(padding=0xdeadbeef), lines(0x1000, (0x40, 1, b"a.c")), load(1)]),
    ("lines-outside", [header(), lines(0x1000, (-50, 1, b"a.c"), *WHOLE), load(1)]),
    ("lines-unsorted", [header(), lines(0x1000, WHOLE[0], (8, 2, b"a.c"), *WHOLE), load(1)]),
    ("lines-late", [header(), lines(0x1000, (4, 1, b"a.c"), WHOLE[1]), load(1)]),
    ("lines-open", [header(), lines(0x1000, WHOLE[0]), load(1)]),
    ("lines-same-file", [header(), lines(0x1000, WHOLE[0], (16, 2, b"\xff")), load(1)]),
    ("unwind-unmapped", [header(), unwinding(mapped=False), load(1)]),
    ("unwind-tail", [header(), load(2, address=0x1020), unwinding(), load(1)]),
]


def found(report, key="problems"):
    return [(entry["kind"], entry["offset"]) for entry in report[key]]


def test_clean_file_has_nothing_to_say(site):
    write(site.root / "file", header(), lines(0x1000, *WHOLE), unwinding(), load(1),
          load(2, code=bytes(64)))
    assert site.json("verify", "file") == {"valid": True, "clock": "monotonic", "loads": 2,
                                           "problem_count": 0, "problems": [], "notes": []}


@pytest.mark.parametrize("kind, part, loads, parts", PROBLEMS, ids=[row[0] for row in PROBLEMS])
def test_problem_is_found_at_its_offset(site, kind, part, loads, parts):
    offsets = write(site.root / "file", header(), *parts)
    report = site.json("verify", "file", status=1)
    assert found(report) == [(kind, offsets[part])]
    assert (report["valid"], report["loads"]) == (False, loads)
    assert "perf" in report["problems"][0]["message"]


@pytest.mark.parametrize("content, kind, offset, words", [
    (b"", "header", 0, "empty"),
    (b"\x7fELF" + bytes(60), "header", 0, "magic"),
    (b"1000 10 f\n", "header", 0, "perf map"),
    (header()[:30], "header", 0, "cut short"),
    (header(order=">"), "big-endian", 0, "big-endian"),
    (header(version=2), "header-refused", 4, "version is 2"),
    (header(flags=2), "header-refused", 32, "0x2"),
])
def test_problem_in_the_header(site, content, kind, offset, words):
    write(site.root / "file", content)
    assert found(site.json("verify", "file", status=1)) == [(kind, offset)]
    assert words in site.ctl("verify", "file", status=1).stdout


@pytest.mark.parametrize("kind, parts", NOTES, ids=[row[0] for row in NOTES])
def test_quirk_is_only_a_note(site, kind, parts):
    write(site.root / "file", *parts)
    assert [note["kind"] for note in site.json("verify", "file")["notes"]] == [kind]


def test_output_stays_short(site):
    write(site.root / "file", header(), *(load(i, pid=7, tid=0) for i in range(1, 5001)))
    report = site.json("verify", "file", status=1)
    assert (report["problem_count"], len(report["problems"])) == (5000, 1000)
    assert [(note["offset"], note["count"]) for note in report["notes"]] == [(40, 5000)]


def test_capture_is_held_against_its_sidecar(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.load(b"f", 0x1000, CODE, wire.lines((4, b"a.c", 2))))
        client.flush()
    capture = site.capture(os.getpid())
    for name in (capture["id"], capture["pid"], capture["path"], capture["dump"]):
        report = site.json("verify", name)
        assert report["loads"] == 1 and {note["kind"] for note in report["notes"]} <= {"tsc"}

    dump = pathlib.Path(capture["dump"])
    dump.write_bytes(dump.read_bytes()[:40] + bytes(dump.stat().st_size - 40))
    assert found(site.json("verify", capture["id"], status=1)) == [("sidecar", 40)]


def test_missing_file_is_a_failure_without_a_report(site):
    result = site.ctl("verify", "--json", "absent", status=1)
    assert result.stdout == "" and "No such file" in result.stderr


SQUARE = "int square(int x) {\n\n  return x * x;\n}\nint main(void) { return square(0); }\n"
HOT = "function hot(n) {\n let s = 0; while (n--) s += n % 7; return s }\n" \
      "for (let i = 0; i < 300; i++) hot(1e4)"


def stock_dump(site, runtime):
    """The dump that a runtime writes by itself, and a function's name if it has lines."""
    require(runtime)
    if runtime == "node":
        (site.root / "hot.js").write_text(HOT)
        site.run("node", "--perf-prof", "--no-concurrent-recompilation", "hot.js")
        return next(site.root.glob("jit-*.dump")), "hot "
    if runtime == "lli":
        (site.root / "square.c").write_text(SQUARE)
        site.run("clang", "-g", "-S", "-emit-llvm", "square.c")
        site.run("lli", "--jit-kind=mcjit", "square.ll", env={"JITDUMPDIR": str(site.root)})
        return next(site.root.glob(".debug/jit/*/*.dump")), "square"

    command = {
        "erl": ["+JPperf", "dump", "-noshell", "-eval", "io:put_chars(os:getpid()), halt()."],
        "php": ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M",
                "-dopcache.jit_debug=32", "-r", "echo getmypid();"],
    }[runtime]
    return take_from_tmp(site, runtime, *command), "lists:reverse/1" if runtime == "erl" else None


def take_from_tmp(site, *command):
    """The command prints its pid."""
    pid = int(site.run(*command).stdout)
    written, path = pathlib.Path(f"/tmp/jit-{pid}.dump"), site.root / "stock.dump"
    path.write_bytes(written.read_bytes())
    written.unlink()
    pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    return path


def test_dotnet_is_valid_once_it_leaves_its_stubs_out(site):
    site.run(*runtimes.csharp("Idle"),
             env={"DOTNET_PerfMapEnabled": "1", "DOTNET_PerfMapStubGranularity": "4",
                  "DOTNET_PerfMapJitDumpPath": str(site.root)})
    (dump,), (symbols,) = site.root.glob("jit-*.dump"), site.root.glob("perf-*.map")
    assert site.json("import", dump)["loads"] == site.json("verify", dump)["loads"] > 100
    assert site.json("import", symbols)["loads"] == symbols.read_text().count("\n") > 0


def test_cpython_is_valid(site):
    path = take_from_tmp(site, runtimes.new_python(), "-Xperf_jit", "-Sc",
                         "import os; print(os.getpid())")
    assert site.json("verify", path)["loads"] > 50
    loads = Dump(site.json("info", site.json("import", path)["id"])["dump"]).loads
    assert all(load.name.startswith("py::") and load.unwinding for load in loads)


@pytest.mark.parametrize("runtime", ["node", "lli", "erl", "php"])
def test_stock_dump_is_valid_and_its_import_has_no_quirk(site, runtime):
    path, name = stock_dump(site, runtime)
    report = site.json("verify", path)
    assert report["loads"] > 1 and 0 < len(report["notes"]) < 5

    imported = site.json("import", path)
    assert (imported["loads"], imported["dropped"]) == (report["loads"], [])
    assert site.json("verify", imported["id"])["notes"] == []

    if name:
        loads = Dump(site.json("info", imported["id"])["dump"]).loads
        function = next(load for load in loads if name in load.name and load.lines)
        for address, file, line in function.lines[:-1][:5]:
            bare = site.json("lookup", path, hex(address), "--time", f"monotonic:{function.time}")
            assert (bare["file"], bare["line"]) == ((file, line) if line else (None, None))
        if runtime == "lli":
            assert [line for _, _, line in function.lines][:2] == [1, 3]
