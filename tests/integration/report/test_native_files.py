# SPDX-License-Identifier: MIT
"""`report` takes names from the very file that ran, wherever that is by now, and from no other."""
import os
import shutil

import pytest

from harness import natives
from harness.reports import folded
from harness.sampling import let_run, recording, sample, stock_inject
from harness.site import NOBODY, as_user, needs_root, wait_until

PROGRAM = """
__attribute__((always_inline)) static inline void inlined(long n) {
    for (volatile long i = 0; i < n; i++);
}
__attribute__((noipa)) static void NAME(long n) { inlined(n); }
int main(int argc, char **argv) { NAME(argc > 1 ? 1L << 60 : 30000000); }
"""
UNKNOWN = "[unknown in app]"


def build(site, name, *options, output="app"):
    """All builds have the same code at the same addresses, so a wrong file would give names."""
    site.run("cc", "-O1", "-g", f"-DNAME={name}", *options, "-o", output, "-xc", "-", input=PROGRAM)


def hottest(site, path="perf.data", **options):
    return ";".join(folded(site, "-i", path, **options).most_common(1)[0][0])


def split(site):
    site.run("sh", "-ec", "objcopy --only-keep-debug app app.debug; "
             "objcopy --strip-all --add-gnu-debuglink=app.debug app")


@pytest.mark.plain
@pytest.mark.parametrize("option", ["--buildid-all", "--buildid-mmap", "--no-buildid"])
def test_a_program_that_was_rebuilt_or_removed(site, option):
    build(site, "first")
    natives.record(site, "./app", options=[option])
    assert hottest(site) == "first;inlined"

    site.run("perf", "buildid-cache", "--update", "app")
    for change in lambda: build(site, "other"), (site.work / "app").unlink:
        change()
        assert hottest(site) == (UNKNOWN if option == "--no-buildid" else "first;inlined")

    shutil.rmtree(site.work / ".debug")
    build(site, "other")
    assert hottest(site) == UNKNOWN
    assert f"{site.work}/app has no names" in natives.report(site)[1]


@pytest.mark.plain
def test_a_program_that_is_rebuilt_during_the_recording_names_only_its_later_run(site):
    """perf's table has one build id for the path: that of the last build."""
    build(site, "first")
    build(site, "other", output="next")
    natives.record(site, "sh", "-c", "./app; cp next app; ./app")

    names, _ = natives.report(site)
    assert names["other"] > 5 and names[UNKNOWN] > 5


@pytest.mark.plain
def test_a_program_that_was_stripped_since(site):
    build(site, "first")
    natives.record(site, "./app", options=[])
    site.run("sh", "-ec", "strip -o bare app; mv bare app")

    assert hottest(site) == "first;inlined"


def test_a_fifo_in_place_of_split_dwarf_is_not_opened(site):
    build(site, "first", "-gsplit-dwarf")
    natives.record(site, "./app")
    (split_unit,) = site.work.glob("*.dwo")
    split_unit.unlink()
    os.mkfifo(split_unit)

    assert hottest(site) == "first"


def test_build_ids_in_the_records_of_pipe_mode(site):
    build(site, "first")
    site.run("sh", "-c", "perf record -q -e cpu-clock -o - ./app | perf inject -b -o - >perf.data")
    site.run("sh", "-c", "cp app copy; mv copy app")

    assert hottest(site) == "first;inlined"


@pytest.mark.plain
@pytest.mark.parametrize("options", ["-Wl,--build-id", "-Wl,--build-id=none -no-pie"])
def test_a_debug_file_counts_only_if_it_is_of_that_build(site, options):
    build(site, "other", *options.split())
    split(site)
    (site.work / "app.debug").rename(site.work / "other.debug")
    build(site, "first", *options.split())
    split(site)
    natives.record(site, "./app")
    assert hottest(site) == "first;inlined"

    (site.work / "other.debug").rename(site.work / "app.debug")
    assert hottest(site) == UNKNOWN
    (site.work / "app.debug").unlink()
    os.mkfifo(site.work / "app.debug")
    assert "app is stripped" in natives.report(site)[1]


@pytest.mark.plain
@pytest.mark.parametrize("option", ["--buildid-all", "--no-buildid"])
def test_an_archive_has_the_names(site, option):
    build(site, "first")
    split(site)
    natives.record(site, "./app", options=[option])
    expected = folded(site)
    site.ctl("archive", "perf.data", "-o", "trip.tar")
    site.run("sh", "-ec", "tar xf trip.tar; rm -rf app.debug .debug")
    build(site, "other")

    assert folded(site, "-i", "trip/perf.data") == expected
    assert hottest(site, "trip/perf.data") == "first;inlined"
    # It says nothing of a later recording.
    natives.record(site, "./app", options=[option], path="trip/perf.data")
    assert hottest(site, "trip/perf.data") == "other;inlined"


@needs_root
def test_a_library_that_was_removed_from_under_a_process(site):
    """Root can open the file still. Its user gets what is mapped, which is enough to unwind."""
    build(site, "first", "-shared", "-fPIC", output="lib.so")
    site.run("cc", "-o", "app", "./lib.so")
    process = site.spawn(*as_user(NOBODY), "./app", "forever")
    wait_until(lambda: "lib.so" in open(f"/proc/{process.pid}/maps").read())
    (site.work / "lib.so").unlink()
    with recording(site, [process], "-F499", "--call-graph=dwarf", "--all-user"):
        let_run(process.pid, 0.1)
    os.chown(site.work / "perf.data", NOBODY, NOBODY)

    assert hottest(site).endswith(";main;first;inlined")
    stack = hottest(site, wrapper=as_user(NOBODY))
    assert stack.startswith("_start;") and stack.endswith("[unknown in lib.so (deleted)]")


def test_the_files_of_perf_inject(site, daemon):
    puppet = site.client()
    address = puppet.loop("hot")
    injected = stock_inject(site, sample(site, [(puppet, address)], "-k", "mono"))

    names = natives.perf_names(site, injected)
    assert natives.report(site, injected)[0]["hot"] == names["hot"] > 50
