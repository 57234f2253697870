# SPDX-License-Identifier: MIT
"""Which samples `jitdumpctl report` counts, and which names it gives them."""
import contextlib
import os
import pathlib
import pty
import shutil
import struct
import tarfile

import pytest

from harness import perfdata
from harness.puppet import PAGE
from harness.reports import (DEFERRED, KERNEL, USER, assert_report_agrees_with_perf, folded,
                             jit_leaves, made_up, made_up_sample)
from harness.sampling import recording, sample, samples
from harness.site import temporary_site

LOOP_SIZE = 6
RING = 65536
LOST = "[unknown: records lost]"


def run(puppet, address):
    puppet("run_loop", address, 30)


def unreported_loop(puppet):
    address = puppet("map", PAGE)
    puppet("make_loop", address)
    return address


@pytest.fixture(scope="module")
def eventful():
    """A raw recording `perf.data` of all that can happen to code, and its injected `out`."""
    with temporary_site() as site:
        daemon = site.start_daemon()
        client = site.client(ring_bytes=RING, wait_ms=1)
        reused, late, dropped = client.loop("first"), unreported_loop(client), client.loop("old")
        with recording(site, [client]):
            run(client, reused)
            child = client.fork()
            assert client("load", "second", reused, LOOP_SIZE) == 0
            run(client, reused)
            run(child, reused)
            run(client, late)
            assert client("load", "late", late, LOOP_SIZE) == 0
            assert client("unload", reused) == 0
            run(client, reused)
            run(client, dropped)
            with daemon.paused():
                client("load_many", "filler", client("map", 2 * RING), 1, 2 * RING // 64)
                assert client("load", "dropped" * 10, dropped, LOOP_SIZE) < 0
            client.flush()
            run(client, dropped)
        site.ctl("inject", "-o", "out")
        site.pids = client.pid, child.pid
        yield site


def test_raw_and_injected_agree_with_perf(eventful):
    assert_report_agrees_with_perf(eventful, "out", "perf.data")
    stacks = folded(eventful)
    assert stacks == folded(eventful, "-i", "out")
    assert {("first",), ("second",), ("late",), ("old",), (LOST,),
            ("[unknown JIT code]",)} <= set(stacks)


def test_a_second_injection_changes_nothing(eventful, site):
    """The page has the compiles and versions of code without samples too."""
    eventful.ctl("inject", "-i", "out", "-o", site.work / "out")
    assert folded(site, "-i", "out") == folded(eventful, "-i", "out")
    page = "report", "-i", "out", "--format", "html"
    assert site.ctl(*page).stdout.splitlines() == eventful.ctl(*page).stdout.splitlines()


def test_the_folder_may_be_a_link(eventful, site):
    (site.work / "elsewhere").mkdir()
    (site.work / "out.jit").symlink_to("elsewhere")
    eventful.ctl("inject", "-o", site.work / "out")
    assert jit_leaves(site, "out") == jit_leaves(eventful, "out")


def test_unnamed_jit_code_gets_advice(eventful):
    assert "in JIT code that has no name" in eventful.ctl("report").stderr
    assert "in JIT code" not in eventful.ctl("report", "--pid", eventful.pids[1]).stderr


def test_a_pipe_is_read(eventful):
    with open(eventful.work / "perf.data", "rb") as raw:
        assert folded(eventful, "-i", "-", stdin=raw) == folded(eventful)


@pytest.mark.parametrize("name, folder", [("out", "out.jit"), ("renamed", "out.jit"),
                                          ("renamed", "renamed.jit")])
def test_names_go_with_the_folder(eventful, site, name, folder):
    """The other site has no captures, and the recording's paths lead nowhere."""
    expected = folded(eventful, "-i", "out")
    shutil.copy(eventful.work / "out", site.work / name)
    with moved(eventful.work / "out.jit", site.work / folder):
        assert folded(site, "-i", site.work / name, cwd="/") == expected


@contextlib.contextmanager
def moved(source, target):
    source.rename(target)
    try:
        yield
    finally:
        target.rename(source)


@pytest.mark.parametrize("is_moved", [False, True])
def test_an_archive_has_the_names(eventful, site, is_moved):
    if is_moved:
        shutil.copy(eventful.work / "out", site.work)
        with moved(eventful.work / "out.jit", site.work / "out.jit"):
            site.ctl("archive", "out", "-o", "trip.tar")
    else:
        eventful.ctl("archive", "perf.data", "-o", site.work / "trip.tar")
    with tarfile.open(site.work / "trip.tar") as archive:
        archive.extractall(site.work)
    assert jit_leaves(site, "trip/perf.data") == jit_leaves(eventful, "out")
    assert (LOST,) in folded(site, "-i", "trip/perf.data")


@pytest.mark.parametrize("fault, words", [("missing", "keep the .jit folder"),
                                          ("damaged", "it is damaged")])
def test_without_its_histories_the_elf_files_give_the_names(eventful, site, fault, words):
    """So it is for a recording that an earlier release has injected."""
    expected = jit_leaves(eventful, "out")
    shutil.copy(eventful.work / "out", site.work)
    shutil.copytree(eventful.work / "out.jit", site.work / "out.jit")
    (histories,) = site.work.glob("out.jit/history-*")
    histories.write_bytes(histories.read_bytes()[:-1] + b"?!")
    if fault == "missing":
        histories.unlink()
    with moved(eventful.work / "out.jit", site.work / "hidden"):
        assert jit_leaves(site, "out") == expected
        assert words in site.ctl("report", "-i", "out").stderr


@pytest.mark.parametrize("option", ["--pid", "--tid"])
def test_filters_by_process_and_thread(eventful, option):
    parent, child = eventful.pids
    stacks = folded(eventful, option, child)
    assert stacks.total() == sum(pid == child for pid, _, _ in samples(eventful, "out"))
    assert ("first",) in stacks and ("second",) not in stacks
    assert stacks + folded(eventful, option, parent) == folded(eventful)
    assert folded(eventful, option, f"{parent}, {child}") == folded(eventful)
    assert "no sample of" in eventful.ctl("report", option, 1, status=1).stderr


def test_filters_by_time(eventful):
    rows = eventful.run("perf", "script", "-i", "out", "--ns", "-F", "time,ip,sym").stdout
    times = [(int(row.split(":")[0].replace(".", "")), row) for row in rows.splitlines()]
    index = next(index for index, (_, row) in enumerate(times) if row.endswith(" second"))
    seconds = f"{(times[index][0] - times[0][0]) / 1e9:.9f}"

    before, after = folded(eventful, "--time", f",{seconds}"), \
        folded(eventful, "--time", f"{seconds},")
    assert before.total() == index and ("second",) not in before
    assert before + after == folded(eventful)


def test_threads_have_their_names(eventful):
    threads = eventful.json("report")["threads"]
    assert [(thread["pid"], thread["tid"], thread["name"]) for thread in threads] == \
        [(pid, pid, "puppet") for pid in eventful.pids]


@pytest.mark.parametrize("words, status, message", [
    ("perf.data", 2, "goes after -i"),
    ("--format png", 2, "text, folded, html, svg or pprof"),
    ("-o profile.png", 2, "name its format with --format"),
    ("--format svg --json", 2, "--json is for the format text"),
    ("--json -o profile.html", 2, "--json is for the format text"),
    ("--source", 2, "--source is for the format html"),
    ("--base out", 2, "'jitdumpctl diff'"),
    *((f"--time {text}", 2, "FROM,TO") for text in ("1", "2,1", "-1,", "nan,", "1,2,3", ",0")),
    ("--pid 1,,2", 2, "numbers"),
    ("--event cycles", 1, "only of cpu-clock"),
    ("-i missing", 1, "missing"),
    ("-i daemon.log", 1, "not a perf recording"),
    ("--format text -o out", 1, "which is a recording"),
    ("-o nowhere/profile.svg", 1, "cannot write nowhere/profile.svg"),
    ("--pid 1 -o profile.svg", 1, "no sample"),
])
def test_mistakes(eventful, words, status, message):
    before = set(eventful.work.iterdir())
    assert message in eventful.ctl("report", *words.split(), status=status).stderr
    assert set(eventful.work.iterdir()) == before


@pytest.mark.parametrize("name", ["text", "folded", "html", "svg", "pprof"])
def test_a_full_disk_is_an_error(eventful, name):
    with open("/dev/full", "w") as full:
        assert "No space left" in eventful.ctl("report", "--format", name, stdout=full,
                                               status=1).stderr


def test_events_are_not_mixed(site, daemon):
    client = site.client()
    sample(site, [(client, client.loop("loop"))], "-e", "task-clock/freq=500/")
    events = site.run("perf", "script", "-i", "perf.data", "-F", "event").stdout
    assert "also has task-clock" in site.ctl("report").stderr
    assert site.json("report")["samples"] == events.count("cpu-clock") > 0
    assert site.json("report", "-e", "task-clock/freq=500/")["samples"] == \
        events.count("task-clock") > 0


def test_a_perf_map_names_only_what_is_beyond_doubt(site, daemon):
    puppet = site.puppet()
    once, twice = unreported_loop(puppet), unreported_loop(puppet)
    path = pathlib.Path(f"/tmp/perf-{puppet.pid}.map")
    try:
        path.write_text(f"{once:x} 6 once\n{twice:x} 6 earlier\n{once:x} 6 once\n"
                        f"{twice:x} 6 later\n")
        raw = sample(site, [(puppet, once), (puppet, twice)])
        assert set(jit_leaves(site, raw)) == {"once"}

        # The map is of a later process that had the pid.
        os.utime(raw, (path.stat().st_mtime - 5,) * 2)
        assert not jit_leaves(site, raw)
    finally:
        path.unlink()


def test_both_kinds_of_core_count_together(site):
    made_up(site, [(0, 4 << 32), (0, 8 << 32), (0, 4 << 32 | 1)],
            [made_up_sample(event, event, USER, PAGE) for event in (1, 2, 2, 3)])
    assert site.json("report")["samples"] == 3


def test_a_deferred_chain_joins_its_samples(site):
    inner = KERNEL, 2 ** 63, DEFERRED
    rest = perfdata.record(22, perfdata.words(77, 2, PAGE, 2 * PAGE, 7 << 32 | 7, 3, 1), 2)
    made_up(site, [(1, 0)], [made_up_sample(1, 1, *inner, 77), rest,
                             made_up_sample(1, 2, *inner, 77), made_up_sample(1, 4, *inner, 78)])
    assert folded(site) == {("[unknown]", "[unknown]", "[unknown kernel code]"): 2,
                            ("[unknown kernel code]",): 1}


def test_samples_go_to_the_program_that_had_the_pid_then(site):
    def name(time, text, is_exec):
        return perfdata.record(3, struct.pack("<2I8s", 7, 7, text) +
                               perfdata.words(7 << 32 | 7, time, 1), is_exec << 13)

    def run_at(*times):
        return [made_up_sample(1, time, USER, PAGE) for time in times]

    reused = perfdata.record(7, struct.pack("<4I", 7, 1, 7, 1) +
                             perfdata.words(30, 1 << 32 | 1, 30, 1))
    made_up(site, [(1, 0)], [*run_at(2), name(3, b"shell", False), *run_at(21, 22),
                             name(20, b"java", True), *run_at(4, 5), reused, *run_at(31)])
    assert {it["name"]: it["samples"] for it in site.json("report")["threads"]} == \
        {"shell": 3, "java": 2, None: 1}


def test_sums_of_waits_are_not_counted_as_samples(site):
    made_up(site, [(1, 10)], [made_up_sample(1, 0xffffffff << 32, USER, PAGE)])
    assert "sums of waits" in site.ctl("report", status=1).stderr


def test_a_terminal_gets_progress_and_no_picture(site):
    made_up(site, [(1, 0)], [made_up_sample(1, time, USER, PAGE) for time in range(1, 50_000)])
    ours, theirs = pty.openpty()
    with open(ours, "rb", 0) as terminal, open(theirs) as end:
        assert site.start_ctl("report", stderr=end).wait() == 0
        assert b"reading:  " in terminal.read(4096)
        assert "name a file with -o" in site.ctl("report", "--format", "svg", stdout=end,
                                                 status=2).stderr
    assert "reading" not in site.ctl("report").stderr


def test_a_released_file_of_histories_stays_readable(site):
    """Never regenerate it. Its ELF files are left out, so that nothing else can give the names."""
    path = pathlib.Path(__file__).parents[1] / "released/0.5.0/recording"
    assert folded(site, "-i", path) == {
        (r"tables\xff",): 2, ("inlined",): 1, ("inlined", "f"): 1, ("bytecode",): 1,
        ("[unknown JIT code]",): 1}
    assert site.json("report", "-i", path)["kinds"]["interpreted"] == 1
    (version,) = site.json("disasm", path, "tables")
    assert [(row["bytes"], row["file"], row["line"], row["self_samples"])
            for row in version["instructions"][3:5]] == \
        [("c3", r"a\x0a.c", 1, 0), ("55", "b.c", 2, 2)]
    assert "plain é" in [row["name"] for row in site.json("methods", path)]


def test_shares_weigh_the_periods(site):
    attr = struct.pack("<2I5Q80x", 1, 128, 2, 1, 0x107, 0, 1 << 18)
    records = [perfdata.record(perfdata.SAMPLE, perfdata.words(PAGE, 7 << 32 | 7, 1, period), mode)
               for mode, period in [(1, 910), *[(2, 10)] * 9]]
    (site.work / "perf.data").write_bytes(bytes(perfdata.Recording.of_events([attr], records, {})))

    assert [(row["name"], row["self"], row["self_share"]) for row in
            site.json("report")["functions"]] == \
        [("[unknown kernel code]", 1, 0.91), ("[unknown]", 9, 0.09)]
    assert "[unknown kernel code]\n9 samples, 90.00%" in \
        site.ctl("report", "--format", "svg").stdout
    assert folded(site) == {("[unknown kernel code]",): 1, ("[unknown]",): 9}
    assert "differ in period" in site.ctl("report", "--format", "folded").stderr


def test_a_base_whose_stacks_begin_elsewhere_gets_a_warning(eventful, site):
    made_up(site, [(1, 0)], [made_up_sample(1, 1, USER, PAGE)])
    shutil.copy(site.work / "perf.data", site.work / "base")
    made_up(site, [(1, 0)], [made_up_sample(1, 1, KERNEL, 2 ** 63)])
    assert "record both in the same way" in \
        site.ctl("report", "--base", "base", "-o", "a.svg").stderr
    assert "record both" not in eventful.ctl("report", "--base", "out", "--format", "svg").stderr


def test_perfs_time_in_a_recording_is_that_of_perf_script(site, daemon):
    client = site.client()
    address = client.loop("first")
    with recording(site, [client], "-k", "mono"):
        run(client, address)
        assert client("load", "second", address, LOOP_SIZE) == 0
        run(client, address)
    site.ctl("inject", "-o", "out")
    begin = site.json("disasm", "out", "second")[0]["begin"].partition(":")[2]
    assert [site.lookup("out", address, "--time", f"perf:{int(begin) - earlier}")
            for earlier in (1, 0)] == ["first", "second"]
