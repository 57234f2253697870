# SPDX-License-Identifier: MIT
"""What the daemon learns from BPF alone, with --track clients."""
import errno
import os

import pytest

from harness.mapper import (ANONYMOUS, FIXED, NONE, PRIVATE, R, RW, RWX, RX, SHARED, SYSCALLS,
                            Mapper, jit_regions)
from harness.puppet import PAGE, Puppet
from harness.site import as_user, needs_root, process_state, wait_until

MAYMOVE, MOVE_FIXED = 1, 2
GROWSDOWN = 0x100
SHM_EXEC = 0o100000
DAEMON_USER = 54321

pytestmark = needs_root


@pytest.fixture
def daemon(site):
    return site.start_tracking()


def regions(site, capture):
    return [(int(region["address"], 16), region["size"], region["kind"])
            for region in site.json("info", capture)["regions"]]


def check(site, pid, tid=None):
    """At once: a report waits for the tracker. Returns how many bytes are JIT memory."""
    expected = jit_regions(tid or pid)
    assert regions(site, pid) == expected
    return sum(size for _, size, _ in expected)


def dropped(site):
    return site.json("status")["tracker"]["events_dropped"]


def overflow(mapper, address):
    for _ in range(20_000):
        mapper.call("mprotect", address, PAGE, RX)


@pytest.mark.parametrize("source, flags, kind", [
    (None, PRIVATE | ANONYMOUS, "anonymous"),
    (None, SHARED | ANONYMOUS, "shared"),
    ("zero", PRIVATE, "anonymous"),
    ("zero", SHARED, "shared"),
    ("memfd", PRIVATE, "memfd"),
    ("memfd", SHARED, "memfd"),
])
def test_regions_equal_proc_maps_after_each_call(site, daemon, source, flags, kind):
    jit = Mapper(site)
    fd = {None: -1, "zero": jit.open("/dev/zero", os.O_RDWR), "memfd": jit.memfd(64)}[source]
    spare = jit.map(16, NONE)

    code = jit.map(8, RX, flags, fd)
    assert regions(site, jit.pid) == [(code, 8 * PAGE, kind)]

    for pages, *call in [
        (7, "mprotect", code + PAGE, PAGE, RW),
        (8, "pkey_mprotect", code + PAGE, PAGE, RX, -1),
        (7, "munmap", code + 2 * PAGE, 1),
        (6, "mremap", code + 3 * PAGE, 5 * PAGE, 4 * PAGE, 0),
        (6, "mremap", code + 3 * PAGE, 4 * PAGE, 4 * PAGE, MAYMOVE | MOVE_FIXED, spare),
        (8, "mremap", spare, 4 * PAGE, 6 * PAGE, MAYMOVE),
        (7, "mmap", code, PAGE, RW, PRIVATE | ANONYMOUS | FIXED, -1, 0),
        (6, "mmap", code + PAGE, PAGE, RX, PRIVATE | FIXED, jit.open("/proc/self/exe"), 0),
    ]:
        jit.call(*call)
        assert check(site, jit.pid) == pages * PAGE, call


def test_memory_that_becomes_executable_later(site, daemon):
    jit = Mapper(site)
    code = jit.map(4, RW)
    assert site.captures(jit.pid) == []
    jit.call("mprotect", code, 2 * PAGE, RX)
    assert regions(site, jit.pid) == [(code, 2 * PAGE, "anonymous")]


def test_calls_on_data_between_those_on_code(site, daemon):
    jit = Mapper(site)
    data = jit.map(8, RW)
    jit.map(1)
    assert check(site, jit.pid) == PAGE

    jit.call("mprotect", data, PAGE, R)
    jit.call("munmap", data + PAGE, PAGE)
    jit.map(2, address=data + 2 * PAGE, flags=PRIVATE | ANONYMOUS | FIXED)
    assert check(site, jit.pid) == 3 * PAGE

    # These end JIT memory that no snapshot has shown.
    with daemon.paused():
        jit.call("mprotect", data + 5 * PAGE, 3 * PAGE, RX)
        jit.call("mprotect", data + 5 * PAGE, PAGE, RW)
        jit.call("munmap", data + 7 * PAGE, PAGE)
    assert check(site, jit.pid) == 4 * PAGE


def test_an_unmap_that_wakes_nobody_is_stored_unasked(site, daemon):
    jit = Mapper(site)
    data, code = jit.map(1, RW), jit.map(1)
    assert check(site, jit.pid) == PAGE
    [sidecar] = site.state.glob(f"*/{jit.pid}-*/sidecar")
    size = sidecar.stat().st_size

    for _ in range(100):
        jit.call("mprotect", data, PAGE, RW)
    jit.call("munmap", code, PAGE)
    wait_until(lambda: sidecar.stat().st_size > size)


def test_code_in_the_heap_ends_when_that_shrinks(site, daemon):
    jit = Mapper(site)
    code = -(-jit.call("brk", 0) // PAGE) * PAGE + PAGE
    jit.call("brk", code + 4 * PAGE)
    jit.call("mprotect", code, 4 * PAGE, RX)
    assert regions(site, jit.pid) == [(code, 4 * PAGE, "anonymous")]
    jit.call("brk", code + PAGE)
    assert regions(site, jit.pid) == [(code, PAGE, "anonymous")]


def test_system_v_segment(site, daemon):
    jit = Mapper(site, wrapper=["unshare", "--ipc"])
    code = jit.call("shmat", jit.call("shmget", 0, 3 * PAGE, 0o700), 0, SHM_EXEC)
    assert regions(site, jit.pid) == [(code, 3 * PAGE, "shared")]
    jit.call("shmdt", code)
    assert regions(site, jit.pid) == []


def test_32_bit_calls(site, daemon):
    mmap2, mprotect, munmap, code = 192, 125, 91, 0x10000000
    jit = Mapper(site)
    assert jit("call_i386", mmap2, code, 4 * PAGE, RX, PRIVATE | ANONYMOUS, -1) == code
    assert check(site, jit.pid) == 4 * PAGE
    assert jit("call_i386", mprotect, code, PAGE, R) == 0
    assert check(site, jit.pid) == 3 * PAGE
    assert jit("call_i386", munmap, code + 2 * PAGE, PAGE) == 0
    assert check(site, jit.pid) == 2 * PAGE


def test_ten_thousand_regions(site, daemon):
    jit = Mapper(site)
    area = jit.map(20_000, NONE)
    for i in range(10_000):
        jit.call("mprotect", area + 2 * i * PAGE, PAGE, RX)
    assert check(site, jit.pid) == 10_000 * PAGE

    jit.call("munmap", area, 10_000 * PAGE)
    assert check(site, jit.pid) == 5_000 * PAGE


def test_overflow_is_counted_and_made_up_for(site, daemon):
    noisy, quiet = Mapper(site), Mapper(site)
    code = noisy.map(4, RX)
    assert check(site, noisy.pid) == 4 * PAGE and dropped(site) == 0

    with daemon.paused():
        overflow(noisy, code)
        noisy.call("munmap", code + PAGE, PAGE)
        quiet.map(2)

    assert check(site, noisy.pid) == 3 * PAGE
    assert check(site, quiet.pid) == 2 * PAGE
    assert dropped(site) > 0


def test_dropped_exec_is_made_up_for(site, daemon):
    noisy, jit = Mapper(site), Mapper(site)
    jit.map(1)
    assert check(site, jit.pid) == PAGE

    with daemon.paused():
        overflow(noisy, noisy.map(1, R, PRIVATE, noisy.open("/proc/self/exe")))
        assert noisy("fork_many", 3_000) == 0  # these fill the room that hints may not use
        jit("exec")
        jit.map(2)

    assert [capture["mapped_bytes"] for capture in site.captures(jit.pid)] == [PAGE, 2 * PAGE]


def test_fork_exec_and_exit(site, daemon):
    parent = Puppet.start(site, site.spawn(site.program("jitdumpctl"), "run", "--",
                                           site.program("puppet")))
    parent.pid = parent.inner_pid
    code = parent("map", 2 * PAGE)
    assert check(site, parent.pid) == 2 * PAGE

    child = parent.fork()
    assert check(site, child.pid) == 2 * PAGE
    child("unmap", code, PAGE)
    assert (check(site, child.pid), check(site, parent.pid)) == (PAGE, 2 * PAGE)

    child.exec()
    child("map", 5 * PAGE)
    assert check(site, child.pid) == 5 * PAGE
    assert site.capture(child.pid)["state"] == "running"  # its first image left no capture

    child.exit()
    assert site.captures(child.pid)[-1]["state"] == "exited"

    parent.exec()
    assert site.capture(parent.pid)["state"] == "replaced"


def test_vfork_child_is_followed_but_inherits_nothing(site, daemon):
    jit = Mapper(site)
    jit.map(1)
    assert check(site, jit.pid) == PAGE

    child = jit("spawn")
    assert site.captures(child) == []
    jit.map(3)
    assert site.capture(child)["mapped_bytes"] == 3 * PAGE
    jit.exit()


def test_process_outlives_its_main_thread(site, daemon):
    jit = Mapper(site)
    jit.map(1)
    assert check(site, jit.pid) == PAGE

    jit("change_thread")
    wait_until(lambda: process_state(jit.pid) == "Z")
    (tid,) = set(os.listdir(f"/proc/{jit.pid}/task")) - {str(jit.pid)}
    jit.map(2)
    assert check(site, jit.pid, tid) == 3 * PAGE
    assert len(site.json("list")) == 1

    jit("exec")
    jit.map(4)
    assert check(site, jit.pid) == 4 * PAGE


@pytest.mark.parametrize("call, succeeds, named", [
    (lambda code: ("unmap", code, PAGE), True, 0),
    (lambda code: ("map", PAGE, code), True, 0),
    (lambda code: ("remap", code, PAGE, PAGE, MAYMOVE | MOVE_FIXED, code + PAGE), True, 0),
    (lambda code: ("unmap", code + PAGE, PAGE), True, 16),
    (lambda code: ("unmap", code, 1 << 60), False, 16),
    (lambda code: ("map", 1 << 60, code), False, 16),
    (lambda code: ("remap", code, PAGE, 2 * PAGE, 0), False, 16),
], ids=["munmap", "mmap", "mremap", "beside", "bad-munmap", "bad-mmap", "bad-mremap"])
def test_names_end_only_with_their_memory(site, daemon, call, succeeds, named):
    client = site.client()
    code = client.function("f", address=client("map", 2 * PAGE))
    assert site.capture(client.pid)["named_bytes"] == 16

    assert (client(*call(code)) != -1) == succeeds
    client("map", PAGE, code + PAGE)
    assert site.capture(client.pid)["named_bytes"] == named


def test_code_that_was_freed_before_the_exit_is_still_counted(site, daemon):
    client = site.client()
    code = client.function("f", address=client("map", 2 * PAGE))
    assert site.capture(client.pid)["functions"] == 1
    client("unmap", code, PAGE)
    client.exit()
    wait_until(lambda: site.capture(client.pid)["state"] == "exited")
    assert site.capture(client.pid)["functions"] == 1


def test_names_survive_write_xor_execute(site, daemon):
    client = site.client()
    code = client.function("f")
    client("protect", code, PAGE, RW)
    assert check(site, client.pid) == 0
    client("protect", code, PAGE, RX)
    assert site.capture(client.pid)["named_bytes"] == 16


def test_a_silent_jit_is_listed_with_nothing_named(site, daemon):
    jit = site.spawn(site.program("jitdumpctl"), "run", "--", site.program("silent-jit"))
    assert jit.stdout.readline()

    (capture,) = site.json("list")
    assert capture["mapped_bytes"] == check(site, capture["pid"]) > 0
    assert (capture["named_bytes"], capture["loads"], capture["dump"]) == (0, 0, None)


def test_only_followed_jits_are_listed(site, daemon):
    unrelated, ordinary, jit = Mapper(site, followed=False), Mapper(site), Mapper(site)
    unrelated.map()
    jit.map()

    library = ordinary.map(1, R, PRIVATE, ordinary.open("/proc/self/exe"))
    ordinary.call("mprotect", library, PAGE, RX)
    ordinary.map(1, RWX, PRIVATE | ANONYMOUS | GROWSDOWN)
    assert ordinary("call", SYSCALLS["mmap"], 0, 0, RWX, PRIVATE | ANONYMOUS) == -errno.EINVAL

    assert [capture["pid"] for capture in site.json("list")] == [jit.pid]


def test_ordinary_programs_send_no_events(site, daemon):
    ordinary = Mapper(site)
    with daemon.paused():
        fd = ordinary.open("/proc/self/exe")
        for _ in range(20_000):
            ordinary.call("munmap", ordinary.map(1, RX, PRIVATE, fd), PAGE)
    assert dropped(site) == 0


def test_two_capabilities_are_enough(site):
    for directory in site.socket.parent, site.control.parent, site.state:
        directory.mkdir()
        os.chown(directory, DAEMON_USER, DAEMON_USER)
    capabilities = "-all,+bpf,+perfmon"
    site.start_tracking(wrapper=[*as_user(DAEMON_USER), f"--inh-caps={capabilities}",
                                 f"--ambient-caps={capabilities}"])

    jit = Mapper(site)
    jit.map(2)
    assert check(site, jit.pid) == 2 * PAGE


def test_pids_are_those_of_the_daemons_namespace(site):
    """With no daemon running, `run` starts its own in there."""
    site.program("jitdumpd")
    jit = Mapper(site, wrapper=["unshare", "--pid", "--mount-proc", "--kill-child"])
    jit.map(2)
    wait_until(lambda: site.json("list") and regions(site, jit.pid))

    assert jit.pid < 100
    assert site.capture(jit.pid)["mapped_bytes"] == 2 * PAGE


def check_serves_untracked(site):
    client = site.client()
    client.function("f")
    client.flush()
    assert site.dump(client.pid).names == ["f"]

    jit = Mapper(site)
    jit.map()
    assert site.captures(jit.pid) == []

    tracker = site.json("status")["tracker"]
    assert not tracker["active"]
    return tracker["reason"]


def test_track_off(site):
    site.start_daemon("--track", "off")
    assert "off" in check_serves_untracked(site)


def test_missing_rights_are_said_once(site):
    daemon = site.start_daemon(wrapper=["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin"])
    assert "CAP_BPF and CAP_PERFMON" in check_serves_untracked(site)
    assert daemon.log.count("BPF and") == 1 and "libbpf" not in daemon.log
