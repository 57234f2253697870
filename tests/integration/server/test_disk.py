# SPDX-License-Identifier: MIT
"""The limits on disk use, and a disk that is full."""
import errno
import os
import pathlib
import time

import pytest

from harness import wire
from harness.dump import Dump
from harness.puppet import CAPTURING, REFUSED
from harness.site import SANITIZED, as_user, needs_root, wait_until

K, M = 1024, 1024 ** 2
HOUR, DAY = 3600, 86400
SMALLEST = 12 * K
COMMIT_ROOM = 512


def start(site, *flags, **options):
    """Without BPF, captures hold only what a test put there."""
    return site.start_daemon("--track", "off", *flags, **options)


def start_on_tmpfs(site, options, *flags):
    """Returns the state directory as the daemon sees it."""
    site.state.mkdir()
    script = f'mount -t tmpfs -o {options} none "$JITDUMP_STATE_DIR" && exec "$0" "$@"'
    daemon = start(site, "--max-use", "100%", "--max-user-use", "100%", *flags,
                   wrapper=["unshare", "--mount", "sh", "-c", script])
    site.inside = ["nsenter", "--mount", f"--target={daemon.pid}"]
    return pathlib.Path(f"/proc/{daemon.pid}/root{site.state}")


def directory(state, pid):
    (path,) = state.glob(f"*/{pid}-????????")
    return path


def age(path, seconds):
    os.utime(path / "sidecar", (time.time() - seconds,) * 2)


def finished(site, size=SMALLEST, seconds_ago=0, state=None, **options):
    """The directory of a capture that takes `size`."""
    client = site.client(**options)
    client.function("f", size - SMALLEST + 16)
    client.flush()
    path = directory(state or site.state, client.pid)
    client.exit()
    site.ctl("status")
    if seconds_ago:
        age(path, seconds_ago)
    return path


def offer(client, size):
    """The fate of one load."""
    return client("load", "f", client("map", size), size) or client("flush", 60_000)


def file_sizes(path):
    return sum(file.stat().st_size for file in path.iterdir())


def exist(*paths):
    return [path.exists() for path in paths]


def fill(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        while True:
            file.write(bytes(4 * K))


@pytest.mark.parametrize("flag, text, key, value", [
    ("max-use", "1000000", "max_use", 10 ** 6),
    ("max-use", "1.5g", "max_user_use", 768 * M),
    ("max-user-use", "64 KiB", "max_user_use", 64 * K),
    ("max-capture-size", "2MB", "max_capture_size", 2 * 10 ** 6),
    ("max-capture-size", "1m", "max_capture_size", M),
    ("keep-free", "0", "keep_free", 0),
    ("max-age", "90min", "max_age_seconds", 5400),
    ("max-age", "2W", "max_age_seconds", 14 * DAY),
    ("max-age", "0", "max_age_seconds", 0),
])
def test_quantities(site, flag, text, key, value):
    start(site, f"--{flag}", text)
    assert site.json("status")["disk"][key] == value


@pytest.mark.parametrize("flag, text", [
    *(("max-use", text)
      for text in ("", "0", "-1", "1,5G", "1e3", "0x10", "1X", "101%", "9999999T")),
    ("max-age", "5"), ("max-age", "5m"), ("max-user-connections", "0"),
    ("max-user-connections", "1.5"), ("max-user-buffered", "5%"),
])
def test_bad_quantities(site, flag, text):
    (line,) = site.run(site.program("jitdumpd"), f"--{flag}", text, status=2).stderr.splitlines()
    assert f"--{flag} " in line and f"'{text}'" in line


def test_defaults(site):
    start(site)
    status, disk = os.statvfs(site.state), site.json("status")["disk"]
    assert disk["max_use"] == min(status.f_blocks * status.f_frsize // 10, 4096 * M)
    assert disk["max_user_use"] == disk["max_use"] // 2
    assert (disk["max_capture_size"], disk["max_age_seconds"]) == (512 * M, 30 * DAY)


def test_connections(site):
    start(site, "--max-user-connections", 2)
    assert [offer(site.client(), 1) for _ in range(3)] == [0, 0, -errno.EDQUOT]


@pytest.mark.parametrize("past", [0, 1])
def test_capture_size_to_the_byte(site, past):
    start(site, "--max-capture-size", "256K")
    client = site.client()
    assert offer(client, 1) == 0
    path = directory(site.state, client.pid)
    records = 56 + len("f\0") + 40
    room = 256 * K - file_sizes(path) - COMMIT_ROOM - records
    assert offer(client, room + past) == -errno.EDQUOT * past
    client.exit()
    assert site.capture(client.pid)["lost"] == past
    assert file_sizes(path) <= 256 * K


@pytest.mark.slow
def test_a_stopped_capture_counts_within_bounds(site):
    daemon = start(site, "--max-capture-size", "64K")
    client = site.client()
    fates = [offer(client, 1000) for _ in range(100)]
    stored = fates.count(0)
    assert stored > 40 and fates[stored:] == [-errno.EDQUOT] * (100 - stored)
    assert client.status().state == REFUSED
    for _ in range(300):
        assert client("load", "f", client("map", 1), 1) == -errno.EDQUOT
        status = site.json("status")
    assert "stopped at a limit" in status["problems"][0] and status["caught_up"]
    assert site.capture(client.pid)["lost"] == status["losses"]["cap"] == 400 - stored

    client.exit()
    assert site.capture(client.pid)["lost"] == 400 - stored
    assert len(site.dump(client.pid).loads) == stored
    assert file_sizes(directory(site.state, client.pid)) <= 64 * K + 17 * K
    assert daemon.log.count("--max-capture-size") == 1


def test_one_huge_record_stops_nothing_else(site):
    start(site, "--max-capture-size", "256K")
    client = site.client()
    assert [offer(client, M), offer(client, K)] == [-errno.EDQUOT, 0]


@pytest.mark.parametrize("new_size", [K, K + 1])
def test_a_refused_load_still_ends_what_it_replaced(site, new_size):
    start(site, "--max-capture-size", "256K")
    too_many = wire.lines(*((offset, b"n" * K, 1 + offset) for offset in range(K)))
    with wire.Connection(site.socket) as client:
        capture = client.greet().capture
        client.send_record(wire.load(b"old", 0x1000, bytes(K)))
        client.send_record(wire.load(b"new", 0x1000, bytes(new_size), too_many))
        client.send_record(wire.record(wire.MOVE, 0x1000, (0x2000).to_bytes(8, "little")))
        client.flush()
        assert Dump(site.json("info", capture)["dump"]).names == ["old"]


@pytest.mark.parametrize("flags", [("--max-use", "300K", "--max-user-use", "1G"),
                                   ("--max-user-use", "300K")])
def test_oldest_goes_just_past_the_limit(site, flags):
    start(site, *flags)
    newer, oldest, newest = (finished(site, 100 * K, ago) for ago in (2 * HOUR, 3 * HOUR, 0))
    reply = site.json("vacuum")
    assert (reply["removed_captures"], reply["disk"]["use"]) == (0, 300 * K)

    (newest / "jitted-1-1.so").write_bytes(b"x")
    reply = site.json("vacuum")
    assert (reply["removed_captures"], reply["removed_bytes"]) == (1, 100 * K)
    assert reply["disk"]["use"] == 204 * K
    assert exist(oldest, newer, newest) == [False, True, True]

    finished(site, 100 * K)
    wait_until(lambda: not newer.exists())
    assert newest.exists()


def test_recent_captures_go_only_if_that_helps(site):
    start(site, "--max-user-use", "300K")
    recent = finished(site, 100 * K)
    client = site.client()
    assert offer(client, 400 * K) == -errno.EDQUOT
    site.ctl("vacuum")
    assert recent.exists()
    assert offer(client, 250 * K) == 0
    wait_until(lambda: not recent.exists())


def test_over_the_limit_for_good_costs_only_old_captures(site):
    start(site, "--max-user-use", "300K")
    old, recent = finished(site, seconds_ago=HOUR + 60), finished(site, seconds_ago=HOUR - 60)
    client = site.client()
    assert offer(client, 1) == 0
    live = directory(site.state, client.pid)
    (live / "jitted-1-1.so").write_bytes(bytes(400 * K))
    site.ctl("vacuum")
    assert exist(old, recent, live) == [False, True, True]


@needs_root
def test_a_user_evicts_only_their_own(site):
    start(site, "--max-user-use", "200K")
    other = finished(site, 100 * K, DAY, wrapper=as_user(54321))
    site.ctl("vacuum")
    own = [finished(site, 100 * K, wrapper=as_user(54322)) for _ in range(3)]
    reply = site.ctl("vacuum", "--json", wrapper=as_user(54323)).stdout
    assert exist(other, *own) == [True, False, True, True]
    assert not any(path.name in reply for path in (other, *own))


def test_live_captures_stop_and_go_on(site):
    start(site, "--max-user-use", "200K")
    hog, client = site.client(), site.client()
    assert [offer(client, 1), offer(hog, 172 * K)] == [0, 0]
    assert offer(client, 20 * K) == -errno.EDQUOT
    assert client("load", "f", client("map", 1), 1) == -errno.EDQUOT
    assert offer(site.client(), 1) == -errno.EDQUOT
    assert len(site.json("list")) == 2

    hog.exit()
    wait_until(lambda: client.status().state == CAPTURING)
    assert offer(client, 20 * K) == 0
    assert site.capture(client.pid)["lost"] == 2


@pytest.mark.parametrize("limit, kept", [("1d", [False, True]), ("0", [True, True])])
def test_age(site, limit, kept):
    start(site, "--max-age", limit)
    paths = [finished(site, seconds_ago=DAY + offset) for offset in (60, -60)]
    site.ctl("vacuum")
    assert exist(*paths) == kept


def test_age_needs_no_request(site):
    start(site, "--max-age", "2s")
    path = finished(site)
    wait_until(lambda: not path.exists())


@needs_root
@pytest.mark.parametrize("restart", [False, True])
def test_a_needed_parent_stays(site, restart):
    daemon = site.start_daemon()
    if not site.json("status")["tracker"]["active"]:
        pytest.skip("needs BPF")
    parent = site.client()
    parent.function("inherited")
    parent.flush()
    site.ctl("status")
    silent, copier = parent.fork(), parent.fork()
    copier.function("own")
    copier.flush()
    parent.exit()
    site.ctl("status")
    path, child = (directory(site.state, puppet.pid) for puppet in (parent, silent))
    age(path, 40 * DAY)
    if restart:
        daemon.stop()
        site.start_daemon()
    assert site.json("vacuum")["removed_captures"] == 0

    silent.exit()
    assert site.json("vacuum")["removed_captures"] == 0
    age(child, 35 * DAY)
    site.ctl("vacuum")
    assert exist(path, child) == [False, False]
    assert site.dump(copier.pid).names == ["inherited", "own"]
    copier.exit()


def test_vacuum_without_a_daemon_spares_live_captures_and_clears_leftovers(site):
    start(site)
    old = finished(site, seconds_ago=31 * DAY)
    client = site.client()
    assert offer(client, 1) == 0
    site.ctl("status")
    live = directory(site.state, client.pid)
    age(live, 40 * DAY)
    stillborn, newborn, cut_short, strange = (
        live.parent / name for name in ("1-00000000", "2-00000000", "3-00000000.removed", "notes"))
    for path in (stillborn, newborn, cut_short, strange):
        path.mkdir()
        (path / "sidecar").touch()
    age(stillborn, 120)

    reply = site.json("vacuum", env={"JITDUMP_CONTROL": str(site.root / "none")})
    assert reply["removed_captures"] == 2
    assert not any(exist(old, stillborn, cut_short)) and all(exist(live, newborn, strange))


@needs_root
def test_keep_free(site):
    state = start_on_tmpfs(site, "size=4M", "--keep-free", "25%")
    old = finished(site, M, state=state)
    client = site.client()
    assert offer(client, 2 * M - SMALLEST) == 0
    assert site.json("vacuum")["removed_captures"] == 0
    assert offer(client, M) == 0
    wait_until(lambda: not old.exists())
    # The name goes first. Until the rest has, the room that this makes is only an estimate.
    assert site.json("vacuum")["disk"]["use"] == 3 * M
    assert offer(client, 8 * K) == -errno.ENOSPC
    status = site.json("status")
    assert status["losses"]["disk"] == 1 and status["disk"]["available"] >= M


@needs_root
def test_a_disk_that_others_filled_still_takes_captures(site):
    state = start_on_tmpfs(site, "size=10M")
    (state / "ballast").write_bytes(bytes(9 * M))
    assert site.json("status")["disk"]["keep_free"] == M / 2
    client = site.client()
    assert [offer(client, 400 * K), offer(client, 200 * K)] == [0, -errno.ENOSPC]


@needs_root
@pytest.mark.parametrize("keep_free", ["0", "15%"])
def test_full_disk(site, keep_free):
    state = start_on_tmpfs(site, "size=2M", "--keep-free", keep_free)
    client = site.client()
    assert offer(client, 1) == 0
    fill(state / "ballast")
    assert [offer(client, 5000) for _ in range(100)] == [-errno.ENOSPC] * 100

    status = site.json("status")
    assert status["losses"]["disk"] == 100 and "make room" in status["problems"][0]
    assert [capture["lost"] for capture in site.json("list", wrapper=site.inside)] == [100]

    (state / "ballast").unlink()
    assert offer(client, 5000) == 0
    client.exit()
    (capture,) = site.json("list", wrapper=site.inside)
    dump = Dump(directory(state, client.pid) / f"jit-{client.pid}.dump")
    assert capture["lost"] == 100 and [len(load.code) for load in dump.loads] == [1, 5000]
    wait_until(lambda: not site.json("status")["problems"])


@needs_root
def test_a_failed_write_makes_room(site):
    state = start_on_tmpfs(site, "size=2M,nr_inodes=7", "--keep-free", "0")
    old = finished(site, state=state)
    client = site.client()
    wait_until(lambda: offer(client, 1) == 0)
    assert not old.exists()


@pytest.mark.slow
@pytest.mark.twice
def test_many_short_processes_leave_nothing_behind(site):
    daemon = site.start_daemon("--max-use", "2M")
    proc = pathlib.Path(f"/proc/{daemon.pid}")

    def run(count):
        for _ in range(count):
            client = site.client()
            client.function("f")
            client.exit()
            site.processes.pop().wait()
        wait_until(lambda: site.json("status")["captures"] == 0)
        site.ctl("vacuum")
        wait_until(lambda: len(os.listdir(proc / "task")) <= threads)
        memory = (proc / "status").read_text().partition("RssAnon:")[2].split()[0]
        return len(os.listdir(proc / "fd")), int(memory) * K

    threads = len(os.listdir(proc / "task"))
    descriptors, memory = run(200)
    _, memory_after = run(2000)
    wait_until(lambda: len(os.listdir(proc / "fd")) <= descriptors)
    assert SANITIZED or memory_after - memory < 256 * K

    status = site.json("status")
    assert (status["records_stored"], status["records_lost"]) == (2200, 0)
    assert M / 2 < sum(path.stat().st_blocks * 512 for path in site.state.glob("*/*/*")) <= M
