# SPDX-License-Identifier: MIT
"""jitdumpctl's command line, its reports, and `run`."""
import fcntl
import json
import os
import pathlib
import re
import shutil
import signal
import struct
import sys
import termios

import pytest

from harness.tool import NOBODY, TIMEOUT, expect_exit, installed

VERBS = ["status", "list", "info", "run", "record"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def tool():
    with installed() as tool:
        yield tool


def table(text):
    heading, *rows = (line.split() for line in text.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


def test_help_and_version(tool):
    assert re.fullmatch(r"jitdumpctl \d+\.\d+\.\d+\n", tool.run("--version").stdout)
    overview = tool.run("--help").stdout
    for verb in VERBS:
        assert f"\n  {verb} " in overview
        assert f"Examples:\n  jitdumpctl {verb}" in tool.run(verb, "--help").stdout


@pytest.mark.parametrize("arguments, cause", [
    ("", "no verb"),
    ("lisp", "unknown verb 'lisp'"),
    ("list --csv", "unknown option --csv"),
    ("list -xy", "unknown option -x"),
    ("status now", "unexpected argument 'now'"),
    ("info", "CAPTURE"),
    ("run --", "no command"),
    ("run --clock", "--clock needs a value"),
    ("run --clock raw -- true", "tsc or monotonic, not 'raw'"),
])
def test_wrong_usage(tool, arguments, cause):
    result = tool.run(*arguments.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert cause in line and "--help" in line
    assert result.stdout == ""


def test_failed_write_is_a_failure(tool):
    with open("/dev/full", "w") as full:
        assert "cannot write" in tool.run("list", "--json", stdout=full, status=1).stderr


def test_without_daemon_or_captures(tool):
    assert "no daemon listens at" in tool.run("status", status=1).stderr
    assert tool.json("list") == []
    assert "no captures" in tool.run("list").stderr


@pytest.mark.parametrize("capture, cause", [
    ("4242", "no capture of pid 4242"),
    ("0", "no capture of pid 0"),
    ("4242-0123abcd", "no capture has the id"),
    ("absent.dump", "No such file"),
    (__file__, "neither a capture nor"),
])
def test_wrong_capture(tool, capture, cause):
    assert cause in tool.run("info", capture, status=1).stderr


def test_status(tool):
    with tool.daemon() as env:
        status = tool.json("status", env=env)
        text = tool.run("status", env=env).stdout

    assert status["state_dir"] == str(tool.state)
    assert status["records_lost"] == 0
    assert status["clock"] == ("tsc" if status["counter"]["perf_converts"] else "monotonic")
    assert ("-k mono" in status["perf_command"]) == (status["clock"] == "monotonic")
    for key in "clock", "clock_reason", "perf_command":
        assert f": {status[key]}\n" in text


def test_list_and_info(tool):
    for clock in "tsc", "monotonic":
        tool.run("run", "--clock", clock, "--", tool.jit)

    first, second = captures = tool.json("list")
    assert (first["clock"], second["clock"]) == ("tsc", "monotonic")
    for capture, row in zip(captures, table(tool.run("list").stdout), strict=True):
        assert (capture["loads"], capture["lost"], capture["lost_unknown"]) == (1, 0, False)
        assert (row["ID"], row["PID"]) == (capture["id"], str(capture["pid"]))
        assert (row["RUNTIME"], row["STATE"], row["LOST"]) == ("example", "exited", "0")
        assert "CGROUP" not in row

    for name in first["id"], str(first["pid"]), first["path"], first["dump"]:
        assert tool.json("info", name).items() >= first.items()
    assert f"Dump: {first['dump']}\n" in tool.run("info", first["id"]).stdout


def test_info_on_a_bare_dump_with_an_awkward_name(tool):
    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 183, 0, 7, 0, 0)
    load = struct.pack("<2IQ2I4Q", 0, 62, 5, 7, 7, 0x1000, 0x1000, 4, 1) + b"f\0code"
    path = tool.work / "é\n\x1b[2J"
    path.write_bytes(header + load + load[:20])

    info = tool.json("info", path)
    assert (info["id"], info["pid"], info["machine"]) == (None, 7, "arm64")
    assert (info["loads"], info["named_bytes"], info["lost_unknown"]) == (1, 4, True)
    assert info["dump"] == f"{tool.work}/é\\x0a\\x1b[2J"
    assert f"Dump: {info['dump']}\n" in tool.run("info", path).stdout


def test_unreadable_capture_is_a_warning(tool):
    tool.run("run", "--", "sh", "-c", '"$0" && "$0"', tool.jit)
    broken, whole = tool.json("list")
    pathlib.Path(broken["path"], "sidecar").write_bytes(b"not a sidecar" * 20)

    result = tool.run("list", "--json")
    assert json.loads(result.stdout) == [whole]
    assert result.stderr.count(f"warning: skipping {broken['path']}") == 1


def test_reading_outlasts_a_stopped_daemon(tool):
    tool.run("run", "--", tool.jit)
    with tool.daemon() as env:
        pid = tool.json("status", env=env)["pid"]
        os.kill(pid, signal.SIGSTOP)
        result = tool.run("list", env=env)
        os.kill(pid, signal.SIGCONT)
    assert "did not answer" in result.stderr
    assert len(table(result.stdout)) == 1


@needs_root
def test_jit_without_a_client_has_regions(tool):
    script = ("import ctypes, mmap, os; m = mmap.mmap(-1, 8192, mmap.MAP_PRIVATE, 7);"
              "print(hex(ctypes.addressof(ctypes.c_char.from_buffer(m))), os.getpid(), flush=True);"
              "input()")
    with tool.daemon() as env, \
            tool.start("run", "--", sys.executable, "-c", script, env=env) as process:
        address, pid = process.stdout.readline().split()
        info = tool.json("info", pid, env=env)
        (row,) = table(tool.run("list", env=env).stdout)

    assert info["regions"] == [{"address": address, "size": 8192, "kind": "anonymous"}]
    assert (info["dump"], info["named_bytes"], info["mapped_bytes"]) == (None, 0, 8192)
    assert (row["RUNTIME"], row["STATE"], row["MAPPED"]) == ("python", "running", "8.0K")


@needs_root
def test_container_shows_both_pids_and_cgroup(tool):
    tool.run("run", "--", "unshare", "--pid", "--fork", "--mount-proc", tool.jit)
    (capture,) = tool.json("list")
    (row,) = table(tool.run("list").stdout)
    assert row["PID"] == f"{capture['pid']}/1"
    assert row["CGROUP"] == capture["cgroup"]


@needs_root
def test_ordinary_user_stores_at_home(tool):
    options = {"user": NOBODY, "group": NOBODY, "env": {"JITDUMP_STATE_DIR": None}}
    tool.run("run", "--", tool.jit, **options)
    paths = [capture["path"] for capture in tool.json("list", **options)]
    assert sum(path.startswith(f"{tool.work}/.local/state/jitdump/") for path in paths) == 1


@needs_root
def test_command_that_changes_uid_is_captured(tool):
    tool.run("run", "--", "setpriv", f"--reuid={NOBODY}", tool.jit, umask=0o077)
    (capture,) = tool.json("list")
    assert capture["loads"] == 1


def test_run_uses_the_daemon_that_is_there(tool):
    with tool.daemon() as env:
        tool.run("run", "--", tool.jit, env={"JITDUMP_CONTROL": env["JITDUMP_CONTROL"]})
        (capture,) = tool.json("list", env=env)
        assert tool.json("info", capture["id"])["socket"] == env["JITDUMP_SOCKET"]
    assert not pathlib.Path(env["JITDUMP_SOCKET"]).parent.exists()


def test_run_keeps_streams_and_status(tool):
    result = tool.run("run", "sh", "-c", "cat; echo err >&2; exit 7", input="in", status=7)
    assert result.stdout == "in"
    assert result.stderr.endswith("err\n")
    tool.run("run", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "No such file" in tool.run("run", "./absent", status=127).stderr
    assert "Permission denied" in tool.run("run", "/dev/null", status=126).stderr


def test_run_leaks_no_descriptor_and_keeps_signal_state(tool):
    def meddle():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])

    assert tool.run("run", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    result = tool.run("run", "cat", "/proc/self/status", preexec_fn=meddle)
    masks = dict(re.findall(r"Sig(Blk|Ign):\t(\w+)", result.stdout))
    assert int(masks["Blk"], 16) == 1 << signal.SIGUSR1 - 1
    assert int(masks["Ign"], 16) & 1 << signal.SIGCHLD - 1


def test_run_passes_signals_on(tool):
    with tool.start("run", "sh", "-c", "trap 'exit 9' TERM; echo; read line") as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(TIMEOUT) == 9


@pytest.mark.parametrize("verb", ["run", "record"])
def test_ctrl_c_is_for_the_command_alone(tool, verb):
    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # A shell that runs the tests in the background has it ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    script = "trap '\"$0\"; exit 5' INT; echo; read line"
    master, slave = os.openpty()
    with open(master, "wb", 0) as keyboard, open(slave) as terminal, \
            tool.start(verb, "--", "sh", "-c", script, tool.jit, stdin=terminal,
                       start_new_session=True, preexec_fn=take_terminal) as process:
        process.stdout.readline()
        keyboard.write(b"\x03")
        assert process.wait(TIMEOUT) == 5
    assert [capture["loads"] for capture in tool.json("list")] == [1]
    assert (tool.work / "perf.data").exists() == (verb == "record")


def test_nothing_outlives_a_killed_run(tool):
    with tool.start("run", "sh", "-c", "echo $$ $JITDUMP_CONTROL; exec sleep 1000") as process:
        command, control = process.stdout.readline().split()
        daemon = tool.json("status", env={"JITDUMP_CONTROL": control})["pid"]
        with expect_exit(int(command)), expect_exit(daemon):
            process.kill()
    shutil.rmtree(pathlib.Path(control).parent)


def test_daemon_that_cannot_start(tool):
    (tool.prefix / "bin/jitdumpd").unlink()
    result = tool.run("run", "echo", "ran", status=1)
    assert "install it beside jitdumpctl" in result.stderr
    assert result.stdout == ""


def test_jvm_options(tool):
    def options(*arguments):
        return tool.run(*arguments, "--", "printenv", "JAVA_TOOL_OPTIONS",
                        env={"JAVA_TOOL_OPTIONS": "-Xmx64m"}).stdout

    assert options("run") == "-Xmx64m\n"
    (tool.work / "java").symlink_to(shutil.which("true"))
    assert f"{tool.agent.name} cannot be read" in tool.run("run", "./java").stderr

    tool.install_agent()
    agent = f'"-agentpath:{tool.agent}"'
    assert options("run") == f"{agent} -Xmx64m\n"
    assert options("run", tool.program, "run") == f"{agent} -Xmx64m\n"
    assert options("record", "-gF99") == f"{agent} -XX:+PreserveFramePointer -Xmx64m\n"
