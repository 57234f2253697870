# SPDX-License-Identifier: MIT
"""`jitdumpctl clock`, against readings that the test takes itself."""
import ctypes
import datetime
import mmap
import platform
import time

import pytest

from harness import records
from harness.site import wait_until
from harness.stock import require_perf

READ_COUNTER = {
    "x86_64": "0faee8 0f31 48c1e220 4809d0 c3",  # lfence; rdtsc; shl rdx, 32; or rax, rdx; ret
    "aarch64": "df3f03d5 40e03bd5 c0035fd6",  # isb; mrs x0, cntvct_el0; ret
}
CLOCKS = {"monotonic": time.CLOCK_MONOTONIC, "monotonic_raw": time.CLOCK_MONOTONIC_RAW,
          "realtime": time.CLOCK_REALTIME}
MS = 1_000_000


@pytest.fixture(scope="module")
def counter():
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(bytes.fromhex(READ_COUNTER[platform.machine()]))
    yield ctypes.CFUNCTYPE(ctypes.c_uint64)(ctypes.addressof(ctypes.c_char.from_buffer(page)))


def anchor(counter):
    """The readings that took least long, and how many ticks that was."""
    def attempt():
        before = counter()
        readings = {name: time.clock_gettime_ns(clock) for name, clock in CLOCKS.items()}
        width = counter() - before
        return {**readings, "tsc": before + width // 2, "width": width}

    return min((attempt() for _ in range(200)), key=lambda readings: readings["width"])


def test_frequency_agrees_with_an_independent_measurement(site, counter):
    first = anchor(counter)
    reports = [site.json("clock")["counter"] for _ in range(3)]
    last = anchor(counter)
    seconds = (last["monotonic_raw"] - first["monotonic_raw"]) / 1e9
    hz = (last["tsc"] - first["tsc"]) / seconds
    own_error = (first["width"] + last["width"]) / seconds

    for report in reports:
        assert report["hz"] == pytest.approx(hz, rel=1e-4)
        assert abs(report["hz"] - hz) <= report["error_hz"] + own_error
        assert 0 < report["error_hz"] < hz * 1e-4


def test_source_and_invariance_are_the_daemons(site, daemon):
    ours, theirs = site.json("clock")["counter"], site.json("status")["counter"]

    assert (ours["source"], ours["invariant"]) == (theirs["source"], theirs["invariant"])


def test_without_a_time_it_shows_the_present(site, counter):
    before, shown, after = anchor(counter), site.json("clock")["time"], anchor(counter)

    for clock in ("tsc", *CLOCKS):
        assert before[clock] < int(shown[clock]) < after[clock]


@pytest.mark.parametrize("given", ["tsc", *CLOCKS])
def test_reading_converts_to_the_other_clocks(site, counter, given):
    then = anchor(counter)
    report = site.json("clock", f"{given}:{then[given]}")
    # NTP may slew the clocks by 0.05% meanwhile.
    slack = MS / 10 + (time.monotonic_ns() - then["monotonic"]) / 1000

    assert report["time"][given] == str(then[given])
    assert abs(int(report["time"]["tsc"]) - then["tsc"]) < slack * report["counter"]["hz"] / 1e9
    for clock in CLOCKS:
        assert abs(int(report["time"][clock]) - then[clock]) < slack


def test_clock_that_had_not_begun_is_unknown(site):
    shown = site.json("clock", "realtime:86400.000000005")["time"]

    assert shown["date"] == "1970-01-02T00:00:00.000000005Z"
    assert shown["tsc"] is shown["monotonic"] is None
    assert "realtime: 86400.500000000\n" in site.ctl("clock", "realtime:86400.5").stdout


def test_capture_converts_with_its_own_anchors(site, daemon, counter):
    before = anchor(counter)
    pid = site.client().pid
    site.capture(pid)
    then = anchor(counter)
    began, later, shown = (site.json("clock", "--capture", pid, *instant)["time"]
                           for instant in ([], ["1.5"], [f"tsc:{then['tsc']}"]))

    assert before["monotonic"] - 20 * MS < int(began["monotonic"]) < then["monotonic"]
    assert abs(int(later["monotonic"]) - int(began["monotonic"]) - 1500 * MS) < MS
    assert abs(int(shown["realtime"]) - then["realtime"]) < 5 * MS
    assert datetime.datetime.fromisoformat(shown["date"]).timestamp() == pytest.approx(
        then["realtime"] / 1e9, abs=0.005)


def test_mistakes_are_named(site):
    records.write(site.root / "bare.dump", records.header(), records.load(1))

    assert "not CLOCK:VALUE" in site.ctl("clock", "sundial:3", status=2).stderr
    assert "reading of 0" in site.ctl("clock", "realtime:0", status=2).stderr
    assert "name the clock" in site.ctl("clock", "1.5", status=2).stderr
    assert "does not tell how" in site.ctl("clock", "--capture", "./bare.dump", status=1).stderr


def test_an_import_has_no_frequency(site):
    records.write(site.root / "bare.dump", records.header(), records.load(1))
    arguments = "clock", "--capture", site.json("import", "bare.dump")["id"]

    assert set(site.json(*arguments)["counter"].values()) == {None}
    assert "Frequency: -\n" in site.ctl(*arguments).stdout


def test_capture_converts_perfs_clock(site, daemon):
    require_perf()
    client = site.client()
    client.function("f")
    client.flush()
    then = site.json("clock")["time"]
    client.function("later")
    client.exit()
    wait_until(lambda: site.capture(client.pid)["state"] == "exited")
    arguments = "clock", "--capture", client.pid, f"perf:{then['perf']}"

    if site.json("clock")["counter"]["source"] == "kernel" and \
            site.capture(client.pid)["clock"] == "tsc":
        assert "no reading of perf's" in site.ctl(*arguments, status=1).stderr
        return
    assert abs(int(site.json(*arguments)["time"]["monotonic"]) - int(then["monotonic"])) < MS
    back = site.json("clock", "--capture", client.pid, f"tsc:{then['tsc']}")["time"]
    assert abs(int(back["perf"]) - int(then["perf"])) < MS
    assert [it["name"] for it in site.json("methods", client.pid, "--time", arguments[-1])] == ["f"]


def test_without_perfs_clock_it_points_to_monotonic(site):
    records.write(site.root / "bare.dump", records.header(), records.load(1))

    for verb in ("clock", "--capture", "./bare.dump"), ("methods", "./bare.dump", "--time"):
        assert "'-k mono' recording as monotonic:" in site.ctl(*verb, "perf:1.5", status=1).stderr
