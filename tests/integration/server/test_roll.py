# SPDX-License-Identifier: MIT
"""At a cap the oldest history goes, and the present stays right."""
import errno
import json
import os
import pathlib
import socket
import struct
import threading

import pytest

from harness.dump import Dump
from harness.puppet import CAPTURING
from harness.sampling import hottest, recording, sample, samples, stock_inject
from harness.site import TIMEOUT, UNKNOWN, needs_root, wait_until
from harness.stock import require, require_perf

K, M = 1024, 1024 ** 2
CAP = M
SIZE, COUNT = K, 16
CHECKPOINT = 25


def start(site, *flags, **options):
    return site.start_daemon("--track", "off", *(flags or ("--max-capture-size", CAP)), **options)


class Runtime:
    """Has one function from its start, and replaces some others for good."""

    def __init__(self, site, **options):
        self.site, self.client = site, site.client(**options)
        self.first = self.client.loop("first")
        self.heap = self.client("map", SIZE * COUNT)
        self.client.flush()
        self.path = pathlib.Path(self.capture()["path"])

    def capture(self):
        return self.site.capture(self.client.pid)

    def churn(self, total):
        self.client.churn(self.heap, total, SIZE, COUNT)
        self.client.flush()

    def expected(self):
        return {self.first: "first"} | {self.heap + i * SIZE: f"g{self.client.generation}_{i}"
                                        for i in range(COUNT)}

    def exported(self):
        lines = self.site.ctl("export", self.path, "--format", "perf-map").stdout.splitlines()
        return {int(address, 16): name for address, _, name in map(str.split, lines)}

    def check(self, cap=CAP):
        """Our readers and those of the dump have the present, and nothing was lost."""
        assert self.exported() == self.expected()
        capture = self.capture()
        assert (capture["lost"], capture["lost_unknown"], capture["unknown"]) == (0, False, 0)
        assert capture["loads"] == 1 + self.client.generation * COUNT

        wait_until(lambda: len(os.listdir(self.path)) == 2)
        dump = Dump(capture["dump"])
        assert {address: dump.name_at(address) for address in self.expected()} == self.expected()
        assert dump.is_in_time_order()
        assert len({load.index for load in dump.loads}) == len(dump.loads)
        assert self.site.json("verify", self.path)["valid"]
        assert disk_use(self.path) <= cap


def disk_use(path):
    """As it was at one instant."""
    while True:
        try:
            before, after = ({entry.name: (entry.inode(), entry.stat().st_size)
                              for entry in os.scandir(path)} for _ in range(2))
        except FileNotFoundError:
            continue
        if before == after:
            return sum(size for _, size in before.values())


@pytest.mark.parametrize("flags", [("--max-capture-size", CAP), ("--max-user-use", CAP),
                                   ("--max-use", CAP, "--max-user-use", "1G")])
def test_twelve_times_any_cap(site, flags):
    start(site, *flags)
    runtime = Runtime(site)
    inode = os.stat(runtime.capture()["dump"]).st_ino
    runtime.churn(12 * CAP)
    runtime.check()
    assert runtime.client.status().state == CAPTURING
    assert os.stat(runtime.capture()["dump"]).st_ino == inode

    runtime.client.exit()
    runtime.check()


def test_the_cap_holds_and_readers_are_right_throughout(site):
    start(site)
    runtime = Runtime(site)
    runtime.churn(SIZE)
    churning = threading.Thread(target=runtime.churn, args=(150 * CAP,))
    churning.start()
    while churning.is_alive():
        assert max(disk_use(runtime.path) for _ in range(100)) <= CAP
        names = runtime.exported()
        assert names.pop(runtime.first) == "first"
        assert [name.partition("_")[2] for name in names.values()] == list(map(str, range(COUNT)))
    runtime.check()


def test_recent_history_stays_and_older_is_said_to_be_gone(site):
    start(site)
    runtime = Runtime(site)
    instants = {}
    while not (since := runtime.capture()["whole_since"]):
        runtime.churn(CAP // 32)
        instants[runtime.client.now()] = runtime.expected()[runtime.heap]

    assert since in site.ctl("list").stdout and since in site.ctl("info", runtime.path).stdout
    border = int(site.json("clock", "--capture", runtime.path, since)["time"]["monotonic"])
    kept = {time: name for time, name in instants.items() if time > border}
    assert 3 <= len(kept) < len(instants)
    for time, name in kept.items():
        assert site.lookup(runtime.path, runtime.heap, "--time", f"monotonic:{time}") == name

    early = "--time", f"monotonic:{min(instants)}"
    for verb in ("lookup", runtime.path, f"{runtime.heap:x}"), ("methods", runtime.path), \
                ("disasm", runtime.path, "first"), ("export", runtime.path, "-o", "out"):
        result = site.ctl(*verb, *early, status=1)
        assert f"whole since {since}" in result.stderr and not result.stdout
    assert f"from before {since}" in site.ctl("export", runtime.path, "-o", "out").stderr
    for verb, *more in ("methods",), ("disasm", "first"), ("diff", runtime.path):
        assert "dropped its old history" in site.ctl(verb, runtime.path, *more).stderr


def test_only_live_code_over_the_cap_is_refused(site):
    start(site)
    runtime = Runtime(site)
    runtime.churn(CAP // 2)
    large = runtime.client.function("large", CAP * 3 // 4)
    runtime.churn(2 * CAP)
    runtime.client.function("replacement", CAP * 3 // 4, address=large)
    runtime.client.flush()
    assert site.lookup(runtime.path, large) == "replacement"

    address = runtime.client("map", CAP // 2)
    assert runtime.client("load", "too_much", address, CAP // 2) == 0
    assert runtime.client("flush", 60_000) == -errno.EDQUOT
    assert runtime.client("unload", large) == 0
    runtime.client.function("fits", CAP // 2, address=address)
    runtime.client.flush()
    assert site.lookup(runtime.path, address) == "fits"
    assert runtime.capture()["lost"] == 1


def test_an_idle_capture_gives_its_history_up_for_another(site):
    start(site, "--max-user-use", CAP)
    idle, busy = Runtime(site), Runtime(site)
    idle.churn(CAP // 2)
    assert not idle.capture()["whole_since"]
    busy.client.function("large", CAP * 3 // 5)
    busy.client.flush()
    wait_until(lambda: idle.capture()["whole_since"])
    idle.check()


def test_the_files_of_stock_perf_give_way_only_at_a_limit(site):
    daemon = start(site, "--max-user-use", CAP)
    runtime = Runtime(site)
    jitted = [runtime.path / f"jitted-1-{index}.so" for index in range(2)]
    jitted[0].write_bytes(bytes(CAP // 8))
    site.ctl("vacuum")
    runtime.churn(CAP // 4)
    assert jitted[0].exists()

    jitted[1].write_bytes(bytes(CAP))
    site.ctl("vacuum")
    runtime.churn(2 * CAP)
    runtime.check()
    assert "removed the jitted-*.so" in daemon.log


def test_what_else_a_capture_knows_outlasts_a_roll(site):
    start(site)
    runtime = Runtime(site)
    client = runtime.client
    lost = client.function("lost", address=client("map", 2 * CAP))
    assert client("load", "huge", lost, 2 * CAP) == 0
    assert client("flush", 60_000) == -errno.EDQUOT
    moved, target = client.function("moved", 64), client("map", 64)
    assert client("move", moved, target) == 0
    for offset in range(3):
        client("fill", target + offset, 1, offset)
        assert client("patch", target + offset, 1) == 0
    runtime.churn(SIZE)

    def knowledge():
        info = site.json("info", runtime.path)
        return [info[key] for key in ("runtime", "command", "began", "lost", "unknown", "clock")], \
            site.json("lookup", runtime.path, f"{target:x}"), site.lookup(runtime.path, lost)

    before = knowledge()
    assert (before[1]["bytes"][:8], before[2]) == ("000102c3", UNKNOWN)
    runtime.churn(3 * CAP)
    assert knowledge() == before

    # The daemon still finds the function in the new files.
    assert client("move", target, moved) == 0
    client.flush()
    last = site.dump(client.pid).loads[-1]
    assert (last.name, last.address, last.code[:4]) == ("moved", moved, b"\0\1\2\xc3")


@needs_root
def test_a_child_keeps_the_code_that_its_parent_has_dropped(site):
    site.start_tracking("--max-capture-size", CAP)
    runtime = Runtime(site)
    runtime.churn(SIZE)
    child, inherited = runtime.client.fork(), runtime.expected()
    runtime.churn(4 * CAP)
    runtime.check()

    assert site.lookup(child.pid, runtime.heap) == inherited[runtime.heap]
    child.function("own")
    child.flush()
    wait_until(lambda: site.dump(child.pid).name_at(runtime.heap) == inherited[runtime.heap])


def test_a_child_that_is_heard_of_too_late_has_unknown_code(site):
    start(site)
    runtime = Runtime(site)
    runtime.churn(SIZE)
    child = runtime.client.fork()
    runtime.churn(4 * CAP)

    child.function("own")
    child.flush()
    assert [site.lookup(child.pid, at) for at in (runtime.first, runtime.heap)] == \
        ["first", UNKNOWN]


def test_a_load_from_the_dropped_time_is_unknown(site):
    """What ended it may have been dropped."""
    start(site)
    runtime = Runtime(site)
    client = runtime.client
    address, then = client("map", 16), client.now()
    assert client("unload", address) == 0
    runtime.churn(2 * CAP)
    assert client("load_code", "late", address, 16, 0, 0, 1, then) == 0
    client.flush()
    assert site.lookup(runtime.path, address) == UNKNOWN


def test_a_load_from_the_dropped_time_ends_a_function_that_was_patched_since(site):
    start(site)
    runtime = Runtime(site)
    client = runtime.client
    address, then = client.function("replaced"), client.now()
    assert client("patch", address, 1) == 0
    runtime.churn(2 * CAP)
    assert client("load_code", "late", address, 16, 0, 0, 1, then) == 0
    client.flush()
    assert site.lookup(runtime.path, address) == UNKNOWN


@needs_root
def test_placeholders_over_a_childs_code_do_not_pile_up(site):
    site.start_tracking("--max-capture-size", CAP)
    runtime = Runtime(site)
    client = runtime.client
    address = client.function("inherited", 16 * K, address=client("map", 2 * CAP))
    client.flush()
    child = client.fork()
    for _ in range(10):
        client.function("lost", 16 * K, address=address)
        assert client("load", "huge", address, 2 * CAP) == 0
        assert client("flush", 60_000) == -errno.EDQUOT
        wait_until(lambda: client.status().state == CAPTURING)
        runtime.churn(SIZE)
    runtime.churn(2 * CAP)

    assert site.lookup(child.pid, address) == "inherited"
    wait_until(lambda: len(os.listdir(runtime.path)) == 2)
    assert [load.name for load in site.dump(client.pid).records
            if load.address == address] == ["inherited", "[unknown]"]


def test_an_incomplete_copy_of_inherited_code_does_not_come_back(site):
    daemon = start(site)
    parent = site.client()
    replaced, lost = parent.function("old"), parent.function("old", address=parent("map", 2 * CAP))
    heap, target = parent("map", SIZE * COUNT), parent("map", 16)
    parent.flush()
    child = parent.fork()
    # The next daemon cannot know what the idle parent has left in its ring.
    daemon.kill()
    start(site)
    child.function("new", address=replaced)
    child.flush()
    wait_until(lambda: site.dump(child.pid).name_at(lost) == "old")
    child.function("new", address=child("map", 16))
    assert child("load", "huge", lost, 2 * CAP) == 0
    assert child("flush", 60_000) == -errno.EDQUOT

    child.churn(heap, 3 * CAP)
    assert child("move", replaced, target) == 0
    child.flush()
    wait_until(lambda: len(os.listdir(site.capture(child.pid)["path"])) == 2)
    dump = site.dump(child.pid)
    assert (dump.name_at(target), dump.name_at(lost)) == ("new", "[unknown]")


def test_a_capture_of_format_2_goes_on_and_rolls(site):
    daemon = start(site)
    runtime = Runtime(site)
    daemon.stop()
    sidecar = runtime.path / "sidecar"
    sidecar.write_bytes(b"JITDSIDE" + struct.pack("<2I", 2, 16) + sidecar.read_bytes()[40:])

    # Its header has no room to point to a checkpoint, so only a roll has use for one.
    daemon = start(site, "--max-capture-size", 64 * M)
    runtime.client.churn(runtime.heap, 160 * K, 16, COUNT)
    runtime.churn(SIZE)
    daemon.stop()
    data, at = sidecar.read_bytes(), 16
    while at < len(data):
        size, kind = struct.unpack_from("<IH", data, at)
        assert kind != CHECKPOINT
        at += (size + 7) // 8 * 8

    start(site)
    runtime.churn(2 * CAP)
    assert runtime.capture()["whole_since"]
    runtime.check()


# strace counts each thread's calls apart, and every step of a roll has a thread of its own.
STEPS = [("copy_file_range", 1), ("copy_file_range", 2), ("renameat", 1), ("ftruncate", 1),
         ("unlinkat", 1), ("renameat", 3), ("unlinkat", 3)]


def start_failing(site, call, fault):
    require("strace")
    return start(site, wrapper=["strace", "-f", "-o", site.root / "trace", "-e", call,
                                "-e", f"inject={call}:{fault}"])


@pytest.mark.parametrize("call, count", STEPS)
def test_a_crash_within_a_roll_loses_nothing(site, call, count):
    daemon = start_failing(site, call, f"signal=KILL:when={count}")
    runtime = Runtime(site, ring_bytes=16 * M)
    runtime.client.churn(runtime.heap, 4 * CAP, SIZE, COUNT)
    daemon.process.wait(TIMEOUT)
    daemon.kill()
    assert runtime.exported()[runtime.first] == "first"

    start(site)
    runtime.churn(SIZE)
    runtime.check()


@pytest.mark.parametrize("call", ["renameat", "unlinkat"])
def test_a_roll_that_fails_is_tried_again(site, call):
    daemon = start_failing(site, call, "error=EIO:when=1")
    runtime = Runtime(site)
    while "Input/output error" not in daemon.log:
        runtime.churn(CAP // 32)
    wait_until(lambda: runtime.capture()["whole_since"] and len(os.listdir(runtime.path)) == 2)
    runtime.churn(2 * CAP)
    runtime.check()
    os.kill(site.json("status")["pid"], 9)
    daemon.process.wait(TIMEOUT)
    daemon.kill()


def test_the_next_daemon_completes_the_roll_of_a_process_that_has_exited(site):
    daemon = start_failing(site, "unlinkat", "error=EIO")
    runtime = Runtime(site)
    while "Input/output error" not in daemon.log:
        runtime.churn(CAP // 32)
    runtime.client.exit()
    wait_until(lambda: site.json("status")["captures"] == 0)
    os.kill(site.json("status")["pid"], 9)
    daemon.process.wait(TIMEOUT)
    daemon.kill()

    start(site)
    runtime.check()


def test_stock_perf_reads_a_rolled_capture_of_a_quiet_process(site):
    require_perf()
    start(site, "--max-capture-size", CAP, "--clock", "monotonic")
    runtime = Runtime(site)
    runtime.churn(3 * CAP)
    runtime.check()
    path = sample(site, [(runtime.client, runtime.first)], "-k", "mono")
    assert hottest(site, stock_inject(site, path)) == {runtime.client.pid: "first"}


def test_a_recording_from_the_dropped_time_gets_no_names(site):
    require_perf()
    start(site)
    runtime = Runtime(site)
    client = runtime.client
    with recording(site, [client], "-k", "mono") as path:
        client("run_loop", runtime.first, 150)
        runtime.churn(3 * CAP)
        client("run_loop", runtime.first, 150)

    result = site.ctl("inject", "--json", "-i", path, "-o", "named.data")
    (process,) = json.loads(result.stdout)["processes"]
    assert "had to drop its old history" in result.stdout + result.stderr
    assert process["named"] > 0 and process["unknown"] > 0
    names = [name for _, _, name in samples(site, site.work / "named.data")]
    assert names.count("first") == process["named"]


def test_record_keeps_the_history_that_it_needs(site):
    require_perf()
    start(site)
    runtime = Runtime(site)
    record = site.start_ctl("record", "-e", "cpu-clock", "-p", runtime.client.pid, "--",
                            "sh", "-c", "echo; cat", stderr=-1)
    record.stdout.readline()
    runtime.client("run_loop", runtime.first, 150)
    runtime.churn(3 * CAP)
    assert not runtime.capture()["whole_since"]

    _, messages = record.communicate(timeout=TIMEOUT)
    assert record.returncode == 0 and "drop" not in messages
    assert "first" in site.run("perf", "script", "-i", "perf.data", "-F", "ip,sym").stdout
    wait_until(lambda: runtime.capture()["whole_since"])
    runtime.check()


def test_a_hold_stays_within_the_users_share(site):
    start(site, "--max-capture-size", CAP, "--max-user-use", 4 * CAP)
    runtime = Runtime(site)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.connect(str(site.control))
        control.send(b"hold")
        assert control.recv(100) == b"{}"
        runtime.churn(12 * CAP)
        runtime.check(4 * CAP)
