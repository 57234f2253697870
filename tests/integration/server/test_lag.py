# SPDX-License-Identifier: MIT
"""When the daemon is behind, and what jitdumpctl then does."""
import collections
import concurrent.futures
import subprocess
import time

import pytest

from harness import wire
from harness.site import TIMEOUT, as_user, needs_root

WARNING = "the latest code may be missing"
RECORDS_A_SECOND = 100
STRANGER = 60002
# The daemon does not wait for a writer that seems stuck, as ours does if the machine stalls.
ATTEMPTS = range(3)

Outcome = collections.namedtuple("Outcome", "waited warned")


def lag(site, seconds, start):
    """Reserves slots, and takes that long to fill them unless the jitdumpctl of start() ends."""
    records = [wire.load(b"f", 0x1000, b"x") for _ in range(seconds * RECORDS_A_SECOND)]
    with wire.Connection(site.socket) as client:
        ring = wire.Ring(client.stream, size=1 << 20)
        client.greet([ring.file.fileno()], ring_size=ring.size)
        slots = collections.deque((ring.reserve(len(record)), record) for record in records)

        process = start()
        while slots and process.poll() is None:
            ring.fill(*slots.popleft())
            time.sleep(1 / RECORDS_A_SECOND)
        for slot in slots:
            ring.fill(*slot)

    assert process.wait(TIMEOUT) == 0
    return Outcome(waited=not slots, warned=WARNING in process.stderr.read())


def lag_behind_run(site, seconds):
    process = site.start_ctl("run", "--", "sh", "-c", "echo; read _; :", stderr=subprocess.PIPE)
    process.stdout.readline()
    return lag(site, seconds, lambda: process.stdin.close() or process)


def test_reading_warns(site, daemon):
    def start():
        return site.start_ctl("list", stderr=subprocess.PIPE)

    assert Outcome(waited=False, warned=True) in (lag(site, 30, start) for _ in ATTEMPTS)
    assert site.ctl("list").stderr == ""


@needs_root
def test_another_users_lag_goes_unnoticed(site, daemon):
    def start():
        return site.spawn(*as_user(STRANGER), site.program("jitdumpctl"), "list",
                          stderr=subprocess.PIPE)

    assert lag(site, 30, start) == Outcome(waited=False, warned=False)


def test_run_waits_for_longer_than_one_sync(site, daemon):
    assert Outcome(waited=True, warned=False) in (lag_behind_run(site, 3) for _ in ATTEMPTS)


@pytest.mark.slow
def test_run_gives_up_with_a_warning(site, daemon):
    assert Outcome(waited=False, warned=True) in (lag_behind_run(site, 30) for _ in ATTEMPTS)


def catches_up(site):
    return any(site.json("status")["caught_up"] for _ in ATTEMPTS)


def test_later_forks_are_not_waited_for(site, daemon):
    server = site.spawn(site.program("fork-server"))
    assert server.stdout.readline() == "busy\n"

    assert catches_up(site)
    assert server.poll() is None


def test_later_messages_are_not_waited_for(site):
    site.start_daemon("--max-capture-size", "8G", "--max-use", "16G")
    # Each patch stores its function anew, which takes so long that the socket is never empty.
    patch = wire.record(wire.PATCH, 0x1000, b"y")

    with wire.Connection(site.socket) as client, concurrent.futures.ThreadPoolExecutor() as pool:
        client.greet()
        client.send_record(wire.load(b"f", 0x1000, bytes(32 * 1024)))
        for _ in range(100):
            client.send_record(patch)
        caught_up = pool.submit(catches_up, site)
        while not caught_up.done():
            client.send_record(patch)
    assert caught_up.result()
