# SPDX-License-Identifier: MIT
"""`attach --all` and `record -a`, which reach every process and so are tested nowhere else.

The tests share their processes, and run in this order.
"""
import collections
import json
import os
import pathlib
import re
import shlex
import shutil
import tempfile
import types

import pytest

from harness.runtimes import PROGRAMS, csharp, dotnet
from harness.stock import HOLD_THREAD, output_of
from service import Process, as_uid

ALICE, BOB, CAROL = 1005, 1006, 1007
WITH_DOTNET = bool(os.environ.get("JITDUMP_GUEST_DOTNET"))
RUNTIMES = "/opt/runtimes"
# A method is compiled before the call that makes it hot returns.
JAVA = (f"{RUNTIMES}/jdk/bin/java -Xbatch -XX:TieredStopAtLevel=1 -XX:-Inline -XX:+UseSerialGC "
        f"-Xmx32m -cp {RUNTIMES}")
# It sees neither the daemon's socket nor our files.
CONTAINER = "unshare --mount --pid --net --kill-child --mount-proc sh -ec " + shlex.quote(
    'for it in /tmp /run /var/lib/jitdump /usr/lib/*/jitdump; do mount -t tmpfs none $it; done; '
    'exec "$@"') + " sh"
CGROUP = "/sys/fs/cgroup/paused"
UNNAMED = re.compile(r"(\d+) \((.*?)\) has no name for (\d+) of its (\d+) samples.*?\. (.*)")


class Resident(Process):
    """Echoes each line once it has obeyed it."""

    def __init__(self, guest, uid, command, greeting=()):
        super().__init__(guest, uid, command)
        self.said = list(greeting)

    def tell(self, word):
        """Fails if it has printed anything else, as a JVM does its threads at a stray signal."""
        self.guest.run(f"echo {word} >{self.home}/in")
        self.said.append(word)
        assert self.await_lines(len(self.said)) == self.said

    def thread(self, name):
        return int(self.guest.run(f"grep -l '{name}' /proc/{self.pid}/task/*/comm").split("/")[4])


@pytest.fixture(scope="module")
def runtimes(guest):
    with tempfile.TemporaryDirectory() as directory:
        tree = pathlib.Path(directory)
        jdk = pathlib.Path(shutil.which("javac")).resolve().parents[1]
        for part in "bin", "lib":
            shutil.copytree(jdk / part, tree / "jdk" / part,
                            ignore=shutil.ignore_patterns("src.zip", "security", "*_nocoops.jsa"))
        output_of("javac", "-d", tree, PROGRAMS / "Resident.java")
        if WITH_DOTNET:
            shutil.copytree(dotnet().parent, tree / "dotnet",
                            ignore=shutil.ignore_patterns("sdk*", "packs", "templates"))
            for file in pathlib.Path(csharp("Attached")[1]).parent.glob("Attached.*"):
                shutil.copy(file, tree)
        output_of("chmod", "-R", "a+rX", tree)
        guest.mount(tree, RUNTIMES)


@pytest.fixture(scope="module")
def jvms(guest, service, runtimes):
    jvms = types.SimpleNamespace(
        alice=Resident(guest, ALICE, f"{JAVA} Resident"),
        bob=Resident(guest, BOB, f"{JAVA} Resident"),
        forbidding=Resident(guest, BOB, f"{JAVA} -XX:+DisableAttachMechanism Resident"),
        contained=Resident(guest, 0, f"{CONTAINER} {as_uid(CAROL)} {JAVA} Resident"))
    for jvm in vars(jvms).values():
        jvm.tell("ping")
    jvms.contained.pid = int(guest.run(f"pgrep -P {jvms.contained.pid}"))
    yield jvms
    for jvm in vars(jvms).values():
        jvm.finish()


def by_pid(rows):
    return {row["pid"]: row for row in rows}


def leftovers(guest, jvm):
    return re.findall(r"\.jitdump-\w+|\.attach_pid", guest.run(f"ls -A /proc/{jvm.pid}/root/tmp"))


def record(guest, ending="--duration 3", environment=""):
    """Returns the log, its lines on unnamed samples, and how often each process has each name."""
    log = guest.run(f"cd; {environment} jitdumpctl record -N -F 299 -a --attach {ending} 2>&1")
    print(log)
    names = collections.defaultdict(collections.Counter)
    for line in guest.run("perf script -i /root/perf.data -F pid,ip,sym").splitlines():
        pid, _, name = line.split(maxsplit=2)
        names[int(pid)][name] += 1
    return log, {int(pid): rest for pid, *rest in UNNAMED.findall(log)}, names


def assert_named(process, name, unnamed, names):
    assert sum(count for it, count in names[process.pid].items() if name in it) >= 20, names
    _, missing, total, _ = unnamed.get(process.pid, (None, 0, 0, None))
    assert int(missing) <= 0.01 * int(total), unnamed


@pytest.mark.parametrize("words, message", [
    ("attach", "either a PID or --all"),
    ("attach --all 1", "either a PID or --all"),
    ("record --attach -- true", "give it with -a"),
    ("record -a -p 1 --attach --duration 1", "without -p")])
def test_usage(guest, service, words, message):
    result = guest.attempt(f"jitdumpctl {words}")
    assert result.returncode == 2 and message in result.stderr


def test_nothing_to_attach_to(guest, service):
    assert guest.json("jitdumpctl attach --all --json") == []
    result = guest.attempt("JITDUMP_CONTROL=/none jitdumpctl attach --all")
    assert result.returncode == 1 and "no daemon is running" in result.stderr


if WITH_DOTNET:
    def test_dotnet_with_a_private_daemon_and_then_the_service(guest, service, runtimes):
        app = Resident(guest, BOB, f"{RUNTIMES}/dotnet/dotnet {RUNTIMES}/Attached.dll", ["ready"])
        app.tell("ping")
        private = "JITDUMP_CONTROL=/none JITDUMP_STATE_DIR=/root/state"
        # Emulated, a first attach can miss the deadline of --attach. That of -p is longer.
        guest.run(f"cd; {private} jitdumpctl record -N -p {app.pid} --duration 0.01")
        spin = f"renice 19 $(ls /proc/{app.pid}/task); echo spin >{app.home}/in; sleep 5"
        log, unnamed, names = record(guest, f"-- sh -c '{spin}'", private)
        assert f"attached to process {app.pid};" in log
        assert sum(count for name, count in names[app.pid].items() if "Attached::" in name) >= 20
        # The agent cannot see .NET's stubs.
        assert app.pid not in unnamed or "Its capture lacks that code" in unnamed[app.pid][-1]

        jvm = Resident(guest, ALICE, f"jitdumpctl run -- {JAVA} Resident")
        jvm.tell("ping")
        rows = guest.json("jitdumpctl attach --all --json")
        assert [(row["runtime"], row["uid"], row["outcome"]) for row in rows] == [
            ("dotnet", BOB, "attached"), ("jvm", ALICE, "captured")]
        assert service.capture(app.pid, BOB)["functions"] > 0
        jvm.finish()
        app.finish()


def test_a_user_attaches_to_their_own(guest, service, jvms):
    table = guest.run(f"{as_uid(ALICE)} jitdumpctl attach --all")
    _, own, *others = (line.split(maxsplit=6) for line in table.splitlines())
    capture = service.capture(jvms.alice.pid, ALICE)

    assert own[:6] == [str(jvms.alice.pid), str(ALICE), "java", "jvm", "attached", capture["id"]]
    assert capture["functions"] > 0
    assert [int(row[0]) for row in others] == [jvms.bob.pid, jvms.forbidding.pid,
                                               jvms.contained.pid]
    assert all(row[4] == "skipped" and "run as its user" in row[6] for row in others)


def test_hung_frozen_and_stopped_ones_hold_up_no_other(guest, service, jvms):
    hung, frozen, stopped, contained = jvms.alice, jvms.bob, jvms.forbidding, jvms.contained
    listener = hung.thread("Attach Listener")
    holder = guest.start(f"{HOLD_THREAD} {listener}")
    guest.run(f"mkdir {CGROUP}; echo {frozen.pid} >{CGROUP}/cgroup.procs; "
              f"echo 1 >{CGROUP}/cgroup.freeze; kill -STOP {stopped.pid}")
    guest.wait_until(lambda: guest.succeeds(
        f"grep -q 'tracing stop' /proc/{listener}/status && grep -q stopped "
        f"/proc/{stopped.pid}/status && grep -q 'frozen 1' {CGROUP}/cgroup.events"))
    try:
        attach = Process(guest, 0, "sh -c 'jitdumpctl attach --all --json >rows; echo $?'")
        guest.wait_until(lambda: guest.succeeds(f"grep -q jitdump-jvm /proc/{contained.pid}/maps"))
        assert leftovers(guest, hung), "the others have waited for it"
        assert attach.await_lines(1) == ["1"]
        attach.finish()
    finally:
        guest.run(f"kill {holder}; kill -CONT {stopped.pid}; echo {frozen.pid} "
                  f">/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cgroup.procs; rmdir {CGROUP}")

    rows = by_pid(json.loads(guest.read(f"{attach.home}/rows")))
    row = rows.pop(contained.pid)
    assert (row["outcome"], row["uid"], row["message"]) == ("attached", CAROL, None)
    assert row["capture"] == service.capture(contained.pid, CAROL)["id"] and row["stays_loaded"]
    for jvm, cause in (hung, "did not answer in"), (frozen, "is frozen"), (stopped, "is stopped"):
        row = rows.pop(jvm.pid)
        assert row["outcome"] == "failed"
        assert row["message"].startswith(f"process {jvm.pid} {cause}")
    assert not rows

    for jvm in vars(jvms).values():
        jvm.tell("ping")
        assert not leftovers(guest, jvm)


def test_record_attaches_and_tells_who_lacks_names(guest, jvms):
    # The busy threads are to take only the time that is spare.
    for jvm in jvms.bob, jvms.forbidding, jvms.contained:
        jvm.tell("early")
        guest.run(f"renice 19 {jvm.thread('Thread-0')}")
    lua = Process(guest, ALICE, "nice -19 luajit -e 'print(1) io.flush() while true do end'")
    lua.await_lines(1)
    log, unnamed, names = record(guest)
    guest.run(f"kill {lua.pid} {lua.holder}")

    for jvm in jvms.bob, jvms.contained:
        assert f"attached to process {jvm.pid};" in log
        assert_named(jvm, "Resident.early", unnamed, names)
    for process, command, remedy in [
            (jvms.forbidding, "java", "with -XX:+DisableAttachMechanism; start it without that"),
            (lua, "luajit", "Run: jitdumpctl run -- luajit -e ")]:
        name, missing, total, advice = unnamed[process.pid]
        assert name == command and int(missing) == int(total) >= 20 and remedy in advice
