# SPDX-License-Identifier: MIT
"""An observer tells the daemon what it has found in another process's memory."""
import errno
import os
import pathlib
import struct
import tarfile
import time

import pytest

from harness import wire
from harness.sampling import hottest, sample
from harness.site import as_user, needs_root, wait_until
from harness.stock import require_perf

OWNER, STRANGER = 60001, 60002
STUB = "[stub]"
OVERHANG = b"\xcc" * 15
FREE = 0x10000000
LOAD, CHECKPOINT, WATCHED = 7, 25, 30
K, M = 1024, 1024 ** 2


def start(site, *flags):
    return site.start_daemon("--track", "off", *flags)


class Observer(wire.Connection):
    def __init__(self, site, process, uid=None, stream=None):
        own = os.geteuid()
        os.seteuid(own if uid is None else uid)
        try:
            super().__init__(site.socket, stream)
        finally:
            os.seteuid(own)
        self.fds = [process.pidfd.fileno()]

    def join(self):
        self.welcome = self.greet(self.fds, flags=wire.HELLO_OBSERVER, runtime="")
        return self

    def refusal(self, flags=0):
        with self:
            self.send(wire.hello(self.stream, flags=wire.HELLO_OBSERVER | flags), self.fds)
            return self.goodbye()

    def store(self, *records):
        for record in records:
            self.send_record(record)
        assert self.flush() == (0, self.sequence, 0)


def stub(address, code=b"\x90" * 16, stamp=None):
    return wire.stub(STUB.encode(), address, code, OVERHANG, stamp)


def patch(address, data, stamp=None):
    return wire.record(wire.PATCH, address, data, stamp)


def found(site, capture, address, stamp=None):
    return site.json("lookup", capture, f"{address:#x}",
                     *(("--time", f"monotonic:{stamp}") if stamp else ()))


def at_beginning(answer, kind, address, body):
    """A record that is dated at the very tick at which that version began."""
    clock, _, value = answer["begin"].partition(":")
    return wire.record(kind, address, body, int(value),
                       wire.COUNTER if clock == "tsc" else wire.MONOTONIC)


def assert_nothing_lost(site, pid):
    for capture in site.captures(pid):
        assert (capture["lost"], capture["lost_unknown"], capture["unknown"]) == (0, False, 0)


def is_finished(capture):
    return not os.stat(capture["path"] + "/sidecar").st_mode & 0o200


def stored(capture, kind):
    """The bodies of the sidecar's entries of that type."""
    data, offset, bodies = pathlib.Path(capture["path"], "sidecar").read_bytes(), 40, []
    while offset < len(data):
        size, its_kind = struct.unpack_from("<IH", data, offset)
        bodies += [data[offset + 8:offset + size]] * (its_kind == kind)
        offset += (size + 7) // 8 * 8
    return bodies


def count_overhangs(capture):
    return sum(body.endswith(wire.section(4, OVERHANG)) for body in stored(capture, LOAD))


def reporting(site, **options):
    client = site.client(**options)
    address = client.function("reported")
    client.flush()
    return client, address


def test_patches_and_stubs_have_their_times(site):
    daemon = start(site)
    client, address = reporting(site)
    times = [time.monotonic_ns() + i * 100_000 for i in range(8)]
    wait_until(lambda: time.monotonic_ns() > times[-1])
    client.function("successor", address=address, byte=0x55)
    client.flush()
    dump = site.dump(client.pid).path.read_bytes()

    with Observer(site, client).join() as observer:
        assert observer.welcome.capture == site.capture(client.pid)["id"]
        assert not observer.welcome.markers
        observer.store(wire.record(wire.UNLOAD, FREE, stamp=times[5]),
                       patch(FREE, b"\x03", times[3]), patch(address + 1, b"\x02", times[3]),
                       wire.span(wire.WINDOW, times[1], times[2], address, 1),
                       patch(address, b"\x01", times[1]), stub(FREE, stamp=times[1]),
                       patch(FREE + K, b"of nothing"), wire.span(wire.WATCHED, times[0], times[7]))

    answers = [found(site, client.pid, address, times[i]) for i in (0, 2, 4)]
    assert [it["bytes"][:4] for it in answers] == ["c3c3", "01c3", "0102"]
    assert [bool(it["begun_by"]) for it in answers] == [False, True, False]
    assert {(it["name"], it["observed"]) for it in answers} == {("reported", False)}
    assert found(site, client.pid, address)["bytes"] == "55" * 16

    answers = [found(site, client.pid, FREE, times[i]) for i in (2, 4)]
    assert [(it["name"], it["origin"], it["observed"], it["bytes"][:2]) for it in answers] == [
        (STUB, "observed", True, "90"), (STUB, "patched", True, "03")]
    for i in 0, 6:
        assert site.lookup(client.pid, FREE, "--time", f"monotonic:{times[i]}") is None

    assert site.dump(client.pid).path.read_bytes() == dump
    assert_nothing_lost(site, client.pid)
    assert "no one function" not in daemon.log


def test_lookup_and_disasm_tell_of_a_window(site):
    start(site)
    client, address = reporting(site)
    begin, until = time.monotonic_ns(), client.now()
    with Observer(site, client).join() as observer:
        observer.store(wire.span(wire.WINDOW, begin, until, address + 2, 1),
                       patch(address + 2, b"\xf4", begin), stub(FREE, b"\xf4\xe8", begin),
                       stub(FREE + K, stamp=until))
    end = found(site, client.pid, FREE + K)["begin"]

    assert found(site, client.pid, address)["begun_by"] == end
    assert end in site.ctl("lookup", client.pid, f"{address:#x}").stdout
    (listing,) = site.json("disasm", client.pid, "reported")
    assert (listing["begun_by"], listing["instructions"][2]["text"]) == (end, "hlt")
    assert f"by {end}" in site.ctl("disasm", client.pid, "reported").stdout

    (listing,) = site.json("disasm", client.pid, f"{FREE:#x}")
    assert (listing["begun_by"], listing["observed"]) == (None, True)
    assert "late" not in site.ctl("lookup", client.pid, f"{FREE:#x}").stdout


def test_only_diffable_code_leaves_stubs_unnamed(site):
    start(site)
    client, address = reporting(site)
    with Observer(site, client).join() as observer:
        observer.store(stub(address + 0x105), patch(address, b"\xe8\x00\x01\x00\x00"))
    assert STUB in site.ctl("disasm", client.pid, "reported").stdout
    assert "call <address>" in site.ctl("disasm", client.pid, "reported", "--diffable").stdout


def test_a_patch_at_the_beginning_applies(site):
    start(site)
    client, address = reporting(site)
    before = found(site, client.pid, address)
    with Observer(site, client).join() as observer:
        observer.store(at_beginning(before, wire.PATCH, address, b"\x01"))
    after = found(site, client.pid, address, None)
    assert (after["begin"], after["bytes"][:4]) == (before["begin"], "01c3")


def test_stubs_are_no_functions(site):
    start(site)
    (client, _), (plain, _) = reporting(site), reporting(site)
    with Observer(site, client).join() as observer:
        observer.store(stub(FREE), stub(FREE + K), patch(FREE, b"\x01"))

    for key in "functions", "named_bytes", "loads":
        assert site.capture(client.pid)[key] == site.capture(plain.pid)[key]
    client.exit()
    exported = site.root / "exported.dump"
    site.ctl("export", client.pid, "-o", exported)
    imported = site.json("import", exported)
    assert imported["loads"] == 1
    for command in ("methods", client.pid), ("export", client.pid, "--format", "perf-map"), \
                   ("methods", imported["id"]):
        shown = site.ctl(*command).stdout
        assert "reported" in shown and STUB not in shown
    assert STUB not in site.ctl("diff", "--json", plain.pid, client.pid).stdout
    assert "no function matches" in site.ctl("diff", plain.pid, client.pid, "stub",
                                             status=1).stderr
    assert site.json("verify", client.pid)["valid"]


def test_doctor_takes_stubs_for_no_names(site):
    site.start_tracking()
    process = site.puppet()
    address = process("map", 4 * K)
    with Observer(site, process).join() as observer:
        observer.store(stub(address))
    assert "memory-unnamed" in site.ctl("doctor", "--json", process.pid, status=1).stdout


def test_a_stub_reaches_perf_and_an_archive(site):
    require_perf()
    start(site)
    process = site.puppet()
    address = process("map", 4 * K)
    code = b"\xf4" * process("make_loop", address)
    with Observer(site, process).join() as observer:
        observer.store(stub(address, code))
    recording = sample(site, [(process, address)], "-k", "mono")

    site.ctl("inject", "-i", recording, "-o", "named.data")
    assert hottest(site, "named.data") == {process.pid: STUB}
    site.ctl("archive", "named.data", "-o", "trip.tar")
    with tarfile.open(site.root / "trip.tar") as tar:
        assert any(code + OVERHANG in tar.extractfile(it).read()
                   for it in tar if it.isfile() and it.name.endswith(".so"))


@pytest.mark.parametrize("wrapper", [(), pytest.param(as_user(OWNER), marks=needs_root)])
def test_a_later_client_joins(site, wrapper):
    """The capture of the second is private, where only an image token lets a client in."""
    start(site)
    client = site.puppet(wrapper=wrapper)
    client("dumpable", int(not wrapper))
    with Observer(site, client).join() as observer:
        observer.store(stub(FREE))
        capture = site.capture(client.pid)
        assert capture["dump"] and not is_finished(capture)

        assert client("open", "puppet", 0, 10_000) == 0
        address = client.function("reported")
        client.flush()
        assert site.capture(client.pid)["id"] == observer.welcome.capture
        assert capture["dump"] in pathlib.Path(f"/proc/{client.pid}/maps").read_text()
        assert [site.lookup(client.pid, it) for it in (address, FREE)] == ["reported", STUB]


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize("end", ["exit", "exec"])
def test_the_capture_waits_for_its_observer(site, end, tracked):
    site.start_tracking() if tracked else start(site)
    client, address = reporting(site)
    with Observer(site, client).join() as observer:
        last = client.function("last")
        stamp = client.now()
        getattr(client, end)()
        assert site.json("status")["caught_up"]
        capture = site.capture(client.pid)
        ended = found(site, capture["id"], last)["end"]
        assert ended and not is_finished(capture)
        assert_nothing_lost(site, client.pid)
        observer.store(patch(address, b"\x01", stamp), stub(FREE, stamp=stamp), stub(FREE + K))
        observer.send_record(patch(address + 1, b"\x02", stamp))

    assert site.json("status")["caught_up"] and is_finished(capture)
    answer = found(site, capture["id"], address)
    assert (answer["bytes"][:4], answer["end"]) == ("0102", ended)
    assert site.lookup(capture["id"], FREE) == STUB
    assert len(site.json("disasm", capture["id"], STUB, "--all-versions")) == 1


def test_the_wait_has_an_end(site):
    start(site)
    client, _ = reporting(site)
    with Observer(site, client).join() as observer:
        client.exit()
        assert observer.goodbye()[0] == errno.EAGAIN
        assert is_finished(site.capture(client.pid))


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_daemon_that_goes_during_the_wait(site, how):
    daemon = start(site)
    client, address = reporting(site)
    with Observer(site, client).join():
        client.exit()
        site.json("status")
        getattr(daemon, how)()
    start(site)
    assert is_finished(site.capture(client.pid))
    assert site.lookup(client.pid, address) == "reported"
    assert_nothing_lost(site, client.pid)


def test_faults_of_an_observer_cost_the_process_nothing(site):
    start(site)
    client, address = reporting(site)
    now = time.monotonic_ns()
    with Observer(site, client).join() as observer:
        observer.send(wire.fragments(0, stub(address, bytes(100_000)))[0])

    with Observer(site, client).join() as observer:
        observer.sequence += 3
        observer.send_record(stub(FREE))
        assert observer.flush() == (errno.EPIPE, 4, 3)
        # It can no longer vouch for the time that it has watched.
        observer.send_record(wire.span(wire.WATCHED, now, now + 1))
        observer.send_record(wire.record(999, address))
        assert observer.flush() == (errno.EOPNOTSUPP, 6, 5)

    for record, cause in [
            (wire.stub(b"x", address, b"x", bytes(16)), "overhang"),
            (wire.record(wire.WINDOW, address, bytes(15)), "cut short"),
            (wire.span(wire.WINDOW, now, now - 1, address, 1), "before it begins"),
            (wire.span(wire.WATCHED, now, now + 10 ** 12), "future"),
            (patch(address, b"x", now + 10 ** 12), "future"),
            (wire.load(b"named", address, b"x"), "only the process"),
            (wire.record(wire.MOVE, address, struct.pack("<Q", FREE)), "only the process")]:
        with Observer(site, client).join() as observer:
            observer.send_record(record)
            error, reason = observer.goodbye()
            assert error == errno.EBADMSG and cause in reason

    client.exit()
    assert found(site, client.pid, address)["bytes"] == "c3" * 16
    assert_nothing_lost(site, client.pid)


def test_only_observers_observe(site):
    start(site)
    now = time.monotonic_ns()
    for record in stub(FREE), wire.span(wire.WINDOW, now, now, FREE, 1), \
            wire.span(wire.WATCHED, now, now):
        with wire.Connection(site.socket) as client:
            client.greet()
            client.send_record(record)
            error, reason = client.goodbye()
            assert error == errno.EBADMSG and "only an observer" in reason


def test_bad_hellos(site):
    start(site)
    process = site.puppet()
    for flags in wire.HELLO_RING, wire.HELLO_DUMP, wire.HELLO_PRIVATE:
        assert Observer(site, process).refusal(flags)[0] == errno.EBADMSG

    directory = os.open(f"/proc/{process.pid}", os.O_RDONLY)
    for fds in [], [directory], [process.orders.fileno()]:
        observer = Observer(site, process)
        observer.fds = fds
        assert observer.refusal() == (errno.EBADMSG, "an observer's hello without a pidfd")
    os.close(directory)

    child = process.fork()
    error, reason = Observer(site, child).refusal()
    assert error == errno.EAGAIN and "fork" in reason
    child.exit()

    process.exit()
    assert Observer(site, process).refusal()[0] == errno.ESRCH
    site.processes[-1].wait()
    assert Observer(site, process).refusal()[0] == errno.ESRCH
    assert site.json("list") == []


def test_streams_are_not_shared(site):
    start(site)
    with wire.Connection(site.socket) as client, open(os.pidfd_open(os.getpid())) as client.pidfd:
        client.greet()
        assert Observer(site, client, stream=client.stream).refusal()[0] == errno.EBADMSG
        with Observer(site, client).join() as observer, \
                wire.Connection(site.socket, observer.stream) as other:
            other.send(wire.hello(other.stream))
            assert other.goodbye()[0] == errno.EBADMSG
            observer.store()
        assert client.flush() == (0, 0, 0)


@needs_root
def test_who_may_observe(site):
    start(site)
    process = site.puppet(wrapper=as_user(OWNER))
    process("dumpable", 1)
    error, reason = Observer(site, process, STRANGER).refusal()
    assert error == errno.EPERM and "another user's" in reason

    process("dumpable", 0)
    error, reason = Observer(site, process, OWNER).refusal()
    assert error == errno.EPERM and "not dumpable" in reason
    assert site.json("list") == []

    process("dumpable", 1)
    for uid in OWNER, 0:
        with Observer(site, process, uid).join() as observer:
            observer.store(stub(FREE))
    assert f"/user-{OWNER}/" in site.capture(process.pid)["path"]
    assert Observer(site, process, STRANGER).refusal()[0] == errno.EPERM


@needs_root
def test_a_private_capture_is_for_root(site):
    start(site)
    script = f"""if True:
        import socket, sys
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect({str(site.socket)!r})
            client.send({wire.hello(1, flags=wire.HELLO_PRIVATE, image=1)!r})
            print(client.recv(4096)[0], flush=True)
            sys.stdin.read()"""
    process = site.spawn(*as_user(OWNER), "python3", "-c", script, env={"PATH": os.defpath})
    assert int(process.stdout.readline()) == wire.WELCOME
    with open(os.pidfd_open(process.pid)) as process.pidfd:
        error, reason = Observer(site, process, OWNER).refusal()
        assert error == errno.EPERM and "private capture" in reason
        with Observer(site, process).join() as observer:
            assert observer.welcome.capture == site.capture(process.pid)["id"]


@needs_root
def test_the_right_ends_with_the_credentials(site):
    start(site)
    process = site.puppet(wrapper=as_user(OWNER))
    process("dumpable", 1)
    with Observer(site, process, OWNER).join() as observer:
        process("dumpable", 0)
        observer.send_record(stub(FREE))
        assert observer.goodbye() == (errno.EAGAIN, "credentials changed; connect again")
    assert Observer(site, process, OWNER).refusal()[0] == errno.EPERM
    assert [site.lookup(it["id"], FREE) for it in site.captures(process.pid)] == [None, None]


@needs_root
def test_the_user_of_the_process_is_charged(site):
    start(site, "--max-user-connections", 2, "--max-user-use", M)
    process = site.puppet(wrapper=as_user(OWNER))
    process("dumpable", 1)
    with Observer(site, process).join() as first, Observer(site, process).join():
        error, reason = Observer(site, process).refusal()
        assert error == errno.EDQUOT and f"user of pid {process.pid}" in reason
        with wire.Connection(site.socket) as own:
            own.greet()

        for i in range(2 * K):
            first.send_record(stub(FREE + i * K, bytes(K)))
        assert first.flush().error == errno.EDQUOT
    assert f"/user-{OWNER}/" in site.capture(process.pid)["path"]


def test_stubs_leave_room_for_the_process(site):
    start(site, "--max-capture-size", M)
    client, address = reporting(site)
    with Observer(site, client).join() as observer:
        for i in range(4 * K):
            observer.send_record(stub(FREE + i * K, bytes(K)))
        assert observer.flush().error == errno.EDQUOT
    later = client.function("later", size=32 * K)
    client.flush()
    assert [site.lookup(client.pid, it) for it in (address, later)] == ["reported", "later"]
    assert_nothing_lost(site, client.pid)


def test_a_restart(site):
    daemon = start(site)
    client, address = reporting(site)
    with Observer(site, client).join() as observer:
        observer.store(stub(FREE), patch(address, b"\x01"))
        observer.send(wire.fragments(2, stub(address, bytes(100_000)))[0])
        daemon.kill()

    start(site)
    client.function("reported")
    with Observer(site, client, stream=observer.stream).join() as again:
        assert again.welcome[:3] == (1, 2, observer.welcome.capture)
        again.store(patch(FREE, b"\x02"))
    client.flush()
    client.exit()
    assert [found(site, client.pid, it)["bytes"][:2] for it in (address, FREE)] == ["01", "02"]
    assert {load.name for load in site.dump(client.pid).records} == {"reported"}
    assert_nothing_lost(site, client.pid)


def test_what_was_observed_survives_rolls(site):
    start(site, "--max-capture-size", M)
    client, address = reporting(site)
    heap = client("map", 16 * K)
    begin, until = time.monotonic_ns(), client.now()
    with Observer(site, client).join() as observer:
        observer.store(stub(FREE, stamp=begin - 1000), stub(FREE + K, stamp=begin), *(
            record for it in (address, FREE)
            for record in (wire.span(wire.WINDOW, begin, until, it, 1), patch(it, b"\1", begin))))
        observer.store(wire.span(wire.WATCHED, begin, until))
        watched = stored(site.capture(client.pid), WATCHED)
        before = [found(site, client.pid, it) for it in (address, FREE, FREE + K)]
        client.churn(heap, 4 * M)
        client.flush()
        assert site.capture(client.pid)["whole_since"]
        assert [found(site, client.pid, it) for it in (address, FREE, FREE + K)] == before
        assert len(watched) == 1 and stored(site.capture(client.pid), WATCHED) == watched
        assert count_overhangs(site.capture(client.pid)) == 2

        # These are from before all that is left.
        observer.store(stub(FREE + 2 * K, stamp=until), patch(address + 1, b"\2", until),
                       patch(heap, b"\3", until))
    assert site.lookup(client.pid, FREE + 2 * K) == STUB
    assert [found(site, client.pid, it)["bytes"][:4] for it in (address, heap)] == ["0102", "0000"]
    assert site.capture(client.pid)["functions"] == 17
    assert site.json("verify", client.pid)["valid"]
    assert_nothing_lost(site, client.pid)


def test_checkpoints_wait_for_the_observer_to_leave(site):
    start(site)
    client, address = reporting(site)
    begin, capture = client.now(), site.capture(client.pid)
    with Observer(site, client).join() as observer:
        observer.store(*(patch(address, struct.pack("<Q", i), begin + i * 10)
                         for i in reversed(range(10_000))))
        assert not stored(capture, CHECKPOINT)
    wait_until(lambda: stored(capture, CHECKPOINT))
    assert found(site, client.pid, address)["bytes"][:16] == struct.pack("<Q", 9999).hex()


def test_a_child_inherits_stubs_as_stubs(site):
    start(site)
    parent, address = reporting(site)
    with Observer(site, parent).join() as observer:
        observer.store(stub(FREE), stub(FREE + K), patch(FREE, b"\x01"))
    parent.function("ballast", size=64 * K)
    child = parent.fork()
    child.function("own")
    child.flush()

    # So large a copy is put off, and so comes after this patch of the same instant.
    with Observer(site, child).join() as observer:
        observer.store(*(at_beginning(found(site, child.pid, it), wire.PATCH, it, b"\x02")
                         for it in (address, FREE + K)), patch(FREE + 2 * K, b"of nothing"))
    for _ in "borrowed", "copied":
        answers = [found(site, child.pid, it) for it in (address, FREE, FREE + K)]
        assert [(it["observed"], it["origin"], it["bytes"][:2]) for it in answers] == [
            (False, "patched", "02"), (True, "inherited", "01"), (True, "patched", "02")]
        wait_until(lambda: "ballast" in site.dump(child.pid).names)
    assert site.capture(child.pid)["functions"] == 3
    assert STUB not in site.dump(child.pid).names
    assert count_overhangs(site.capture(child.pid)) == 2
    assert_nothing_lost(site, child.pid)
    child.exit()


@needs_root
def test_the_clock_is_that_of_the_initial_time_namespace(site):
    start(site)
    client, _ = reporting(site, wrapper=["unshare", "--time", "--monotonic", "1000"])
    before, stamp = time.monotonic_ns(), time.monotonic_ns() + 100_000
    wait_until(lambda: time.monotonic_ns() > stamp)
    with Observer(site, client).join() as observer:
        observer.store(stub(FREE, stamp=stamp))
    assert site.lookup(client.pid, FREE) == STUB
    assert site.lookup(client.pid, FREE, "--time", f"monotonic:{before}") is None
