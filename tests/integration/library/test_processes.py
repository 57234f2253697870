# SPDX-License-Identifier: MIT
"""Fork, exec, credentials, and daemons that come late."""
import errno
import os
import pathlib
import shutil
import struct
import time

import pytest

from harness import wire
from harness.dump import Dump
from harness.flood import ACCEPTED, Flood
from harness.puppet import CAPTURING, PAGE
from harness.sampling import hottest, sample, stock_inject
from harness.site import PLAIN_BUILD, as_user, needs_root, wait_until

USER = 54321


@pytest.fixture(params=["clients", "off"])
def any_daemon(site, request):
    """With and without BPF."""
    return site.start_daemon("--track", request.param, "--clock", "monotonic")


def is_running(capture):
    return capture["state"] == "running"


def name_at(site, capture, address):
    return site.json("lookup", capture, hex(address))["name"]


def test_children_have_the_parents_code_and_their_own(site, any_daemon):
    parent = site.client()
    base = parent("map", 5 * PAGE)
    inherited = [f"p{number}" for number in range(1000)]
    assert parent("load_many", "p", base, 16, 1000) == 1000

    children = [parent.fork() for _ in range(16)]
    parent.function("after the forks", address=base)
    for number, child in enumerate(children):
        child.function(f"own{number}", address=base + 16_000)
        assert child("poll") == 0
        child.flush()

    for number, child in enumerate(children):
        wait_until(lambda: len(site.dump(child.pid).names) > len(inherited))
        dump = site.dump(child.pid)
        assert sorted(dump.names) == sorted([*inherited, f"own{number}"])
        assert dump.is_in_time_order()
        assert name_at(site, child.pid, base) == "p0"
        assert name_at(site, child.pid, base + 16_000) == f"own{number}"
        assert site.capture(child.pid)["loads"] == 1
    assert site.dump(parent.pid).names == [*inherited, "after the forks"]


@needs_root
def test_child_that_never_calls_refers_to_its_parent(site, daemon):
    parent = site.client()
    kept, unmapped = parent.function("kept"), parent.function("unmapped")
    child = parent.fork()
    parent.function("replaced", address=kept)
    child("unmap", unmapped, PAGE)
    parent.exit()

    assert site.capture(child.pid)["dump"] is None
    assert name_at(site, child.pid, kept) == "kept"
    site.ctl("lookup", child.pid, hex(unmapped), status=1)


def test_grandchild_outlives_its_ancestors(site, any_daemon):
    parent = site.client()
    address = parent.function("old")
    child = parent.fork()
    grandchild = child.fork()
    parent.exit()
    child.exit()
    assert site.capture(parent.pid)["state"] == "exited"

    assert grandchild("move", address, address + 64) == 0
    assert grandchild("poll") == 0
    grandchild.flush()
    assert [(load.name, load.address) for load in site.dump(grandchild.pid).loads] == \
        [("old", address), ("old", address + 64)]


def test_stock_perf_names_inherited_code_after_an_mprotect(site, any_daemon):
    parent = site.client()
    address = parent.loop("inherited")
    child = parent.fork()
    child("protect", address, PAGE, os.R_OK | os.X_OK)
    child.function("own")
    child.flush()

    recording = sample(site, [(child, address)], "-k", "mono")
    assert hottest(site, stock_inject(site, recording)) == {child.pid: "inherited"}


def test_forks_of_a_threaded_process(site, any_daemon):
    # A sanitizer's allocator is not safe across such forks.
    pids = list(map(int, site.run(PLAIN_BUILD / "tests/fork-storm").stdout.split()))
    # Forty copies of the parent's code may take longer than a report waits.
    wait_until(lambda: site.json("status")["captures"] == 0)
    captures = {capture["pid"]: capture for capture in site.json("list")}
    assert len(pids) == 40
    for pid in pids:
        assert Dump(captures[pid]["dump"]).names == ["parent"] * 3 + ["child"] * 3
        assert (captures[pid]["lost"], captures[pid]["lost_unknown"]) == (0, False)


def test_fork_and_exec_leaves_no_capture(site, any_daemon):
    parent = site.client()
    parent.function("f")
    child = parent.fork()
    site.json("list")
    child.exec()
    assert [capture["pid"] for capture in site.json("list")] == [parent.pid]
    assert len(list(site.state.glob("*/*"))) == 1


@pytest.mark.parametrize("paused", [False, True])
def test_exec_starts_a_new_capture(site, any_daemon, paused):
    def run_twice():
        client = site.client(wait_ms=-1)
        client.function("before")
        client.exec()
        client("open", "again", 0, -1)
        client.function("after")
        return client

    if paused:
        with any_daemon.paused():
            client = run_twice()
    else:
        client = run_twice()

    first, second = site.captures(client.pid)
    assert (Dump(first["dump"]).names, is_running(first)) == (["before"], False)
    assert (Dump(second["dump"]).names, is_running(second)) == (["after"], True)


def test_hello_from_before_an_exec_may_be_read_last(site, any_daemon):
    with wire.Connection(site.socket) as old, wire.Connection(site.socket) as new:
        before_exec = time.monotonic_ns() - 1_000_000
        new.greet(image=2, stamp=time.monotonic_ns())
        new.send_record(wire.load(b"after", 0x1000, b"x"))
        with any_daemon.paused():
            old.send(wire.hello(old.stream, image=1, stamp=before_exec))
            old.send_record(wire.load(b"before", 0x1000, b"x", stamp=before_exec))

        assert [(Dump(capture["dump"]).names, capture["state"])
                for capture in site.captures(os.getpid())] == \
            [(["before"], "replaced"), (["after"], "running")]
        assert new.flush() == (0, 1, 0)


def test_hello_without_a_time_overtakes_none(site, any_daemon):
    with wire.Connection(site.socket) as old, wire.Connection(site.socket) as new:
        sent = time.monotonic_ns()
        old.greet(image=1)
        old.send_record(wire.load(b"before", 0x1000, b"x"))
        assert old.flush() == (0, 1, 0)
        new.greet(image=2, stamp=sent)
        new.send_record(wire.load(b"after", 0x1000, b"x"))
        assert new.flush() == (0, 1, 0)

        assert {capture["state"]: Dump(capture["dump"]).names
                for capture in site.captures(os.getpid())} == \
            {"replaced": ["before"], "running": ["after"]}


def test_exec_is_noticed_though_the_new_program_never_calls(site, any_daemon):
    client = site.client()
    client.function("before")
    client.flush()
    client.exec()
    assert site.json("info", client.pid)["end_reason"] == "exec"


@needs_root
def test_reused_pid_starts_a_new_capture(site, any_daemon):
    launcher = site.puppet()
    pid = 0
    with any_daemon.paused():
        for name in "first", "second":
            child = launcher.fork(pid)
            pid = child.pid
            child("open", name, 0, -1)
            child.function(name)
            if name == "first":
                child.exit()
                # The kernel dates a process's start to a hundredth of a second.
                later = time.monotonic() + 0.01
                wait_until(lambda: not os.path.exists(f"/proc/{pid}") and time.monotonic() > later)

    assert [(Dump(capture["dump"]).names, is_running(capture)) for capture in site.captures(pid)] \
        == [(["first"], False), (["second"], True)]


@needs_root
def test_setuid_program_is_hidden_from_its_user(site, any_daemon):
    privileged = site.root / "privileged"
    shutil.copy(site.program("puppet"), privileged)
    privileged.chmod(0o4755)

    client = site.client(wrapper=as_user(USER))
    client.function("public")
    client.exec(privileged)
    client("open", "setuid", 0, 10_000, str(site.socket))
    client.function("secret")
    client.flush()

    public, secret = site.captures(client.pid)
    assert (Dump(public["dump"]).names, Dump(secret["dump"]).names) == (["public"], ["secret"])
    assert [capture["id"] for capture in site.json("list", wrapper=as_user(USER))] == [public["id"]]
    site.run(*as_user(USER), "cat", secret["dump"], status=1)


@needs_root
def test_change_of_credentials_hands_the_code_on(site, any_daemon):
    client = site.client()
    address = client.function("as root")
    client.flush()
    with any_daemon.paused():
        client("setuid", USER)
        client("dumpable", 1)
        client.function("as user", address=address)
        returned = client.ns[1]
    client.flush()

    old, new = site.captures(client.pid)
    assert (Dump(old["dump"]).names, is_running(old)) == (["as root"], False)
    assert Dump(new["dump"]).names == ["as root", "as user"]
    assert Dump(new["dump"]).loads[1].time < returned + 10_000
    assert name_at(site, new["id"], address) == "as user"
    assert [capture["id"] for capture in site.json("list", wrapper=as_user(USER))] == [new["id"]]
    assert wait_until(lambda: client.status().capture == new["id"]) and client("poll") == 0
    assert new["dump"] in pathlib.Path(f"/proc/{client.pid}/maps").read_text()


@needs_root
def test_worker_that_drops_root_before_any_call_keeps_the_code(site, daemon):
    master = site.client()
    address = master.function("of the master")
    worker = master.fork()
    site.json("list")
    worker("setuid", USER)
    worker("map", PAGE)
    assert len(site.captures(worker.pid)) == 2
    assert name_at(site, worker.pid, address) == "of the master"


def test_stored_image_digest_proves_no_descent(site, daemon):
    client = site.client()
    client.function("secret")
    capture = site.capture(client.pid)
    sidecar = pathlib.Path(capture["path"], "sidecar").read_bytes()
    (digest,) = struct.unpack_from("<Q", sidecar, sidecar.index(struct.pack("<I2H", 16, 3, 0)) + 8)

    with wire.Connection(site.socket) as stranger:
        assert stranger.greet(image=digest, parent=capture["id"]).flags == 0
    assert site.dump(os.getpid()).names == []


def test_engines_with_their_own_copies_of_the_library_share_a_dump(site, daemon):
    script = """if True:
        import ctypes, os, sys
        code = ctypes.create_string_buffer(200)
        engines = [(ctypes.CDLL(path), ctypes.c_void_p()) for path in sys.argv[1:]]
        # Patient, so that each has its welcome when it returns.
        options = (ctypes.c_int64 * 5)(40, 0, 0, 0, 10_000)
        for library, handle in engines:
            assert library.jitdump_open(options, ctypes.byref(handle)) == 0
        for number in range(200):
            library, handle = engines[number % 2]
            assert library.jitdump_load(handle, b"%d" % number, ctypes.byref(code, number), 1) == 0
        assert open("/proc/self/maps").read().count(".dump") == 1
        print(os.getpid())
    """
    library = PLAIN_BUILD / "lib/libjitdump.so.1"
    copies = [shutil.copy(library, site.root / name) for name in ("a.so", "b.so")]
    pid = int(site.run("/usr/bin/python3", "-c", script, *copies).stdout)
    assert sorted(map(int, site.dump(pid).names)) == list(range(200))


def test_late_daemon_is_found_at_the_next_call(site):
    client = site.client()
    address = client("map", PAGE)
    assert client("load", "early", address, 1) == -errno.ENOTCONN
    assert client("poll") == 0

    site.start_daemon()
    client.function("next")
    assert (client("poll"), client("poll")) == (1, 0)
    assert client.status().state == CAPTURING
    assert site.dump(client.pid).names == ["next"]


def test_late_daemon_is_found_by_calls_without_a_break(site):
    flood = Flood(site, threads=1, loads=1_000_000, pause_us=200)
    wait_until(lambda: flood.outcomes()[errno.ENOTCONN] > 2000)

    site.start_daemon()
    wait_until(lambda: flood.outcomes()[ACCEPTED])
    assert flood.finish() == 0
    flood.check(site.dump(flood.pid))


def test_daemon_without_the_old_capture_asks_for_the_code(site, daemon):
    client = site.client()
    client.function("old")
    client.flush()
    daemon.stop()
    shutil.rmtree(site.state)

    site.start_daemon()
    assert wait_until(lambda: client("poll")) == 1


def test_recording_that_starts_late_names_old_code(site, any_daemon):
    client = site.client()
    address = client.loop("ancient")
    client.flush()
    recording = sample(site, [(client, address)], "-k", "mono")
    assert hottest(site, stock_inject(site, recording)) == {client.pid: "ancient"}
