# SPDX-License-Identifier: MIT
"""`jitdumpctl export`, read by the strict reader and by stock perf."""
import os
import pathlib
import pty
import subprocess

import pytest

from harness.dump import Dump
from harness.puppet import PAGE
from harness.sampling import hottest, sample, stock_inject
from harness.stock import require_perf
from test_unwind import SIZE, SPIN, Jit, eh_frame

# Far above the error of a conversion, in ticks or nanoseconds.
SLACK = 20_000


def export(site, capture, *options):
    site.ctl("export", capture, "-o", "out.dump", *options)
    dump = Dump(site.root / "out.dump")
    assert dump.is_in_time_order()
    return dump


def perf_map(site, capture, *options):
    text = site.ctl("export", capture, "--format", "perf-map", *options).stdout
    rows = (line.split(" ", 2) for line in text.splitlines())
    return [(int(address, 16), int(size, 16), name) for address, size, name in rows]


@pytest.fixture
def story(site, daemon):
    """A client, its memory, and an instant after each of three steps."""
    puppet = site.client()
    base, instants = puppet("map", PAGE), []

    def mark():
        puppet.flush()
        instants.append(f"monotonic:{puppet.now()}")
        puppet.flush()

    puppet.function("lasting", address=base + 512)
    puppet.function("early", address=base)
    mark()
    puppet("unload", base)
    puppet.function("middle", 32, address=base + 64)
    mark()
    puppet.function("late one", address=base + 80)
    mark()
    return puppet, base, instants


@pytest.mark.parametrize("stored", "01")
@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
def test_either_clock_from_either(site, daemon, stored, clock):
    puppet = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": stored})
    address = puppet("map", PAGE)
    puppet("line", "a.js", 0, 7)
    puppet("fill", address, 16, 0x90)
    puppet("load_code", "lined", address, 16)
    before, after = puppet.ticks if clock == "tsc" else puppet.ns

    dump = export(site, puppet.pid, "--clock", clock)
    (load,) = dump.loads
    assert (dump.pid, dump.flags) == (puppet.pid, clock == "tsc")
    assert before - SLACK <= load.time <= after + SLACK
    assert (load.name, load.address, load.code) == ("lined", address, b"\x90" * 16)
    assert load.lines == [(address, "a.js", 7), (address + 16, "a.js", 7)]
    assert export(site, puppet.pid).flags == int(stored)


def test_windows_and_instants(site, story):
    puppet, _, (first, second, third) = story
    for options, names in [
        ((), ["lasting", "early", "middle", "late one"]),
        (("--to", first), ["lasting", "early"]),
        (("--from", first, "--to", second), ["lasting", "early", "middle"]),
        (("--from", second), ["lasting", "middle", "late one"]),
        (("--time", second), ["lasting", "middle"]),
        (("--live",), ["lasting", "late one"]),
    ]:
        assert export(site, puppet.pid, *options).names == names, options
    assert "later than" in site.ctl("export", puppet.pid, "--from", third, "--to", first,
                                    status=1).stderr


def test_perf_map_is_of_one_instant(site, story):
    puppet, base, (_, second, _) = story
    lasting = (base + 512, 16, "lasting")
    assert perf_map(site, puppet.pid, "--time", second) == [(base + 64, 32, "middle"), lasting]
    puppet.exit()
    assert perf_map(site, puppet.pid) == [(base + 80, 16, "late one"), lasting]


def test_late_report_is_put_in_order(site, daemon):
    jit = Jit(site)
    earlier = jit.puppet.now()
    jit.put("second", jit.base)
    jit.put("first", jit.base + 256, time=earlier)
    assert export(site, jit.puppet.pid).names == ["first", "second"]


def test_child_has_its_inherited_code(site, story):
    child = story[0].fork()
    child.function("own")
    dump = export(site, child.pid)
    assert (dump.pid, sorted(dump.names)) == (child.pid, ["lasting", "late one", "own"])


def test_unwind_table_never_covers_a_live_neighbour(site, daemon):
    jit = Jit(site)
    jit.put("neighbour", jit.base + SIZE)
    jit.put("gone", jit.base + 1024 + SIZE)
    jit.puppet("unload", jit.base + 1024 + SIZE)
    for name, address in ("crowded", jit.base), ("roomy", jit.base + 1024):
        jit.put(name, address, table=eh_frame(address, SPIN))
    loads = export(site, jit.puppet.pid).loads
    assert len(loads) == 4 and [load.name for load in loads if load.unwinding] == ["roomy"]


def test_foreign_dump(site, story):
    puppet, base, _ = story
    path = site.root / "foreign.dump"
    original = export(site, puppet.pid).path.read_bytes().replace(b"late one", b"late\none")
    path.write_bytes(original)
    other = "monotonic" if Dump(path).flags else "tsc"

    assert (base + 80, 16, r"late\x0aone") in perf_map(site, path)
    assert "does not tell" in site.ctl("export", path, "--clock", other, status=1).stderr
    assert "is the input" in site.ctl("export", path, "-o", path, status=1).stderr
    assert path.read_bytes() == original


def test_stock_inject_reads_a_converted_dump(site, daemon):
    require_perf()
    puppet = site.client(env={"JITDUMP_USE_ARCH_TIMESTAMP": "1"})
    recording = sample(site, [(puppet, puppet.loop("converted"))], "-k", "mono")
    marked = site.capture(puppet.pid)["dump"]
    dump = export(site, puppet.pid, "--clock", "monotonic")
    puppet.exit()
    daemon.stop()
    dump.path.replace(marked)
    assert hottest(site, stock_inject(site, recording)) == {puppet.pid: "converted"}


def test_stock_perf_reads_the_map(site, daemon):
    require_perf()
    puppet = site.client()
    recording = sample(site, [(puppet, puppet.loop("mapped"))])
    path = pathlib.Path(f"/tmp/perf-{puppet.pid}.map")
    try:
        site.ctl("export", puppet.pid, "--format", "perf-map", "-o", path)
        assert hottest(site, recording) == {puppet.pid: "mapped"}
    finally:
        path.unlink(missing_ok=True)


def test_binary_goes_to_a_pipe_but_not_to_a_terminal(site, story):
    command = site.program("jitdumpctl"), "export", story[0].pid
    piped = site.run(*command, text=False).stdout
    assert export(site, story[0].pid).path.stat().st_size == len(piped)

    ours, theirs = pty.openpty()
    with open(ours), open(theirs, "w") as terminal:
        assert "terminal" in site.run(*command, stdout=terminal, status=2).stderr
        site.run(*command, "--format", "perf-map", stdout=terminal)
        assert b"late one" in os.read(ours, 4096)


def test_failed_write_keeps_the_earlier_file(site, story):
    (site.root / "out").write_text("earlier")
    limited = "sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "sh"
    result = site.ctl("export", story[0].pid, "-o", "out", wrapper=limited, status=1,
                      stdin=subprocess.DEVNULL)
    assert "File too large" in result.stderr
    assert [path.read_text() for path in site.root.glob("out*")] == ["earlier"]


@pytest.mark.parametrize("options, cause", [
    ("--format elf", "--format takes"),
    ("--clock perf", "--clock takes"),
    ("--to soon", "--to takes"),
    ("--live --from 1", "one instant"),
    ("--format perf-map --to 1", "one instant"),
    ("--format perf-map --clock tsc", "no times"),
])
def test_wrong_usage(site, options, cause):
    assert cause in site.ctl("export", "1", *options.split(), status=2).stderr
