# SPDX-License-Identifier: MIT
"""--exact-code: what a program changes and does not report is in its capture, at the right time."""
import contextlib
import os
import pathlib
import random
import shutil
import signal
import subprocess
import sys

import pytest

from harness.puppet import PAGE, Puppet
from harness.site import (NOBODY, TIMEOUT, UserSite, as_user, needs_root, process_state,
                          temporary_site, wait_until)

STUB = "[unreported code or stub]"


class Watched:
    """A puppet under `run --exact-code`."""

    def __init__(self, site, *wrapper, client=True):
        self.site = site
        self.run = site.start_ctl("run", "--exact-code", "--", *wrapper, site.program("puppet"),
                                  stderr=subprocess.PIPE)
        self.pid = int(self.run.stdout.readline())
        self.puppet = Puppet(site, self.pid, self.run.stdin, self.run.stdout)
        self.expected = []
        if client:
            assert self.puppet("open", "puppet", 0, 10_000) == 0

    def await_looks(self, looks=40):
        """The poller sleeps after each look, and takes a few to find a process and its pages."""
        def count():
            # Threads are listed by age. Their ids may have wrapped around.
            poller = os.listdir(f"/proc/{self.run.pid}/task")[1]
            return int(pathlib.Path(f"/proc/{self.run.pid}/task/{poller}/status").read_text()
                       .partition("\nvoluntary_ctxt_switches:")[2].split()[0])

        enough = count() + looks
        wait_until(lambda: count() > enough)

    @contextlib.contextmanager
    def between_looks(self):
        self.await_looks()
        self.run.send_signal(signal.SIGSTOP)
        wait_until(lambda: all(process_state(thread) == "T"
                               for thread in os.listdir(f"/proc/{self.run.pid}/task")))
        try:
            yield
        finally:
            self.run.send_signal(signal.SIGCONT)
        self.await_looks()

    def write(self, address, data):
        self.puppet("write", address, data.hex())

    def expect(self, *answers):
        """Each is (address, name, bytes), and is to hold from now until the next change."""
        self.await_looks()
        self.expected += [(self.puppet.now(), *answer) for answer in answers]
        self.await_looks()

    def lookup(self, address, time, capture=None):
        return self.site.json("lookup", capture or self.pid, f"{address:#x}", "--time",
                              f"monotonic:{time}")

    def finish(self):
        stderr = self.run.communicate(timeout=TIMEOUT)[1]
        assert self.run.returncode == 0, stderr
        for time, address, name, data in self.expected:
            answer = self.lookup(address, time)
            assert (answer["name"], answer["bytes"][:2 * len(data)]) == (name, data.hex())
        return stderr

    def versions(self, name):
        return self.site.json("disasm", self.pid, name, "--all-versions")


@pytest.fixture(params=["off", "clients"])
def tracked(request, site):
    if request.param == "clients":
        return site.start_tracking()
    return site.start_daemon("--track", "off")


def test_patches_and_stubs_have_their_bytes_at_their_times(site, tracked):
    watched = Watched(site)
    function = watched.puppet.function("f", 64, 0x90)
    stub = function + 512
    watched.expect((function + 8, "f", b"\x90" * 5))

    watched.write(function + 8, b"\xe8\1\2\3\4")
    watched.write(stub, b"\xe9\5\6\0\0")
    watched.expect((function + 8, "f", b"\xe8\1\2\3\4"), (stub, STUB, b"\xe9\5\6\0\0"))

    watched.write(function + 8, b"\x90" * 5)
    watched.write(stub, b"\xe9\7\7\0\0")
    watched.expect((function + 8, "f", b"\x90" * 5), (stub, STUB, b"\xe9\7\7\0\0"))

    assert watched.finish() == ""
    assert [it["origin"] for it in watched.versions("f")] == ["loaded", "patched", "patched"]
    capture = site.capture(watched.pid)
    assert capture["functions"] == 1 and not capture["lost"]
    info = site.json("info", watched.pid)
    assert 0 < info["watched_seconds"] <= info["seconds"]


def test_a_running_process_has_its_patches_within_seconds(site, daemon):
    watched = Watched(site)
    function = watched.puppet.function("f", 64, 0x90)
    for byte in "cc", "c3":
        watched.write(function, bytes.fromhex(byte))
        wait_until(lambda: site.json("lookup", watched.pid, hex(function))["bytes"][:2] == byte)
    watched.finish()
    assert len(watched.versions("f")) == 3


def test_what_the_runtime_reports_late_is_left_to_it(site, daemon):
    watched = Watched(site)
    puppet = watched.puppet
    old = puppet.function("old", 64, 0x90)
    fresh = old + 128
    watched.await_looks()

    with daemon.paused():
        puppet("fill", old, 64, 0x50)
        puppet("fill", fresh, 64, 0x51)
        watched.await_looks()
        between = puppet.now()
        assert puppet("load", "new", old, 64) == puppet("load", "fresh", fresh, 64) == 0
        watched.write(old, b"\xcc")
        assert puppet("patch", old, 1) == 0
    watched.expect((old, "new", b"\xcc\x50"), (fresh, "fresh", b"\x51"))
    watched.finish()

    assert [len(watched.versions(name)) for name in ("old", "new", "fresh")] == [1, 2, 1]
    for address in old, fresh:
        assert site.lookup(watched.pid, address, "--time", f"monotonic:{between}") is None


@pytest.mark.parametrize("successor", [None, "old"])
def test_a_function_that_no_look_has_met_stays_as_reported(site, daemon, successor):
    watched = Watched(site)
    puppet = watched.puppet
    start = puppet.function("old", 64, 0x90)
    with watched.between_looks():
        puppet.function("brief", 64, 0x50, start)
        watched.expected.append((puppet.now(), start, "brief", b"\x50" * 8))
        assert puppet("unload", start) == 0
        puppet("fill", start, 64, 0x90)
        if successor:
            assert puppet("load", successor, start, 64) == 0
    watched.finish()
    assert len(watched.versions("brief")) == 1


def test_many_reports_between_two_looks_do_not_hold_up_the_end(site, daemon):
    """Each would be compared with all that follow it, which takes minutes."""
    watched = Watched(site)
    puppet = watched.puppet
    start = puppet("map", PAGE)
    with watched.between_looks():
        puppet("fill", start, PAGE // 2, 0x90)
        puppet.churn(start, 200_000 * 8, size=8, count=256)
        watched.write(start + 3000, b"\1\2\3")
    watched.write(start, b"\xcc")
    watched.expect((start, f"g{puppet.generation}_0", b"\xcc\x90"), (start + 3000, STUB, b"\1\2"))
    watched.finish()


def test_a_function_between_stubs_leaves_them_whole(site, daemon):
    watched = Watched(site)
    start = watched.puppet("map", PAGE)
    watched.write(start, bytes(range(1, 193)))
    watched.expect((start + 64, STUB, b"\x41"))
    watched.puppet.function("f", 64, 0x90, start + 64)
    watched.expect((start, STUB, b"\1\2"), (start + 64, "f", b"\x90"), (start + 128, STUB, b"\x81"))
    watched.finish()


def test_stubs_outlive_a_report_or_an_unmap_long_after_the_last_write(site, tracked):
    watched = Watched(site)
    puppet = watched.puppet
    start, remapped, other = (puppet("map", PAGE) for _ in range(3))
    watched.write(start, bytes(range(1, 193)))
    watched.write(remapped, b"\3\4")
    watched.await_looks()
    quiet = puppet.now() + 2_100_000_000  # a runtime has two seconds to report
    wait_until(lambda: puppet.now() > quiet)
    watched.write(other, b"\1\2")
    wait_until(lambda: site.lookup(watched.pid, other) == STUB)

    with watched.between_looks():
        assert puppet("load", "f", start + 64, 64) == 0
        assert puppet("map", PAGE, remapped) == remapped
        watched.write(remapped, b"\3\4")
    watched.expect((start, STUB, b"\1\2"), (start + 64, "f", b"\x41"), (start + 128, STUB, b"\x81"),
                   (remapped, STUB, b"\3\4"))
    watched.finish()


def test_memory_that_is_mapped_again_has_its_stubs_again(site, tracked):
    watched = Watched(site)
    start = watched.puppet("map", PAGE)
    for code in b"\1\2\3", b"\1\2\3", b"\4\5\6":
        assert watched.puppet("map", PAGE, start) == start
        watched.write(start, code)
        watched.expect((start, STUB, code))
    watched.finish()


def test_a_grandchild_that_reports_nothing_is_captured(site, tracked):
    watched = Watched(site, "sh", "-c", '"$0"; true', client=False)
    start = watched.puppet("map", PAGE)
    watched.write(start, b"\x31\xc0\xc3")
    wait_until(lambda: any(it["dump"] for it in site.captures(watched.pid)))
    watched.expect((start, STUB, b"\x31\xc0\xc3"))
    assert watched.finish() == ""


def test_data_is_not_read_and_absent_pages_stay_absent(site, daemon):
    watched = Watched(site)
    puppet = watched.puppet
    data = puppet("syscall", 9, 0, PAGE, 3, 0x22, -1, 0)
    watched.write(data, b"a secret of the program's")
    memfd = puppet.memfd(64 << 20)
    shared = puppet("syscall", 9, 0, 64 << 20, 7, 0x01, memfd, 0)
    watched.write(shared, b"\1\2\3")
    watched.expect((shared, STUB, b"\1\2\3"))

    assert os.stat(f"/proc/{watched.pid}/fd/{memfd}").st_blocks * 512 <= 2 << 20
    watched.finish()
    assert not any(b"secret" in path.read_bytes() for path in site.state.glob("*/*/*"))


def test_data_that_takes_the_place_of_code_within_a_sweep_is_not_kept(site, daemon):
    watched = Watched(site)
    puppet = watched.puppet
    start = puppet("map", 16 << 20)
    puppet("fill", start, 16 << 20, 0)
    for i in range(1, 6):
        page = start + (16 << 20) - i * PAGE
        watched.write(page, b"\1\2\3")
        # A sweep takes 16 looks. One is taken back for the page above, and the last for this one.
        watched.await_looks(120)
        watched.expect((page, STUB, b"\1\2\3"))
        assert puppet("syscall", 9, page, PAGE, 3, 0x32, -1, 0) == page
        watched.write(page, b"a secret")
    watched.await_looks()
    watched.finish()
    assert not any(b"secret" in path.read_bytes() for path in site.state.glob("*/*/*"))


WITHOUT_MAIN_THREAD = """
import ctypes, mmap, os, sys, threading
code = mmap.mmap(-1, 4096, prot=7)
code[:3] = b"abc"
print(os.getpid(), ctypes.addressof(ctypes.c_char.from_buffer(code)), flush=True)
def change():
    code[:3] = sys.stdin.readline()[:3].encode()
    sys.stdin.read()
    os._exit(0)
sys.stdin.readline()
threading.Thread(target=change).start()
ctypes.CDLL(None).syscall(60, 0)
"""


def test_it_goes_on_after_the_main_thread_has_exited(site, daemon):
    run = site.start_ctl("run", "--exact-code", "--", sys.executable, "-c", WITHOUT_MAIN_THREAD)
    pid, start = map(int, run.stdout.readline().split())

    def await_code(code):
        wait_until(lambda: site.captures(pid) and site.lookup(pid, start) == STUB and
                   site.json("lookup", pid, hex(start))["bytes"].startswith(code.hex()))

    await_code(b"abc")
    print(file=run.stdin, flush=True)
    wait_until(lambda: process_state(pid) == "Z")
    print("xyz", file=run.stdin, flush=True)
    await_code(b"xyz")
    run.communicate(timeout=TIMEOUT)


def test_it_goes_on_after_a_restart_of_the_daemon(site, daemon):
    watched = Watched(site)
    function = watched.puppet.function("f", 64, 0x90)
    watched.write(function, b"\1")
    wait_until(lambda: site.json("lookup", watched.pid, hex(function))["bytes"][:2] == "01")

    daemon.kill()
    site.start_daemon()
    watched.puppet.flush()
    watched.write(function, b"\2")
    wait_until(lambda: site.json("lookup", watched.pid, hex(function))["bytes"][:2] == "02")
    assert "is not exact for a while" in watched.finish()


def test_a_load_that_is_dated_before_a_stub_keeps_its_name(site, daemon):
    watched = Watched(site)
    puppet = watched.puppet
    start, long_ago = puppet("map", PAGE), puppet.now()
    for code in "0102", "0304":
        watched.write(start, bytes.fromhex(code))
        wait_until(lambda: site.lookup(watched.pid, start) == STUB and
                   site.json("lookup", watched.pid, hex(start))["bytes"].startswith(code))
    assert puppet("load_code", "f", start, 16, 0, 0, 1, puppet.now() - 10 ** 9) == 0
    assert puppet("load_code", "g", start, 16, 0, 0, 1, long_ago) == 0
    watched.finish()
    assert [it["name"] for it in site.json("disasm", watched.pid, hex(start), "--all-versions")
            if it["name"] != STUB] == ["g", "f"]
    assert watched.versions("g")[0]["end"] == watched.versions("f")[0]["begin"]


def test_a_capture_without_room_for_it_gets_a_warning(site):
    site.start_daemon("--max-capture-size", "1M")
    watched = Watched(site)
    start = watched.puppet("map", 2 << 20)
    for address in range(start, start + (2 << 20), 1024):
        watched.write(address, b"\1" * 1000)
    watched.await_looks()
    assert "max-capture-size" in watched.finish()


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_reported_and_silent_changes(site, daemon, seed):
    """Slots of code lie side by side, over the boundaries of stubs and of pages."""
    chance, watched = random.Random(seed), Watched(site)
    puppet, size = watched.puppet, 600
    slots = [puppet("map", 2 * PAGE) + 2200]
    slots += [slots[0] + i * size for i in range(1, 5)]
    names, code = {}, {}

    for step in range(25):
        slot, offset = chance.choice(slots), chance.randrange(size - 4)
        action = chance.choice(["load", "unload", "patch", "silent"] if slot in names
                               else ["load", "stub"])
        if action in ("load", "stub"):
            code[slot] = bytearray(chance.randint(1, 255) for _ in range(size))
            watched.write(slot, code[slot])
        elif action != "unload":
            code[slot][offset:offset + 4] = chance.randbytes(4)
            watched.write(slot + offset, code[slot][offset:offset + 4])

        if action == "load":
            names[slot] = f"f{step}"
            assert puppet("load", names[slot], slot, size) == 0
        elif action == "patch":
            assert puppet("patch", slot + offset, 4) == 0
        elif action == "unload":
            assert puppet("unload", slot) == 0
            del names[slot], code[slot]
        watched.expect(*((it + offset, names.get(it, STUB), code[it][offset:offset + 1])
                         for it in code))
    assert watched.finish() == ""


@needs_root
def test_changes_that_a_change_of_user_cuts_off_get_a_warning(site, daemon):
    watched = Watched(site)
    function = watched.puppet.function("f", 64, 0x90)
    wait_until(lambda: site.json("info", watched.pid)["watched_seconds"])
    watched.write(function, b"\1")
    assert watched.puppet("setuid", NOBODY) == 0
    watched.puppet.function("g")
    wait_until(lambda: len(site.captures(watched.pid)) == 2)
    assert "changed its credentials" in watched.finish()


def test_an_idle_process_is_recorded_with_no_false_warning(site, daemon):
    puppet = site.puppet()
    start = puppet("map", PAGE)
    puppet("write", start, "c3")
    summary = site.ctl("record", "--exact-code", "-p", puppet.pid, "--duration", 0.01).stderr

    assert "record again" not in summary and site.lookup(puppet.pid, start) == STUB
    assert "marker" not in site.start_ctl("doctor", puppet.pid).communicate(timeout=TIMEOUT)[0]


@needs_root
def test_memory_that_may_not_be_read_is_refused_before_anything_starts():
    with temporary_site(UserSite) as site:
        other = site.puppet()
        result = site.ctl("record", "--exact-code", "-p", other.pid, "--", "touch", "ran",
                          wrapper=as_user(NOBODY), status=1)
        assert f"memory of process {other.pid}" in result.stderr
        assert "--no-exact-code" in result.stderr and not (site.work / "ran").exists()


@needs_root
def test_a_program_that_may_not_be_read_runs_with_a_warning():
    with temporary_site(UserSite) as site:
        hidden = shutil.copy(site.program("puppet"), site.root / "hidden")
        hidden.chmod(0o711)
        run = site.spawn(*as_user(NOBODY), site.program("jitdumpctl"), "run", "--exact-code", "--",
                         hidden, stderr=subprocess.PIPE)
        pid = int(run.stdout.readline())
        next(line for line in run.stderr if f"the code of process {pid} is not exact" in line)
        run.communicate(timeout=TIMEOUT)
        assert run.returncode == 0
