# SPDX-License-Identifier: MIT
"""`jitdumpctl export --follow`, and the tools that read its map."""
import os
import pathlib
import re
import shutil
import signal
import subprocess
import time

import pytest

from harness.puppet import PAGE
from harness.sampling import hottest, recording, sample, samples
from harness.site import TIMEOUT, UNKNOWN, needs_root, process_state, wait_until

FOLLOW = "--format", "perf-map", "--follow", "-o"
# Past the time within which a late report names earlier samples.
LATENESS_NS = 2_100_000_000


def names(path):
    return [line.split(" ", 2)[2] for line in path.read_text().splitlines()]


def follow(site, client, path, **options):
    process = site.start_ctl("export", client.pid, *FOLLOW, path, stderr=subprocess.PIPE, **options)
    wait_until(lambda: path.exists() or process.poll() is not None)
    return process


@pytest.fixture
def client(site, daemon):
    return site.client()


@pytest.fixture
def path(site):
    (site.root / "maps").mkdir()
    return site.root / "maps/perf.map"


@pytest.fixture
def real_path(client):
    """Where the tools look."""
    path = pathlib.Path(f"/tmp/perf-{client.pid}.map")
    yield path
    path.unlink(missing_ok=True)


def test_has_the_current_code_until_the_process_ends(site, client, path):
    base = client("map", PAGE)
    client.function("first", address=base)
    process = follow(site, client, path, umask=0o277)
    assert path.stat().st_mode & 0o7777 == 0o600

    with path.open() as earlier:
        client.function("second", address=base + 64)
        wait_until(lambda: names(path) == ["first", "second"])
        assert earlier.read() == f"{base:x} 10 first\n"
    client("move", base, base + 128)
    client("unload", base + 64)
    wait_until(lambda: path.read_text() == f"{base + 128:x} 10 first\n")

    client.exit()
    assert process.wait(TIMEOUT) == 0 and not os.listdir(path.parent)


def test_sleeps_while_nothing_changes(site, client, path):
    process = follow(site, client, path)
    # Its poll() is of three descriptors, and has no timeout.
    syscall = pathlib.Path(f"/proc/{process.pid}/syscall")
    wait_until(lambda: re.match(r"\S+ \S+ 0x3 0x(f{8})+ ", syscall.read_text()))
    before = pathlib.Path(f"/proc/{process.pid}/schedstat").read_text()
    site.ctl("export", client.pid, "--format", "perf-map")
    assert process_state(process.pid) == "S"
    assert pathlib.Path(f"/proc/{process.pid}/schedstat").read_text() == before


def test_goes_on_through_a_restart_and_an_exec(site, daemon, client, path):
    follow(site, client, path)
    daemon.kill()
    site.start_daemon()
    client.function("restarted")
    client.flush()
    wait_until(lambda: names(path) == ["restarted"])

    client.exec()
    wait_until(lambda: names(path) == [])
    client("open", "again", 0, 10_000)
    client.function("new image")
    wait_until(lambda: names(path) == ["new image"])

    shutil.rmtree(site.captures(client.pid)[-1]["path"])
    wait_until(lambda: names(path) == [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_removes_it(site, client, path, number):
    process = follow(site, client, path, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    process.send_signal(number)
    assert process.wait(TIMEOUT) == 0 and not os.listdir(path.parent)


def test_replaces_nothing_of_others(site, client, path):
    def refusal():
        return site.ctl("export", client.pid, *FOLLOW, path, status=1).stderr

    target = site.root / "target"
    path.symlink_to(target)
    assert "not a regular file" in refusal() and path.is_symlink() and not target.exists()
    path.unlink()
    path.write_text("1000 10 theirs\n")
    assert "runtime's own map" in refusal() and names(path) == ["theirs"]
    path.unlink()

    first = follow(site, client, path)
    assert "keeps" in refusal() and path.exists()
    first.kill()
    first.wait()
    client.function("taken over")
    follow(site, client, path)
    wait_until(lambda: names(path) == ["taken over"])


@pytest.mark.parametrize("mode", ["a", "w", "rename"])
@pytest.mark.parametrize("ends", [False, True])
def test_gives_way_to_a_runtime_that_starts_its_own(site, client, path, mode, ends):
    process = follow(site, client, path)
    if mode == "rename":
        path.unlink()
    with path.open(mode.replace("rename", "x")) as theirs:
        theirs.write("1000 10 theirs\n")
    client.exit() if ends else client.function("ours")
    assert process.wait(TIMEOUT) == (0 if ends else 1)
    assert names(path) == ["theirs"] and os.listdir(path.parent) == [path.name]


def test_wrong_use(site, client, path):
    for options in ("--follow", "-o", path), FOLLOW[:3], (*FOLLOW, "-"), \
                   (*FOLLOW, path, "--time", "1"), (*FOLLOW, path, "--from", "1"):
        site.ctl("export", client.pid, *options, status=2)
    assert "No such file" in site.ctl("export", client.pid, *FOLLOW, path / "x", status=1).stderr
    client.exit()
    assert "not of a running" in site.ctl("export", client.pid, *FOLLOW, path, status=1).stderr
    assert not path.exists()


@pytest.mark.slow
def test_inject_takes_no_name_from_it(site, client, real_path):
    early, late = (client("map", PAGE) for _ in range(2))
    size = client("make_loop", early) and client("make_loop", late)
    client.loop("other")
    follow(site, client, real_path)
    with recording(site, [client]) as recorded:
        client("run_loop", early, 100)
        client("run_loop", late, 100)
    due = client.now() + LATENESS_NS
    wait_until(lambda: time.monotonic_ns() > due)
    client("load", "before inject", early, size)
    wait_until(lambda: "before inject" in names(real_path))

    (process,) = site.json("inject", "-i", recorded, "-o", "out.data")["processes"]
    client("load", "after inject", late, size)
    wait_until(lambda: "after inject" in names(real_path))
    found = [name for _, ip, name in samples(site, "out.data") if ip & -PAGE in (early, late)]
    assert set(found) == {UNKNOWN} and process["unreported"] == len(found)


@pytest.mark.slow
def test_nor_for_a_recording_from_before_the_capture(site, daemon):
    client = site.puppet()
    address = client("map", PAGE)
    size = client("make_loop", address)
    recorded = sample(site, [(client, address)])
    (before,) = site.json("inject", "-i", recorded, "-o", "out.data")["processes"]

    due = client.now() + LATENESS_NS
    wait_until(lambda: time.monotonic_ns() > due)
    client("open", "late", 0, 10_000)
    client("load", "later code", address, size)
    process = follow(site, client, pathlib.Path(f"/tmp/perf-{client.pid}.map"))
    try:
        assert site.json("inject", "-i", recorded, "-o", "out.data")["processes"] == [before]
        assert hottest(site, "out.data") == {client.pid: UNKNOWN}
    finally:
        client.exit()
        process.wait(TIMEOUT)


@needs_root
@pytest.mark.slow
def test_bpftrace_names_the_current_code(site, client, real_path):
    address = client.loop("former")
    follow(site, client, real_path)
    client("load", "current", address, client("make_loop", address))
    wait_until(lambda: names(real_path) == ["current"])

    # The site's own copy of the program, so that no other process is traced.
    probe = f"uprobe:{site.program('puppet')}:jitdump_poll"
    bpftrace = site.spawn("bpftrace", "-p", client.pid, "-e",
                          f"{probe} {{ print(usym({address + 1})); exit(); }}")
    wait_until(lambda: client("poll") or bpftrace.poll() is not None)
    assert "current" in bpftrace.stdout.read().split()
