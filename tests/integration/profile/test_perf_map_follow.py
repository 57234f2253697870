# SPDX-License-Identifier: MIT
"""`record -p` follows the perf map of a process that nothing captures."""
import contextlib
import errno
import os
import pathlib
import re
import signal
import subprocess
import sys
import time

import pytest

from harness import wire
from harness.map_jit import SLOT, map_jits
from harness.runtimes import jit_samples
from harness.site import NOBODY, PLAIN_BUILD, TIMEOUT, UNKNOWN, as_user, needs_root, wait_until
from harness.stock import require, require_perf


@pytest.fixture
def start(site):
    require_perf()
    site.start_daemon("--track", "off")
    with map_jits(site) as start:
        yield start


@pytest.fixture
def jit(start):
    jit = start()
    jit("open", "fd")
    return jit


class Recorder:
    def __init__(self, site, pid):
        self.process = site.start_ctl("record", "-e", "cpu-clock", "-F", "1000", "-N", "-p", pid,
                                      "--duration", TIMEOUT, stderr=subprocess.PIPE)
        self.log = ""
        self.await_line("recording for")

    def await_line(self, text):
        while text not in self.log:
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line

    def await_look(self):
        """The followers' thread sleeps between its looks, and once for each of a few processes."""
        def sleeps():
            _, thread, *_ = pathlib.Path(f"/proc/{self.process.pid}/task").iterdir()
            status = (thread / "status").read_text()
            return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])

        before = sleeps()
        wait_until(lambda: sleeps() >= before + 15)


@contextlib.contextmanager
def recording(site, pid):
    recorder = Recorder(site, pid)
    yield recorder
    recorder.process.send_signal(signal.SIGINT)
    recorder.log += recorder.process.stderr.read()
    assert recorder.process.wait() == 0, recorder.log


def name_at(site, jit, slot, time=None, offset=0):
    return site.lookup(jit.pid, jit.address(slot) + offset, *(["--time", time] if time else []))


def test_each_name_has_its_time_and_ends_with_the_recording(site, jit):
    jit.compile(0, "gone")
    jit.compile(0, "earlier", 1)
    with recording(site, jit.pid) as recorder:
        before = jit("run", 0, 150)
        recorder.await_look()
        jit.write(jit.line(0, "later"))
        recorder.await_look()
        after = jit("run", 0, 150)

    assert "following the perf map" in recorder.log and "cannot be attached" not in recorder.log
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert set(samples.names) == {"earlier", "later"}
    assert [name_at(site, jit, 0, it) for it in (before, after, None)] == \
        ["earlier", "later", UNKNOWN]
    assert {load.code[-1] for load in site.dump(jit.pid).loads if load.name == "earlier"} == {1}
    assert re.search(r"Lacks:? +lines", site.ctl("info", jit.pid).stdout)

    with recording(site, jit.pid):
        again = jit("nothing")
    assert name_at(site, jit, 0, again) == "later"


def test_code_that_was_replaced_behind_a_buffer_is_unknown(site, start):
    jit = start()
    jit("open", "stdio")
    for slot in range(3):
        jit.compile(slot, f"old{slot}")
    jit("flush")
    with recording(site, jit.pid) as recorder:
        jit.compile(0, "same bytes")
        jit.compile(3, "fresh")
        recorder.await_look()
        unsure = jit("nothing")
        recorder.await_look()
        jit("flush")
        recorder.await_look()
        flushed = jit.compile(1, "never flushed", 1)

    assert [name_at(site, jit, slot, unsure) for slot in (0, 2)] == [UNKNOWN, "old2"]
    assert [name_at(site, jit, slot, flushed) for slot in range(4)] == \
        ["same bytes", UNKNOWN, "old2", "fresh"]


def test_a_map_that_is_flushed_too_late_names_only_what_has_one_name(site, start):
    jit = start()
    jit("open", "stdio")
    with recording(site, jit.pid) as recorder:
        for slot, name in (0, "first"), (0, "second"), (1, "only"):
            jit.compile(slot, name)
            jit("run", slot, 50)
        print("exit", file=jit.process.stdin, flush=True)
        jit.process.wait()

    script = subprocess.run(["perf", "script", "-F", "ip,sym", "-i", site.root / "perf.data"],
                            capture_output=True, text=True, check=True).stdout
    samples = [(int(ip, 16), name) for ip, name, *_ in map(str.split, script.splitlines())]
    names = [[name for ip, name in samples if 0 <= ip - jit.address(slot) < SLOT]
             for slot in range(2)]
    assert [set(it) for it in names] == [{"[unknown]"}, {"only"}]
    assert f"{len(names[1])} of {len(names[0]) + len(names[1])} samples" in recorder.log


def test_odd_lines(site, jit):
    for slot in range(5):
        jit.compile(slot, "old")
    at = [f"{jit.address(slot):x}" for slot in range(6)]
    jit.write(f"0x{at[0]}  0x100\tprefixed \r\n{at[1]} 100\n{at[2]} 100 {'x' * 100_000}\n"
              f"{at[3]} 0 empty\njunk\n1000 10 unmapped\n{at[5]} 100 {'y' * 65_536}\n"
              f"{jit.address(6) - 5:x} 20 over a jump\n{at[4]} 100 in pie")
    with recording(site, jit.pid) as recorder:
        jit.write("ces\n")
        recorder.await_look()
        now = jit("nothing")

    assert [name_at(site, jit, slot, now) for slot in range(6)] == \
        ["prefixed", UNKNOWN, UNKNOWN, "old", "in pieces", "y" * 65_536]
    assert name_at(site, jit, 5, now, SLOT - 1) == "over a jump"
    assert site.lookup(jit.pid, 0x1000, "--time", now) == UNKNOWN


def test_a_line_cannot_have_data_copied(site, jit):
    mappings = pathlib.Path(f"/proc/{jit.pid}/maps").read_text()
    stack_end = int(re.search(r"-(\w+) .*\[stack\]", mappings)[1], 16)
    jit.write(f"{stack_end - SLOT:x} {SLOT:x} environment\n")
    with recording(site, jit.pid):
        pass
    assert [load.code for load in site.dump(jit.pid).loads if load.name == "environment"] == \
        [bytes(SLOT)]


@needs_root
def test_code_of_a_process_that_is_no_longer_dumpable_is_for_root_alone(site, start):
    jit = start(*as_user(NOBODY))
    jit("open", "fd")
    jit.compile(0, "public")
    with recording(site, jit.pid) as recorder:
        recorder.log = ""
        jit("hide")
        jit.compile(1, "secret", 0xAB)
        recorder.await_line("following")
        recorder.await_look()
        jit.process.kill()
        jit.process.wait()
    assert [site.json("info", it["id"])["private"] for it in site.captures(jit.pid)
            if it["dump"] and b"\xab" * 16 in pathlib.Path(it["dump"]).read_bytes()] == [True]


def test_a_worker_that_begins_and_ends_meanwhile(site, start):
    jit = start()
    with recording(site, jit.pid) as recorder:
        jit("fork")
        jit("open", "fd")
        jit.compile(0, "worker")
        recorder.await_line(f"following the perf map of process {jit.pid}")
        recorder.await_look()
        jit("run", 0, 150)
        jit("exit")
    samples = jit_samples(site, site.root / "perf.data")
    assert samples.hottest == "worker" and samples.named >= 100


def test_a_child_keeps_no_name_past_the_recording(site):
    require_perf()
    site.start_tracking()
    with map_jits(site) as start:
        jit = start()
        jit("open", "fd")
        jit.compile(0, "inherited")
        with recording(site, jit.pid):
            jit("fork")
            jit("run", 0, 150)
        assert name_at(site, jit, 0, jit("put", 0, 1)) in (None, UNKNOWN)
    assert jit_samples(site, site.root / "perf.data").hottest == "inherited"


def test_a_childs_line_does_not_name_its_parents_code(site, jit):
    jit.compile(0, "parent's")
    jit.compile(1, "kept")
    with recording(site, jit.pid) as recorder:
        jit("fork")
        jit.compile(0, "child's", 1)
        recorder.await_look()
        jit("exit")
        jit.compile(2, "later")
        recorder.await_look()
        now = jit("nothing")
    assert [name_at(site, jit, slot, now) for slot in range(3)] == [UNKNOWN, "kept", "later"]


@needs_root
def test_a_process_whose_main_thread_has_exited(site, start):
    jit = start(*as_user(NOBODY))
    jit("open", "fd")
    jit.compile(0, "before")
    with recording(site, jit.pid) as recorder:
        jit("leave")
        recorder.await_look()
        jit.compile(1, "after")
        recorder.await_look()
        now = jit("nothing")
    assert [name_at(site, jit, slot, now) for slot in range(2)] == ["before", "after"]


def test_a_map_that_begins_again(site, jit):
    jit.compile(0, "a name that is longer")
    with recording(site, jit.pid) as recorder:
        before, recorder.log = jit("nothing"), ""
        recorder.await_look()
        os.truncate(jit.map, 0)
        jit.compile(1, "new")
        recorder.await_line("following")
        recorder.await_look()
        after = jit("nothing")
    assert [name_at(site, jit, *it) for it in ((0, before), (0, after), (1, after))] == \
        ["a name that is longer", UNKNOWN, "new"]


def test_the_lines_from_before_an_exec_do_not_name_the_next_program(site, jit):
    jit.compile(0, "old")
    with recording(site, jit.pid) as recorder:
        recorder.log = ""
        jit.exec()
        recorder.await_line("following")
        jit("open", "fd")
        jit.compile(1, "new")
        recorder.await_look()
        now = jit("nothing")
    assert name_at(site, jit, 0, now) in (None, UNKNOWN) and name_at(site, jit, 1, now) == "new"


def replace_by(make):
    def spoil(site, jit):
        copy = site.root / "copy"
        copy.write_text(jit.map.read_text())
        jit.map.unlink()
        make(copy, jit.map)
    return spoil


@pytest.mark.parametrize("spoil, warning", [
    (replace_by(os.symlink), "not a regular file"),
    (replace_by(lambda _, path: os.mkfifo(path)), "not a regular file"),
    pytest.param(lambda _, jit: os.chown(jit.map, NOBODY, NOBODY), "another user",
                 marks=needs_root),
    (lambda _, jit: os.truncate(jit.map, 257 << 20), "256 MiB"),
    (lambda _, jit: os.utime(jit.map, (0, time.time() - 3600)), None),
    (lambda _, jit: os.utime(jit.map, ns=(0, (int(time.time()) + 1) * 10**9 + 0x4a6954)), None),
], ids=["symlink", "fifo", "owner", "huge", "stale", "ours"])
def test_a_map_that_cannot_be_trusted(site, jit, spoil, warning):
    jit.compile(0, "spoilt")
    spoil(site, jit)
    with recording(site, jit.pid) as recorder:
        pass
    assert warning in recorder.log if warning else "perf map" not in recorder.log
    assert not any(capture["loads"] for capture in site.captures(jit.pid))


def test_a_process_under_run_is_left_to_its_adapter(site, start):
    jit = start(env={"LD_PRELOAD": PLAIN_BUILD / "lib/jitdump/libjitdump-preload.so"})
    jit("open", "fd")
    jit.compile(0, "once")
    with recording(site, jit.pid) as recorder:
        pass
    assert "perf map" not in recorder.log and site.dump(jit.pid).names == ["once"]


@needs_root
def test_another_users_container_with_an_earlier_process_s_lines(site, start):
    private = site.root / "tmp"
    private.mkdir()
    (private / "perf-1.map").write_text("1000 10 earlier\n")
    os.chown(private / "perf-1.map", NOBODY, NOBODY)
    born = time.monotonic()
    wait_until(lambda: time.monotonic() > born + 0.05)

    # The program lies under the /tmp that is hidden.
    jit = start("unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", "-c",
                f'mount --bind tmp /tmp && exec {" ".join(as_user(NOBODY))} ./map-jit')
    jit.pids.clear()
    pid = int(pathlib.Path(f"/proc/{jit.process.pid}/task/{jit.process.pid}/children").read_text())
    jit("open", "fd")
    jit.compile(0, "doubtful")
    with recording(site, pid) as recorder:
        jit.compile(1, "inside")
        recorder.await_look()
        now = jit("nothing")
    jit.pids.clear()

    assert "only new lines count" in recorder.log
    assert [site.lookup(pid, it, "--time", now)
            for it in (0x1000, jit.address(0), jit.address(1))] == [None, None, "inside"]


# Its children each write a map of functions in untouched memory. All end with their input.
MAPPERS = """
import ctypes, mmap, os, sys
n_children, n_functions, size = map(int, sys.argv[1:])
memory = mmap.mmap(-1, n_functions << 26, flags=mmap.MAP_PRIVATE)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
for _ in range(n_children):
    if os.fork() == 0:
        with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
            file.writelines(f"{base + (it << 26):x} {size:x} f\\n" for it in range(n_functions))
        os.write(1, b"%d\\n" % os.getpid())
        break
sys.stdin.read()
"""


@contextlib.contextmanager
def mappers(site, n_children, n_functions, size):
    master = site.spawn(sys.executable, "-c", MAPPERS, n_children, n_functions, size)
    pids = [int(master.stdout.readline()) for _ in range(n_children)]
    try:
        yield master.pid
    finally:
        master.stdin.close()
        for pid in pids:
            os.unlink(f"/tmp/perf-{pid}.map")


def test_more_maps_than_descriptors(site, start):
    with mappers(site, 20, 1, 16) as master:
        result = site.ctl("record", "-e", "cpu-clock", "-N", "-p", master, "--", "sh", "-c",
                          "ulimit -Sn", wrapper=["prlimit", "--nofile=64:"])
    assert result.stderr.count("following the perf map") == 20 and result.stdout == "64\n"


def test_all_maps_together_have_a_limit(site, start):
    with mappers(site, 5, 7, 63 << 20) as master:
        recorder = Recorder(site, master)
        recorder.process.kill()
    assert recorder.log.count("all maps together may have 2048 MiB") == 1


def test_node(site, start):
    require("node")
    node = site.spawn("node", "--perf-basic-prof", "-e", """
        function hot() { let sum = 0; for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) | 0;
                         return sum }
        console.log()
        process.stdin.on('data', () => {
            for (let i = 0; i < 300; i++) hot()
            console.log() })""")
    try:
        node.stdout.readline()
        with recording(site, node.pid):
            print(file=node.stdin, flush=True)
            node.stdout.readline()
    finally:
        pathlib.Path(f"/tmp/perf-{node.pid}.map").unlink()
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert samples.hottest.startswith("JS:*hot")


@contextlib.contextmanager
def observer(site, pid, flags):
    with wire.Connection(site.socket) as connection, open(os.pidfd_open(pid), "rb") as pidfd:
        connection.send(wire.hello(connection.stream, flags=wire.HELLO_OBSERVER | flags),
                        [pidfd.fileno()])
        yield connection


@pytest.mark.parametrize("flags, record", [
    (0, wire.span(wire.GAP, 1, 1, 0x1000, 16)),
    (wire.HELLO_PROXY, wire.stub(b"stub", 0x1000, b"\x90", stamp=1)),
    (wire.HELLO_PROXY, wire.record(wire.UNLOAD, 0x1000, stamp=1)),
    (wire.HELLO_PROXY, wire.span(wire.GAP, 2**63, 2**63, 0x1000, 16)),
], ids=["gap", "stub", "unload", "future"])
def test_what_a_proxy_or_an_observer_may_not_send(site, jit, flags, record):
    with observer(site, jit.pid, flags) as connection:
        connection.receive()
        connection.send_record(record)
        assert connection.goodbye()[0] == errno.EBADMSG


def test_a_proxy_gives_way_to_the_process(site, daemon):
    puppet = site.puppet()
    with observer(site, puppet.pid, wire.HELLO_PROXY) as proxy:
        proxy.receive()
        assert puppet("open", "puppet", 0, 10_000) == 0
        proxy.send_record(wire.load(b"late", 0x1000, b"\x90"))
        assert proxy.flush() == (errno.EALREADY, 1, 1)
    with observer(site, puppet.pid, wire.HELLO_PROXY) as proxy:
        assert proxy.goodbye()[0] == errno.EALREADY
    assert site.lookup(puppet.pid, 0x1000) is None


# Mounts over its own /tmp a file system whose server never answers.
HANG_TMP = """
import ctypes, os, sys
options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % os.open("/dev/fuse", os.O_RDWR)
print(ctypes.CDLL(None).mount(b"hung", b"/tmp", b"fuse", 0, options), flush=True)
sys.stdin.read()
"""


# At exit, LeakSanitizer would wait for ever to stop the thread that hangs.
@pytest.mark.plain
@needs_root
def test_a_process_that_holds_up_a_look_is_left_behind(site, jit):
    hung = site.spawn("unshare", "--mount", sys.executable, "-c", HANG_TMP)
    if hung.stdout.readline() != "0\n":
        pytest.skip("needs FUSE")
    jit.compile(0, "beside")
    with recording(site, f"{hung.pid},{jit.pid}") as recorder:
        during = jit("nothing")

    assert recorder.log.count(f"process {hung.pid} is not followed: it could not be looked") == 1
    assert name_at(site, jit, 0, during) == "beside"
