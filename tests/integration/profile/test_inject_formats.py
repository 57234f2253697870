# SPDX-License-Identifier: MIT
"""`jitdumpctl inject` on each form of recording that perf writes."""
import os
import subprocess

import pytest

from harness import perfdata
from harness.site import BUILD, UserSite, temporary_site
from harness.stock import ROOM_FOR_STACKS, Perf

NAMES = {"one_quarter", "three_quarters"}
INJECT = ("inject", "-i", "raw.data", "-o", "perf.data")


@pytest.fixture
def perf():
    with temporary_site(UserSite) as site:
        yield Perf(site)


def record(perf, *options, pipe=False):
    raw = perf.site.work / "raw.data"
    with perf.site.private_daemon() as env:
        result = subprocess.run(["perf", "record", "-q", "-e", "cpu-clock:u", "-F", "499", *options,
                                 "-o", "-" if pipe else raw, "--", BUILD / "tests/shared-address"],
                                env=env, cwd=perf.site.work, stdout=subprocess.PIPE, check=True)
    if pipe:
        raw.write_bytes(result.stdout)
    return raw


def samples(perf, path, fields):
    return perf.run("script", "-i", path, "--hide-call-graph", "-F", fields).splitlines()


def assert_named(perf):
    """Both functions have their shares, and no sample is lost or changed."""
    names = [line.split()[-1] for line in samples(perf, "perf.data", "event,ip,sym")
             if "cpu-clock" in line]
    ours = [name for name in names if name in NAMES]

    assert len(ours) > 0.85 * len(names)
    assert ours.count("one_quarter") / len(ours) == pytest.approx(0.25, abs=0.07)
    assert samples(perf, "perf.data", "event,tid,time,ip") == \
        samples(perf, "raw.data", "event,tid,time,ip")


@pytest.mark.parametrize("options", [
    "-e page-faults:u",
    "-e page-faults/call-graph=fp/u --sample-cpu",
    "-g",
    "-z",
    pytest.param(f"-z --call-graph dwarf {ROOM_FOR_STACKS}", id="-z --call-graph dwarf"),
    "--buildid-mmap",
    "-d",
    "--sample-cpu --sample-identifier",
    "--running-time -e {task-clock,page-faults}:uS",
])
def test_recording_in_file_mode(perf, options):
    record(perf, *options.split())
    perf.site.ctl(*INJECT)
    assert_named(perf)


@pytest.mark.parametrize("options", ["", "-z -g -e page-faults:u"])
def test_recording_in_pipe_mode(perf, options):
    record(perf, *options.split(), pipe=True)
    perf.site.ctl(*INJECT)
    assert_named(perf)


@pytest.mark.parametrize("pipe", [False, True])
def test_recording_on_standard_input(perf, pipe):
    with subprocess.Popen(["cat", record(perf, pipe=pipe)], stdout=subprocess.PIPE) as cat:
        perf.site.ctl("inject", "-i", "-", "-o", "perf.data", stdin=cat.stdout)
    assert_named(perf)
    assert not list(perf.site.work.glob(".jitdump*"))


def test_compressed_records_of_newer_perf(perf):
    recording = perfdata.Recording.parse(record(perf, "-z").read_bytes())
    recording.records = [perfdata.compressed2(raw) if perfdata.kind_of(raw) == perfdata.COMPRESSED
                         else raw for raw in recording.records]
    assert perfdata.COMPRESSED2 in map(perfdata.kind_of, recording.records)
    (perf.site.work / "newer.data").write_bytes(bytes(recording))

    perf.site.ctl("inject", "-i", "newer.data", "-o", "perf.data")
    assert_named(perf)


@pytest.mark.parametrize("options", [(), ("--with-hits",)])
def test_build_ids_are_listed(perf, options):
    record(perf)
    perf.site.ctl(*INJECT)

    rows = [row.split(None, 1) for row in perf.run("buildid-list", *options).splitlines()]
    ours = [(build_id, path) for build_id, path in rows if "perf.data.jit/" in path]
    assert ours
    for build_id, path in ours:
        assert perf.run("buildid-list", "-i", path).strip() == build_id


def test_traces_and_the_unknown_stay_intact(perf):
    raw = record(perf)
    before = perfdata.Recording.parse(raw.read_bytes())
    foreign = [perfdata.trace(os.urandom(300000)), perfdata.record(999, b"unknown!"),
               perfdata.trace(bytes(8))]
    before.records[10:10] = foreign[:2]
    before.records.append(foreign[2])
    before.features.update({perfdata.FEATURE_AUXTRACE: before.trace_index(), 200: b"unknown"})
    raw.write_bytes(bytes(before))

    perf.site.ctl(*INJECT)

    after = perfdata.Recording.parse((perf.site.work / "perf.data").read_bytes())
    assert [entry for entry in after.records if entry in foreign] == foreign
    assert after.features[perfdata.FEATURE_AUXTRACE] == after.trace_index() != before.trace_index()
    for recording in before, after:
        del recording.features[perfdata.FEATURE_AUXTRACE]
        del recording.features[perfdata.FEATURE_BUILD_ID]
    assert after.features == before.features


def assert_refused(perf, content, cause):
    raw = perf.site.work / "raw.data"
    raw.write_bytes(content)
    files = set(perf.site.work.iterdir())

    assert cause in perf.site.ctl(*INJECT, status=1).stderr
    assert raw.read_bytes() == content
    assert set(perf.site.work.iterdir()) == files


@pytest.mark.parametrize("pipe", [False, True])
def test_cut_recording_is_refused(perf, pipe):
    whole = record(perf, pipe=pipe).read_bytes()
    for size in 50, len(whole) // 2 | 1, len(whole) - 1:
        assert_refused(perf, whole[:size], f"raw.data is cut short at offset {size}")


def test_damaged_recording_is_refused(perf):
    whole = record(perf).read_bytes()

    recording = perfdata.Recording.parse(whole)
    offset = len(recording.front) + sum(map(len, recording.records))
    recording.records.append(bytes(8))
    assert_refused(perf, bytes(recording), f"raw.data is damaged at offset {offset}")

    recording = perfdata.Recording.parse(whole)
    recording.features[perfdata.FEATURE_AUXTRACE] = perfdata.words(1, 5, 48)
    assert_refused(perf, bytes(recording), "the index of trace data points to offset 5")

    recording = perfdata.Recording.parse(whole)
    recording.features[perfdata.FEATURE_BUILD_ID] += b"odd"
    assert_refused(perf, bytes(recording), "the table of build ids is malformed")


def test_recording_by_threads_is_refused(perf):
    perf.run("record", "-e", "cpu-clock:u", "--threads", "-o", "raw.data", "true")
    for path in "raw.data", "raw.data/data":
        assert "--threads" in perf.site.ctl("inject", "-i", path, "-o", "out", status=1).stderr
