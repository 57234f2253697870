# SPDX-License-Identifier: MIT
"""`attach` and `record -p`, on real JVMs."""
import os
import pathlib
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from harness.sampling import hottest, let_run, record_running, samples
from harness.site import PLAIN_BUILD, TIMEOUT, as_user, needs_root, process_state, wait_until
from harness.stock import HOLD_THREAD, SOURCE, output_of, require

AGENT = "libjitdump-jvm.so"
EARLY, LATE = "Resident.early(long, int)", "Resident.late(long, int)"
BRIEFLY = ("-e", "cpu-clock", "-F", "999", "--duration", "0.3")
USER = 54321
# A method is compiled before the call that makes it hot returns, and then never again.
FLAGS = ["-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:+UseSerialGC"]

# Of the JDK it has only `java`, and it has nothing of ours.
CONTAINER = """
root=$1 home=$2 classes=$3 mounts=$4; shift 4
mount -t tmpfs -o mode=755 container "$root"
cd "$root"
mkdir -p app old proc tmp var/tmp
cp "$classes"/*.class app
for directory in /usr /lib /lib64 /etc "$home"; do
    mkdir -p ".$directory"
    mount --bind -o ro "$directory" ".$directory"
done
mount -t tmpfs -o mode=755 tools ".$home/bin"
cp "$home/bin/java" ".$home/bin"
mount -t proc proc proc
eval "$mounts"
pivot_root . old
umount -l old
mount -o remount,ro /
exec env -i "$@"
"""
# Root needs a capability to write where this /tmp leads.
CLOSED_TMP = (f"mkdir closed; mount -t tmpfs -o mode=755,uid={USER} closed closed; "
              "rmdir tmp; ln -s /closed tmp")


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    require("javac")
    directory = tmp_path_factory.mktemp("classes")
    output_of("javac", "-d", directory, SOURCE / "tests/programs/Resident.java")
    return directory


@pytest.fixture(autouse=True)
def agent(site):
    built = PLAIN_BUILD / "lib/jitdump" / AGENT
    if not built.exists():
        pytest.skip("the agent was not built")
    site.program("jitdumpd")
    (site.root / "lib/jitdump").mkdir(parents=True)
    return pathlib.Path(shutil.copy(built, site.root / "lib/jitdump"))


class Jvm:
    def __init__(self, process, contained=False):
        self.process = process
        self.pid = process.pid
        self.tell("ping")
        if contained:
            self.pid = int(self.proc(f"task/{self.pid}/children").read_text())

    def proc(self, name):
        return pathlib.Path(f"/proc/{self.pid}/{name}")

    def tell(self, word):
        """Fails if the JVM has printed anything else, such as its threads."""
        print(word, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == word + "\n"

    def agents(self):
        return {line.split()[4] for line in self.proc("maps").read_text().splitlines()
                if AGENT in line}

    def finish(self):
        self.tell("ping")
        assert self.process.communicate(timeout=TIMEOUT)[0] == ""
        assert self.process.returncode == 0


@pytest.fixture
def start(site, classes):
    started = []

    def start(*flags, wrapper=(), env=None):
        shutil.copytree(classes, site.root / "app", dirs_exist_ok=True)
        (site.root / "app").chmod(0o755)
        started.append(Jvm(site.spawn(
            *wrapper, "java", *FLAGS, *flags, "-cp", "app", "Resident",
            env={"JITDUMP_SOCKET": str(site.root / "none"), **(env or {})})))
        return started[-1]

    yield start
    # A JVM that is killed leaves its files in /tmp.
    for jvm in started:
        if jvm.process.returncode is None:
            jvm.finish()


@pytest.fixture
def contain(site, classes):
    def contain(mounts="mount -t tmpfs tmp tmp", wrapper=as_user(USER)):
        java = pathlib.Path(shutil.which("java")).resolve()
        (site.root / "root").mkdir()
        return Jvm(site.spawn("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", CONTAINER,
                              "sh", site.root / "root", java.parents[1], classes, mounts,
                              *wrapper, java, *FLAGS, "-cp", "/app", "Resident"), True)

    return contain


def refusal(site, pid, **options):
    return site.ctl("attach", pid, status=1, **options).stderr


@needs_root
def test_stock_container(site, daemon, contain):
    jvm = contain()
    jvm.tell("early")
    assert jvm.proc("").stat().st_uid == USER and not jvm.proc(f"root{site.root}").exists()
    assert os.statvfs(jvm.proc("root")).f_flag & os.ST_RDONLY
    assert os.listdir(jvm.proc("root") / jvm.proc("exe").readlink().parent.relative_to("/")) \
        == ["java"]

    attached = site.json("attach", jvm.pid)
    capture = site.capture(jvm.pid)
    assert (attached["capture"], attached["attached"]) == (capture["id"], True)
    assert (capture["inner_pid"], capture["runtime"]) == (1, "jvm")
    assert EARLY in site.dump(jvm.pid).names

    record_running(site, jvm.pid, 0.1)
    assert hottest(site, "perf.data") == {jvm.pid: EARLY}
    assert [name for name in os.listdir(jvm.proc("root/tmp")) if "hsperfdata" not in name] \
        == [".java_pid1"]
    assert not any(fd.is_dir() for fd in jvm.proc("fd").iterdir())
    jvm.finish()


@needs_root
def test_container_needs_no_daemon_and_no_executable_tmp(site, contain):
    jvm = contain("mount -t tmpfs -o noexec tmp tmp; mount -t tmpfs tmp var/tmp")
    jvm.tell("early")

    record_running(site, jvm.pid, 0.1)
    assert hottest(site, "perf.data") == {jvm.pid: EARLY}
    assert os.listdir(jvm.proc("root/var/tmp")) == []


@needs_root
@pytest.mark.parametrize("mounts, words", [
    ("mount -t tmpfs -o noexec tmp tmp", "its /tmp is mounted noexec"),
    ("mount -t tmpfs tmp var/tmp", "cannot write in the /tmp of process"),
    # The link is to a directory that exists only outside.
    ('rmdir tmp; ln -s "$root/../outside" tmp', "has no place for the agent"),
])
def test_container_without_a_place(site, daemon, contain, mounts, words):
    outside = site.root / "outside"
    outside.mkdir()
    outside.chmod(0o777)
    before = outside.stat().st_mtime_ns
    jvm = contain(mounts)

    assert words in refusal(site, jvm.pid)
    assert outside.stat().st_mtime_ns == before
    jvm.finish()


def test_attaching_twice_is_harmless(site, daemon, start):
    jvm = start()
    jvm.tell("early")

    first = site.ctl("attach", jvm.pid)
    assert "Stays loaded" in first.stdout and "-XX:+PreserveFramePointer" in first.stderr
    assert site.json("attach", jvm.pid)["capture"] == site.capture(jvm.pid)["id"]
    assert len(jvm.agents()) == 1 and site.dump(jvm.pid).names.count(EARLY) == 1

    jvm.tell("late")
    wait_until(lambda: LATE in site.dump(jvm.pid).names)


@pytest.mark.parametrize("state", ["same", "another"])
def test_each_private_daemon_gets_all_code(site, start, state):
    jvm = start()
    for word, method in ("early", EARLY), ("late", LATE):
        jvm.tell(word)
        env = {"JITDUMP_STATE_DIR": str(site.root / word)} if state == "another" else {}
        record_running(site, jvm.pid, 0.3, env=env)

        names = [name for _, _, name in samples(site, "perf.data")]
        assert hottest(site, "perf.data") == {jvm.pid: method}
        assert names.count("[unknown]") <= len(names) / 100


@needs_root
def test_user_records_their_own_jvm(site, start):
    os.chown(site.root, USER, USER)
    jvm = start(wrapper=as_user(USER))
    jvm.tell("early")

    record_running(site, jvm.pid, 0.1, wrapper=as_user(USER))
    assert hottest(site, "perf.data") == {jvm.pid: EARLY}


@pytest.mark.parametrize("end", ["interrupt", "exit"])
def test_recording_ends_early(site, start, end):
    jvm = start()
    jvm.tell("early")
    record = site.spawn(site.program("jitdumpctl"), "record", "-p", jvm.pid, "-e", "cpu-clock",
                        "--duration", 1000, stderr=subprocess.PIPE,
                        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert any("recording for 1000 s" in line for line in record.stderr)
    let_run(jvm.pid, 0.1)
    if end == "exit":
        jvm.finish()
    else:
        record.send_signal(signal.SIGINT)
    assert record.wait(TIMEOUT) == 0
    assert hottest(site, "perf.data") == {jvm.pid: EARLY}


def test_agent_from_launch_with_a_daemon_is_left_alone(site, daemon, start, agent):
    jvm = start(f"-agentpath:{agent}=unknown,options=1", "-XX:+PreserveFramePointer",
                env={"JITDUMP_SOCKET": str(site.socket)})

    assert site.json("attach", jvm.pid) == {
        "pid": jvm.pid, "runtime": "jvm", "capture": site.capture(jvm.pid)["id"],
        "attached": False, "stays_loaded": None, "stack_warning": None}


def test_agent_from_launch_without_a_daemon_is_handed_one(site, daemon, start, agent):
    jvm = start(f"-agentpath:{agent}")
    jvm.tell("early")

    assert site.json("attach", jvm.pid)["attached"]
    assert EARLY in site.dump(jvm.pid).names and len(jvm.agents()) == 1


def test_jvm_that_takes_no_signals(site, daemon, start):
    jvm = start("-Xrs")
    assert site.json("attach", jvm.pid)["capture"] == site.capture(jvm.pid)["id"]

    os.unlink(f"/tmp/.java_pid{jvm.pid}")
    assert "takes no signals" in refusal(site, jvm.pid)


@pytest.mark.parametrize("flags, words", [
    ("-XX:+DisableAttachMechanism -XX:-UsePerfData", "-XX:+DisableAttachMechanism"),
    ("@options", "-XX:+DisableAttachMechanism"),
    ("-XX:Flags=flags", "-XX:+DisableAttachMechanism"),
    ("-XX:-EnableDynamicAgentLoading", "-XX:-EnableDynamicAgentLoading"),
])
def test_jvm_that_forbids_it(site, daemon, start, flags, words):
    (site.root / "options").write_text("-Xrs -XX:+DisableAttachMechanism\n")
    (site.root / "flags").write_text("+DisableAttachMechanism\n")
    assert f"forbids attaching, with {words}" in refusal(site, start(*flags.split()).pid)


@pytest.mark.parametrize("verb, status", [("attach {}", 1), ("record -p {} -- true", 0)])
def test_the_advised_record_names_a_jvm(site, start, verb, status):
    jvm = start()
    jvm.tell("early")
    log = site.ctl(*verb.format(jvm.pid).split(), status=status).stderr
    site.ctl(*re.search(r"jitdumpctl (record -p .*)", log)[1].split(), *BRIEFLY)
    assert hottest(site, "perf.data") == {jvm.pid: EARLY}


def test_a_jvm_that_forbids_it_is_captured_under_run(site, daemon, start):
    flag = "-XX:+DisableAttachMechanism"
    assert "with 'jitdumpctl run'" in refusal(site, start(flag).pid)
    site.install_adapters()
    jvm = start(flag, wrapper=[site.program("jitdumpctl"), "run", "--"])
    jvm.tell("early")
    [capture] = [it for it in site.json("list") if it["runtime"] == "jvm"]
    wait_until(lambda: EARLY in site.dump(capture["pid"]).names)


def test_refusals_leave_the_jvm_as_it_was(site, start, agent):
    jvm = start()
    assert f"record -p {jvm.pid} --duration" in refusal(site, jvm.pid)
    site.start_daemon()

    jvm.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_state(jvm.pid) == "T")
    assert "is stopped" in refusal(site, jvm.pid)
    jvm.process.send_signal(signal.SIGCONT)

    agent.write_bytes(b"not a library" * 100)
    assert "invalid ELF header" in refusal(site, jvm.pid)
    agent.unlink()
    assert f"{AGENT}: No such file" in refusal(site, jvm.pid)
    assert not jvm.agents()

    site.install_adapters()
    assert site.json("attach", jvm.pid)["attached"]


@needs_root
def test_caller_without_rights(site, daemon, start):
    jvm = start()
    assert "run as its user, or as root" in refusal(site, jvm.pid, wrapper=as_user(USER))
    assert site.json("attach", jvm.pid)["attached"]


def test_jvm_that_is_still_starting(site, daemon):
    require("java")
    java = site.spawn("java", "-XX:+UnlockDiagnosticVMOptions", "-XX:+PauseAtStartup", "-version",
                      stderr=subprocess.DEVNULL)
    pause = site.root / f"vm.paused.{java.pid}"
    wait_until(pause.exists)

    assert "still starting" in refusal(site, java.pid)
    pause.unlink()
    assert java.wait(TIMEOUT) == 0


@pytest.mark.parametrize("loads_library", [False, True])
def test_impostor_gets_no_signal(site, daemon, loads_library):
    require("java")
    library = pathlib.Path(shutil.which("java")).resolve().parents[1] / "lib/server/libjvm.so"
    impostor = site.spawn(shutil.copy("/bin/bash", site.root / "java"), "-c",
                          "trap 'exit 3' QUIT; echo; read",
                          env={"LD_PRELOAD": str(library)} if loads_library else {})
    impostor.stdout.readline()

    assert ("no JVM in it" if loads_library else "neither a JVM") in refusal(site, impostor.pid)
    impostor.communicate("\n", timeout=TIMEOUT)
    assert impostor.returncode == 0


def test_another_runtime_is_told_what_to_do(site, daemon):
    require("node")
    node = site.spawn("node", "-e", "console.log(); process.stdin.resume()")
    node.stdout.readline()

    advice = refusal(site, node.pid)
    assert "jitdumpctl run -- node" in advice

    site.install_adapters()
    site.ctl(*shlex.split(advice.partition("with: jitdumpctl")[2]))
    assert [it for it in site.json("list") if it["runtime"] == "node" and it["loads"]]


def test_library_client_is_just_recorded(site, daemon):
    client = site.client()
    client.function("made before")

    assert not site.json("attach", client.pid)["attached"]
    log = site.ctl("record", "-p", client.pid, *BRIEFLY).stderr
    assert "the recording is ready" in log and "attached" not in log and "not captured" not in log


@pytest.mark.parametrize("arguments, words", [
    ("attach 12x", "not a pid"),
    ("attach 0", "not a pid"),
    ("record -p 4194305", "--duration SECONDS"),
    ("record --duration 1", "-p PID"),
    ("record -p 4194305, --duration 1", "-p takes a pid"),
    ("record -p 4194305 --duration nan", "takes seconds"),
    ("record -p 4194305 --duration 1m", "takes seconds"),
    ("record -p 4194305 --duration 1 -- true", "not both"),
    ("record -p 4194305 --duration 1 --clock tsc", "leave out --clock"),
])
def test_wrong_usage(site, arguments, words):
    assert words in site.ctl(*arguments.split(), status=2).stderr


def test_no_such_process(site):
    assert "there is no process 4194305" in refusal(site, 4194305)


def test_a_thread_is_told_its_process(site, start):
    jvm = start()
    thread = min(set(os.listdir(jvm.proc("task"))) - {str(jvm.pid)})
    assert f"is a thread of process {jvm.pid}" in refusal(site, thread)
    site.start_daemon()
    assert site.json("attach", jvm.pid)["attached"]


@needs_root
def test_the_handed_socket_is_read_only(site, daemon, start):
    jvm = start()
    site.ctl("attach", jvm.pid)

    handed, = (fd for fd in jvm.proc("fd").iterdir() if fd.exists() and fd.samefile(site.socket))
    with pytest.raises(OSError, match="Read-only"):
        handed.chmod(0o600)


@needs_root
def test_roots_groups_are_not_used(site, daemon, contain):
    jvm = contain(f"mount -t tmpfs -o mode=770,gid={USER + 1} tmp tmp")
    assert "has no place for the agent" in refusal(
        site, jvm.pid, wrapper=("setpriv", "--groups", str(USER + 1)))


@needs_root
@pytest.mark.parametrize("mounts, words", [
    ("", "has no place for the agent"),
    ("mount -t tmpfs tmp var/tmp", "cannot write in the /tmp of process"),
])
@pytest.mark.parametrize("wrapper", [("setpriv", "--bounding-set=-all"),
                                     ("unshare", "--map-root-user")])
def test_roots_capabilities_are_not_used(site, daemon, contain, wrapper, mounts, words):
    jvm = contain(f"{CLOSED_TMP}; {mounts}", wrapper)
    closed = jvm.proc("root/closed")
    before = closed.stat().st_mtime_ns

    assert words in refusal(site, jvm.pid)
    assert closed.stat().st_mtime_ns == before
    jvm.finish()


@needs_root
def test_capabilities_of_the_process_are_used(site, daemon, contain):
    jvm = contain(CLOSED_TMP, ())
    assert site.json("attach", jvm.pid)["attached"]
    jvm.finish()


def test_another_tools_trigger_stays(site, daemon, start):
    jvm = start()
    trigger = pathlib.Path(f"/tmp/.attach_pid{jvm.pid}")
    trigger.touch()
    site.ctl("attach", jvm.pid)
    assert trigger.exists()
    trigger.unlink()


def test_record_with_a_command_points_to_duration(site, daemon, start):
    jvm = start()
    record = ("record", "-e", "cpu-clock", "-p", jvm.pid, "--", "true")
    assert f"record -p {jvm.pid} --duration" in site.ctl(*record).stderr
    site.ctl("attach", jvm.pid)
    assert "--duration" not in site.ctl(*record).stderr


def test_record_attaches_to_descendants(site, start):
    """Each is the child of a shell, which is all that the user names."""
    shell = ["sh", "-c", '"$@"; exit', "sh"]
    jvms = start(wrapper=shell), start("-XX:+DisableAttachMechanism", wrapper=shell)
    willing, forbidding = (int(jvm.proc(f"task/{jvm.pid}/children").read_text()) for jvm in jvms)
    for jvm in jvms:
        jvm.tell("early")
    log = site.ctl("record", "-p", jvms[0].pid, "-p", jvms[1].pid, *BRIEFLY).stderr

    assert f"attached to process {willing};" in log and "including 2 descendants" in log
    assert f"warning: process {forbidding} forbids attaching" in log
    assert re.search(rf"process {forbidding} \(java\) has no name for (\d+) of its \1 samples .* "
                     "not attached to: .*DisableAttachMechanism", log)
    assert {pid for pid, _, name in samples(site, "perf.data") if EARLY in name} == {willing}


@needs_root
def test_interrupting_the_attach_to_a_descendant_leaves_nothing(site, daemon, contain):
    jvm = contain()
    site.ctl("attach", jvm.pid)
    (listener,) = (path.parent for path in jvm.proc("task").glob("*/comm")
                   if path.read_text() == "Attach Listener\n")
    holder = site.spawn("sh", "-c", f"exec {HOLD_THREAD} {listener.name}")
    wait_until(lambda: process_state(listener.name) == "t")

    record = site.start_ctl("record", "-p", jvm.process.pid, *BRIEFLY, stderr=subprocess.PIPE)
    wait_until(lambda: any(jvm.proc("root/tmp").glob(".jitdump-*")))
    record.terminate()
    log = record.communicate(timeout=TIMEOUT)[1]
    assert record.returncode == 1 and f"interrupted while attaching to process {jvm.pid}" in log
    assert not any(jvm.proc("root/tmp").glob(".jitdump-*"))
    holder.kill()
    jvm.finish()


def test_a_private_daemon_ends_its_captures(site, start):
    jvm = start()
    for _ in range(2):
        site.ctl("record", "-p", jvm.pid, *BRIEFLY)

    assert [(it["state"], it["lost_unknown"]) for it in site.json("list")] \
        == [("detached", False)] * 2
    info = site.json("info", jvm.pid)
    assert info["end_reason"] == "shutdown" and info["functions"] > 0


def test_doctor_does_not_take_a_detached_dump_for_the_runtimes_own(site, start):
    jvm = start()
    site.ctl("record", "-p", jvm.pid, *BRIEFLY)
    assert site.json("info", jvm.pid)["dump"] in jvm.proc("maps").read_text()

    assert {it["id"]: it["remedy"] for it in site.json("doctor", jvm.pid, status=1)["findings"]
            if it["pid"] == jvm.pid} == \
        {"capture-missing": f"jitdumpctl record -p {jvm.pid} --duration 10"}
