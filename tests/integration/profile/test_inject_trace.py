# SPDX-License-Identifier: MIT
"""What `jitdumpctl inject` maps for a hardware trace, and what it says of one.

A sampled recording poses as the trace's side band. Samples that are added afterwards ask perf what
a decoder would find at an address, by a clock that may lag.
"""
import os
import struct

import pytest

from harness import perfdata
from harness.perfdata import AUXTRACE, SAMPLE, Recording, kind_of, record, words
from harness.puppet import PAGE
from harness.sampling import recording, samples

UNKNOWN = "[unknown]"
INJECT = "inject", "-i", "trace", "-o", "out"
AUX, FINISHED_ROUND, AUXTRACE_INFO, TIME_CONV = 11, 68, 70, 79
PMU, MTC, TSC, MTC_PERIOD_SHIFT = 8, 1 << 9, 1 << 10, 14
TRUNCATED, SAMPLE_AUX = 1, 1 << 20
RX, RWX = 5, 7
# The TSC has 2.5 GHz and 100 ticks for each of the crystal's, so 2^3 of those take 320 ns.
CONVERSION, TSC_CTC_RATIO = (20, 419430, 0), (200, 2)
PERIODIC = TSC | MTC | 3 << MTC_PERIOD_SHIFT


def side_band(site, *puppets):
    return recording(site, puppets, "-k", "mono", "-c", 10**10)


def as_trace(site, path, config=PERIODIC, more=(perfdata.trace(bytes(64)),), sample_type=0):
    trace = Recording.parse(path.read_bytes())
    front, at = bytearray(trace.front), perfdata.HEADER.unpack_from(trace.front)[3]
    sample_type |= struct.unpack_from("<Q", front, at + 24)[0]
    front[at:at + 4] = struct.pack("<I", PMU)
    front[at + 8:at + 32] = words(config, 1, sample_type)
    info = record(AUXTRACE_INFO, words(1, PMU, *CONVERSION, 1, TSC, 0, 0, 0, 0, MTC,
                                       15 << MTC_PERIOD_SHIFT, *TSC_CTC_RATIO))
    (site.work / "trace").write_bytes(
        bytes(Recording(bytes(front), [info, *trace.records, *more], trace.features)))


def inject(site, path, **options):
    as_trace(site, path, **options)
    return site.json(*INJECT)["trace"]


def chunk(puppet, flags=0):
    """The kernel's note of trace data, which dates the trace's end."""
    return record(AUX, words(0, 64, flags, puppet.pid << 32 | puppet.pid, puppet.now()))


def found(site, path, *probes):
    """The symbol for each (puppet, address, time) in the output. They must be in time order."""
    asked = Recording.parse(path.read_bytes())
    asked.records = [raw for raw in Recording.parse((site.work / "out").read_bytes()).records
                     if kind_of(raw) not in (SAMPLE, AUX, AUXTRACE, AUXTRACE_INFO, FINISHED_ROUND)]
    asked.records += [record(SAMPLE, words(address, puppet.pid << 32 | puppet.pid, time), 2)
                      for puppet, address, time in probes]
    (site.work / "asked").write_bytes(bytes(asked))
    return [symbol for _, _, symbol in samples(site, "asked")]


def test_code_is_mapped_from_when_its_addresses_were_free(site, daemon):
    client = site.client()
    with side_band(site, client) as path:
        unmapped = client.now()
        address = client.function("first", 32)
        for protection in RX, RWX:
            client("protect", address, PAGE, protection)
        first = client.now()
        assert client("unload", address) == 0
        free = client.now()
        client.function("second", address=address + 24)
        second = client.now()
        client.function("third", 26, address=address)
        third = client.now()

    inject(site, path)
    assert found(site, path, (client, address + 24, unmapped), (client, address + 36, unmapped),
                 *((client, address + 24, time) for time in (first, free, second, third)),
                 (client, address + 36, third)) == [
        "first", UNKNOWN, "first", "second", "second", "third", UNKNOWN]


def test_code_is_not_mapped_over_an_earlier_file(site, daemon):
    client = site.client()
    (site.work / "library").write_bytes(bytes(PAGE))
    descriptor = client("map", PAGE)
    for at, byte in enumerate(b"library"):
        client("fill", descriptor + at, 1, byte)
    descriptor = client("syscall", 2, descriptor, os.O_RDWR)
    with side_band(site, client) as path:
        address = client("map", PAGE)
        assert client.map_file(descriptor, address) == address
        in_file = client.now()
        client("unmap", address, PAGE)
        assert client("map", PAGE, address) == address
        replaced = client.now()
        client.function("f", address=address)

    inject(site, path)
    assert found(site, path, (client, address, in_file), (client, address, replaced)) == [
        UNKNOWN, "f"]


def test_a_child_has_its_code_from_its_birth_and_none_of_its_parents_future(site, daemon):
    parent = site.client()
    address = parent.function("old")
    with side_band(site, parent) as path:
        child = parent.fork()
        born = child.now()
        parent.function("future", address=address + 64)
        child.function("own", address=address + 128)

    inject(site, path)
    assert found(site, path, (parent, address + 64, born),
                 *((child, address + offset, born) for offset in (0, 64, 128))) == [
        "future", "old", UNKNOWN, "own"]


def test_lost_records_hold_code_back_and_are_told(site, daemon):
    client = site.client(ring_bytes=65536, wait_ms=-1)
    address = client("map", 2 * PAGE)
    with side_band(site, client) as path:
        start = chunk(client)
        with daemon.paused():
            client.fill_ring(address)
        client.flush()
        lost = client.now()
        client.function("f", address=address)
        known = client.now()

    (process,) = inject(site, path, more=[start, chunk(client)])["processes"]
    assert found(site, path, (client, address, lost), (client, address, known)) == [UNKNOWN, "f"]
    assert 0 < process["unknown_s"] < process["traced_s"]
    assert "is unknown for" in site.ctl(*INJECT).stderr


def test_no_mapping_is_dated_before_the_first_tick(site, daemon):
    """perf would take it for the end of time, and decode all that it has without the later ones."""
    client = site.client()
    client.function("f")
    with side_band(site, client) as path:
        zero = client.now()
    inject(site, path, more=[record(TIME_CONV, words(20, 419430, zero)), chunk(client)])
    assert {struct.unpack("<Q", raw[-8:])[0]
            for raw in Recording.parse((site.work / "out").read_bytes()).records
            if b"/out.jit/jit-" in raw} == {zero}


@pytest.fixture
def changes(site, daemon):
    """Of four functions, one is patched twice, one replaced at once and one after a while."""
    client = site.client()
    with side_band(site, client) as path:
        addresses = [client.function(name) for name in ("kept", "patched", "replaced", "unloaded")]
        _, patched, replaced, unloaded = addresses
        for _ in range(2):
            assert client("patch", patched, 4) == 0
        client.function("sudden", address=replaced)
        assert client("unload", unloaded) == 0
        client.flush()
        client.function("leisurely", address=unloaded)
        more = [perfdata.trace(bytes(4096)), chunk(client, TRUNCATED), chunk(client)]
    return client, path, addresses, more


@pytest.mark.parametrize("config, timing, period, reuses, words", [
    (PERIODIC, "periodic", 320, 2, "every 320 ns"),
    (TSC, "sync_points", None, 3, "only at its sync points")])
def test_summary(site, changes, config, timing, period, reuses, words):
    client, path, _, more = changes
    summary = inject(site, path, config=config, more=more)
    (process,) = summary.pop("processes")
    assert summary == {"bytes": 4096, "timing": timing, "period_ns": period, "losses": 1}
    assert process.pop("traced_s") > 0
    assert process == {
        "pid": client.pid, "functions": 8, "stubs": 0, "fast_reuses": reuses, "unknown_s": 0,
        "watched": False, "watched_share": 0, "patches": 0, "patches_share": 0, "stub_changes": 0,
        "stub_changes_share": 0}

    result = site.ctl(*INJECT)
    assert words in result.stdout and "NAMED" not in result.stdout
    for warning in "lost 1 time,", f"at {reuses} addresses faster", "record with --exact-code":
        assert warning in result.stderr


def test_a_timeless_trace_gets_only_code_that_needs_no_time(site, changes):
    client, path, addresses, more = changes
    end = client.now() + 10**12
    client.exit()
    assert inject(site, path, config=0, more=more)["timing"] == "timeless"
    assert found(site, path, *((client, address, end) for address in addresses)) == [
        "kept", UNKNOWN, UNKNOWN, UNKNOWN]


def test_a_trace_within_samples_or_without_data(site, daemon):
    client = site.client()
    client.function("f")
    with side_band(site, client) as path:
        fields = words(1, client.pid << 32 | client.pid, client.now(), 512)
        sample = record(SAMPLE, fields + bytes(512))

    summary = inject(site, path, more=[sample, sample], sample_type=SAMPLE_AUX)
    assert summary["bytes"] == 1024 and summary["processes"][0]["functions"] == 1
    as_trace(site, path, more=[])
    assert "the trace is empty" in site.ctl(*INJECT).stderr


def test_record_ends_with_the_summary(site, changes):
    client, path, _, more = changes
    as_trace(site, path, more=more)
    script = site.root / "perf"
    script.write_text('#!/bin/sh\nuntil [ "$1" = -- ]; do output=$1; shift; done\n'
                      'cp trace "$output"; exec cat\n')
    script.chmod(0o755)

    log = site.ctl("record", "-o", "out", "-p", client.pid, "--duration", "0.001",
                   env={"PATH": f"{site.root}:{site.env['PATH']}"}).stderr
    assert "a hardware trace of 4096 bytes, which tells the time every 320 ns" in log
    assert "functions mapped: 8" in log and "no sample" not in log
    assert log.endswith("perf script --insn-trace -i out\n")
