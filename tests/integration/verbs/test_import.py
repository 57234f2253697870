# SPDX-License-Identifier: MIT
"""jitdumpctl import, of jitdumps and perf maps."""
import fcntl
import os
import pathlib

import pytest

from harness import sampling
from harness.dump import Dump
from harness.records import CODE, PID, header, lines, load, move, record, unwinding, write
from harness.site import as_user, needs_root
from harness.stock import require_perf

MAP = "1000 1a int Main.run(int, é)\n7fab0000 f b\n"


def imported(site, *parts, name="file", **options):
    write(site.root / name, *parts)
    return site.json("import", name, **options)


def dump_of(site, result):
    return Dump(site.json("info", result["id"])["dump"])


def files_of(directory):
    return {path: (path.read_bytes(), path.stat().st_mode)
            for path in pathlib.Path(directory).iterdir()}


@pytest.mark.parametrize("machine, name", [(62, "x86-64"), (183, "arm64"), (3, "x86"), (40, "arm"),
                                           (243, "other")])
def test_dump_keeps_its_machine_clock_and_times(site, machine, name):
    write(site.root / "file", header(machine=machine, flags=1), load(2, time=70), load(1, time=50))
    capture = site.ctl("import", "file").stdout.strip()
    (site.root / "file").unlink()

    (row,) = site.json("list")
    assert (row["id"], row["pid"], row["state"], row["clock"]) == (capture, PID, "imported", "tsc")
    assert (row["loads"], row["lost"], row["lost_unknown"], row["began"]) == (2, 0, False, None)
    info = site.json("info", capture)
    assert (info["machine"], info["import"]["source"]) == (name, str(site.root / "file"))

    site.ctl("export", capture, "-o", "out")
    for dump in (Dump(row["dump"]), Dump(site.root / "out")):
        assert (dump.machine, dump.flags) == (machine, 1)
        assert [(f.time, f.name, f.code) for f in dump.loads] == \
            [(50, "f1", CODE), (70, "f2", CODE)]
    site.ctl("export", capture, "--clock", "monotonic", "-o", "out", status=1)


def test_moves_and_reuse_answer_as_the_bare_file_does(site):
    result = imported(site, header(), load(3, address=0x1000, time=20), load(1, time=10),
                      load(2, time=10), move(2, 0x2000, 0x5000, time=30),
                      load(4, address=0x2000, time=30), move(4, 0x2000, 0x6000, time=40))
    for capture in (result["id"], "file"):
        for address, time, name in [(0x1000, 19, "f1"), (0x1000, 20, "f3"), (0x2000, 29, "f2"),
                                    (0x2000, 30, "f4"), (0x5000, 99, "f2"), (0x6000, 99, "f4")]:
            assert site.json("lookup", capture, hex(address), "--time",
                             f"monotonic:{time}")["name"] == name
        site.ctl("lookup", capture, "2000", status=1)


@pytest.mark.parametrize("padding, entries", [
    (0, [(0, 1, b"a.c"), (8, 2, b"a.c")]),
    (0xdeadbeef, [(0x40, 1, b"a.c"), (0x48, 2, b"\xff")]),
    (0, [(-50, 1, b"a.c"), (8, 2, b"a.c"), (16, 0, b"")]),
], ids=["plain", "v8", "erlang"])
def test_lines_and_unwind_table_come_out_as_perf_wants_them(site, padding, entries):
    result = imported(site, header(padding=padding), lines(0x1000, *entries), unwinding(), load(1))
    (function,) = dump_of(site, result).loads
    assert function.lines == [(0x1000, "a.c", 1), (0x1008, "a.c", 2), (0x1010, "a.c", 2)]
    assert function.unwinding == unwinding()[16:]
    for capture in (result["id"], "file"):
        assert [site.json("lookup", capture, at)["line"] for at in ("1007", "1008")] == [1, 2]


@pytest.mark.parametrize("shift", [0, 0x40])
def test_lines_in_a_batch_before_their_loads(site, shift):
    def table(index):
        return lines(index * 0x1000, (shift, 11 * index, b"a.c"))

    # The table for 4 is of no function: the one that gets its address comes in a later batch.
    result = imported(site, header(), table(4), table(1), table(2), table(3), load(1), load(2),
                      load(3), table(5), load(5), load(4))
    for capture in (result["id"], "file"):
        assert [site.json("lookup", capture, f"{index}000")["line"]
                for index in range(1, 6)] == [11, 22, 33, None, 55]
        assert "a.c:22" in site.ctl("disasm", capture, "f2").stdout


def test_all_that_is_whole_is_kept(site):
    parts = [header(), load(1), load(2)[:60], load(3), b"not a record at all!", load(4),
             load(5, code=b""), move(9, 1, 2), record(3), load(6), load(7)[:-1]]
    offsets = write(site.root / "file", *parts)
    result = site.json("import", "file")
    assert dump_of(site, result).names == ["f1", "f3", "f4", "f6"]
    assert [(drop["offset"], drop["size"]) for drop in result["dropped"]] == \
        [(offsets[i], len(parts[i])) for i in (2, 4, 6, 7, 10)]

    row = site.capture(PID)
    assert (row["lost"], row["lost_unknown"]) == (3, True)
    assert f"60 bytes at offset {offsets[2]}" in site.ctl("import", "file").stderr


def test_function_outlives_its_bad_unwind_table(site):
    result = imported(site, header(), unwinding(header_first=True), load(1), bytes(4096))
    assert [(f.name, f.unwinding) for f in dump_of(site, result).loads] == [("f1", None)]
    assert ["unwind table" in drop["message"] for drop in result["dropped"]] == [True]


@pytest.mark.parametrize("content, cause", [
    (header(order=">"), "big-endian"),
    (header(version=2), "version 2"),
    (header()[:20], "header is cut short"),
    (header() + load(1)[:-1], "no whole function; at offset 40"),
    (b"", "is empty"),
    (b"\nhello, world\n", "line 2: it does not begin with a hexadecimal address"),
    *((MAP.encode(encoding), "UTF-16") for encoding in ("utf-16", "utf-16-le", "utf-16-be")),
])
def test_refusal_names_its_cause_and_leaves_nothing(site, content, cause):
    write(site.root / "file", content)
    assert cause in site.ctl("import", "file", status=1).stderr
    assert not site.state.exists()


@pytest.mark.parametrize("text", [
    MAP,
    MAP.rstrip(),
    "\ufeff" + MAP.replace("\n", "\r\n"),
    MAP.replace("\n", "\r"),
    "\n# by hand\n  0x0000000000001000\t0X1A \t int Main.run(int, é)  \n \n0x7FAB0000 0xF b\n\n",
    "1000 4 an earlier one\n" + MAP,
])
def test_map_as_people_write_it(site, text):
    result = imported(site, text.encode())
    assert result["dropped"] == []
    assert site.ctl("export", result["id"], "--format", "perf-map").stdout == MAP


def test_map_makes_up_no_code_and_no_time(site):
    result = imported(site, b"100000000 ffffffff huge\x1b\n", name="perf-77.map")
    function = site.json("lookup", 77, "1fffffffe")
    assert (function["name"], function["size"]) == ("huge\\x1b", 0xffffffff)
    assert function["bytes"] is function["begin"] is function["end"] is None

    info = site.json("info", result["id"])
    assert info["dump"] is info["clock"] is info["machine"] is info["seconds"] is None
    assert sum(len(content) for content, _ in files_of(result["path"]).values()) < 4096
    assert "no times" in site.ctl("lookup", 77, "100000000", "--time", "1", status=1).stderr
    assert "--format perf-map" in site.ctl("export", 77, "-o", "out", status=1).stderr


def test_bad_lines_of_a_map_are_named(site):
    bad = [b"1000 10", b"1000 zz f", b"-1 1 f", b"1000 0 f", b"1000 100000000 f", b"1000,10,f",
           b"ffffffffffffffff 2 f", b"10000000000001000 1 f", b"1000 1 f\0\0",
           b"1000 1 " + b"n" * 65537]
    result = imported(site, b"\n".join([b"2000 1 first", b"", *bad, b"3000 1 last"]))
    assert [drop["line"] for drop in result["dropped"]] == list(range(3, 3 + len(bad)))
    assert site.ctl("export", result["id"], "--format", "perf-map").stdout == \
        "2000 1 first\n3000 1 last\n"
    assert [(row["pid"], row["lost"]) for row in site.json("list")] == [(None, len(bad))]


def test_daemon_leaves_an_import_alone(site):
    puppet = site.puppet()
    results = [imported(site, header(pid=puppet.pid), load(1)),
               imported(site, MAP.encode(), name=f"perf-{puppet.pid}.map")]
    before = [files_of(result["path"]) for result in results]
    assert site.json("info", puppet.pid)["id"] == results[1]["id"]

    daemon = site.start_daemon()
    assert puppet("open", "puppet", 0, 10_000) == 0
    assert site.json("vacuum")["removed_captures"] == 0
    assert site.json("info", puppet.pid)["state"] == "running"
    daemon.stop()
    assert [files_of(result["path"]) for result in results] == before


@needs_root
def test_failed_or_killed_import_leaves_no_capture(site):
    write(site.root / "file", header(), *(load(i, code=CODE * 4096) for i in range(1, 100)))
    site.state.mkdir()
    full = site.run("unshare", "-m", "sh", "-c",
                    'mount -t tmpfs -o size=3m none state && ! "$0" import file && ls state/*',
                    site.program("jitdumpctl"))
    assert "No space left" in full.stderr and full.stdout == ""

    site.ctl("import", "file", wrapper=["prlimit", "--fsize=3000000", "--core=0"], status=-25)
    (staging,) = site.state.glob("*/*")
    assert site.json("list") == []

    lock = os.open(staging, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    site.ctl("import", "file")
    assert staging.exists()
    os.close(lock)
    site.ctl("import", "file")
    assert not staging.exists()


@needs_root
def test_user_stores_at_home(site):
    home = site.root / "home"
    home.mkdir()
    os.chown(home, 5001, 5001)
    user = {"wrapper": as_user(5001), "env": {"HOME": str(home), "JITDUMP_STATE_DIR": ""}}
    result = imported(site, MAP.encode(), **user)
    assert result["path"].startswith(f"{home}/.local/state/jitdump/")
    assert site.json("lookup", result["id"], "7fab0000", **user)["name"] == "b"
    assert "JITDUMP_STATE_DIR" in site.ctl("import", "file", wrapper=as_user(5001), status=1).stderr


@needs_root
def test_what_root_imports_stays_the_services_to_remove(site):
    site.state.mkdir()
    os.chown(site.state, 5002, 5002)
    result = imported(site, header(), load(1))
    site.run(*as_user(5002), "rm", "-rf", result["path"])
    assert site.json("list") == []


SPINNER = """if True:
    import ctypes, mmap, os, time
    memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
    memory.write(bytes.fromhex("48ffcf75fbc3"))
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    print(os.getpid(), address, time.monotonic_ns())
    ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(200_000_000)
"""


@pytest.mark.parametrize("options", ["", "-k mono"])
def test_inject_uses_an_import_only_when_told(site, options):
    require_perf()
    pid, address, time = map(int, site.run(
        *f"perf record -q -N -e cpu-clock -o perf.data {options} --".split(),
        "/usr/bin/python3", "-c", SPINNER).stdout.split())
    dump = imported(site, header(pid=pid), load(1, address, b"spin", time=time))
    symbols = imported(site, b"%x 6 spin" % address, name=f"perf-{pid}.map")

    site.ctl("inject", "-o", "plain")
    assert sampling.hottest(site, "plain")[pid] != "spin"
    site.ctl("inject", "-o", "named", "--capture", dump["id"])
    assert sampling.hottest(site, "named")[pid] == "spin"
    assert "perf map" in site.ctl("inject", "-o", "no", "--capture", symbols["id"], status=1).stderr


def test_lookup_in_a_perf_map_suggests_import(site):
    (site.root / "perf-77.map").write_text("7f00 10 f\n")
    assert "jitdumpctl import" in site.ctl("lookup", "perf-77.map", "7f00", status=1).stderr


def test_list_puts_an_import_where_it_was_made(site, daemon):
    first = imported(site, header(pid=9), load(1))["id"]
    live = site.capture(site.client().pid)["id"]
    last = imported(site, header(pid=1), load(1))["id"]
    assert [row["id"] for row in site.json("list")] == [first, live, last]
