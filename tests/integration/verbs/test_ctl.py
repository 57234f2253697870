# SPDX-License-Identifier: MIT
"""jitdumpctl's command line, its reports, and `run`."""
import contextlib
import fcntl
import json
import os
import pathlib
import re
import select
import shutil
import signal
import struct
import sys
import termios

import pytest

from harness.site import (NOBODY, TIMEOUT, UserSite, needs_root, process_state, temporary_site,
                          wait_until)

VERBS = ["status", "list", "info", "run", "record"]


@pytest.fixture
def site():
    with temporary_site(UserSite) as site:
        yield site


@contextlib.contextmanager
def expect_exit(pid):
    """Checks that a process, alive at the start of the block, ends after it."""
    with open(os.pidfd_open(pid)) as pidfd:
        yield
        assert select.select([pidfd], [], [], TIMEOUT)[0]


def await_reading(shell):
    """For `echo $$; read`. A signal that comes just before the read would not interrupt it."""
    pid = int(shell.stdout.readline())
    wait_until(lambda: process_state(pid) == "S")


def table(text):
    """Only the last column may have spaces."""
    first, *rows = text.splitlines()
    heading = first.split()
    return [dict(zip(heading, row.rstrip().split(maxsplit=len(heading) - 1), strict=True))
            for row in rows]


def test_help_and_version(site):
    assert re.fullmatch(r"jitdumpctl \d+\.\d+\.\d+\n", site.ctl("--version").stdout)
    overview = site.ctl("--help").stdout
    for verb in VERBS:
        assert f"\n  {verb} " in overview
        assert f"Examples:\n  jitdumpctl {verb}" in site.ctl(verb, "--help").stdout


@pytest.mark.parametrize("arguments, cause", [
    ("", "no verb"),
    ("lisp", "unknown verb 'lisp'"),
    ("list --csv", "unknown option --csv"),
    ("list -xy", "unknown option -x"),
    ("list --json -xy", "unknown option -x"),
    ("list --json=yes", "unknown option --json=yes"),
    ("info 1 2", "unexpected argument '2'"),
    ("status now", "unexpected argument 'now'"),
    ("info", "CAPTURE"),
    ("run --", "no command"),
    ("run --clock", "--clock needs a value"),
    ("run --clock raw -- true", "tsc or monotonic, not 'raw'"),
])
def test_wrong_usage(site, arguments, cause):
    result = site.ctl(*arguments.split(), status=2)
    (line,) = result.stderr.splitlines()
    assert cause in line and "--help" in line
    assert result.stdout == ""


def test_failed_write_is_a_failure(site):
    with open("/dev/full", "w") as full:
        assert "cannot write" in site.ctl("list", "--json", stdout=full, status=1).stderr


def test_without_daemon_or_captures(site):
    assert "no daemon listens at" in site.ctl("status", status=1).stderr
    assert site.json("list") == []
    assert "no captures" in site.ctl("list").stderr


@pytest.mark.parametrize("capture, cause", [
    ("4242", "no capture of pid 4242"),
    ("0", "no capture of pid 0"),
    ("4242-0123abcd", "no capture has the id"),
    ("absent.dump", "No such file"),
    (__file__, "neither a capture nor"),
])
def test_wrong_capture(site, capture, cause):
    assert cause in site.ctl("info", capture, status=1).stderr


def test_status(site):
    with site.private_daemon() as env:
        status = site.json("status", env=env)
        text = site.ctl("status", env=env).stdout

    assert status["state_dir"] == str(site.state)
    assert status["records_lost"] == 0 and status["caught_up"]
    assert status["clock"] == ("tsc" if status["counter"]["perf_converts"] else "monotonic")
    assert ("-k mono" in status["perf_command"]) == (status["clock"] == "monotonic")
    for key in "clock", "clock_reason", "perf_command":
        assert f": {status[key]}\n" in text


def test_list_and_info(site):
    for clock in "tsc", "monotonic":
        site.ctl("run", "--clock", clock, "--", site.jit)

    first, second = captures = site.json("list")
    assert (first["clock"], second["clock"]) == ("tsc", "monotonic")
    for capture, row in zip(captures, table(site.ctl("list").stdout), strict=True):
        assert (capture["loads"], capture["lost"], capture["lost_unknown"]) == (1, 0, False)
        assert (row["ID"], row["PID"]) == (capture["id"], str(capture["pid"]))
        assert (row["RUNTIME"], row["STATE"], row["LOST"]) == ("example", "exited", "0")
        assert "CGROUP" not in row

    for name in first["id"], str(first["pid"]), first["path"], first["dump"]:
        assert site.json("info", name).items() >= first.items()
    assert f"Dump: {first['dump']}\n" in site.ctl("info", first["id"]).stdout


def test_info_on_a_bare_dump_with_an_awkward_name(site):
    header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 183, 0, 7, 0, 0)
    load = struct.pack("<2IQ2I4Q", 0, 62, 5, 7, 7, 0x1000, 0x1000, 4, 1) + b"f\0code"
    path = site.work / "é\n\x1b[2J"
    path.write_bytes(header + load + load[:20])

    info = site.json("info", path)
    assert (info["id"], info["pid"], info["machine"]) == (None, 7, "arm64")
    assert (info["loads"], info["named_bytes"], info["lost_unknown"]) == (1, 4, True)
    assert info["dump"] == f"{site.work}/é\\x0a\\x1b[2J"
    assert f"Dump: {info['dump']}\n" in site.ctl("info", path).stdout


def test_unreadable_capture_is_a_warning(site):
    site.ctl("run", "--", "sh", "-c", '"$0" && "$0"', site.jit)
    broken, whole = site.json("list")
    pathlib.Path(broken["path"], "sidecar").write_bytes(b"not a sidecar" * 20)

    result = site.ctl("list", "--json")
    assert json.loads(result.stdout) == [whole]
    assert result.stderr.count(f"warning: skipping {broken['path']}") == 1


def test_reading_outlasts_a_stopped_daemon(site):
    site.ctl("run", "--", site.jit)
    with site.private_daemon() as env:
        pid = site.json("status", env=env)["pid"]
        os.kill(pid, signal.SIGSTOP)
        result = site.ctl("list", env=env)
        os.kill(pid, signal.SIGCONT)
    assert "did not answer" in result.stderr
    assert len(table(result.stdout)) == 1


@needs_root
def test_jit_without_a_client_has_regions(site):
    script = ("import ctypes, mmap, os; m = mmap.mmap(-1, 8192, mmap.MAP_PRIVATE, 7);"
              "print(hex(ctypes.addressof(ctypes.c_char.from_buffer(m))), os.getpid(), flush=True);"
              "input()")
    with site.private_daemon() as env:
        process = site.start_ctl("run", "--", sys.executable, "-c", script, env=env)
        address, pid = process.stdout.readline().split()
        info = site.json("info", pid, env=env)
        (row,) = table(site.ctl("list", env=env).stdout)

    assert info["regions"] == [{"address": address, "size": 8192, "kind": "anonymous"}]
    assert (info["dump"], info["named_bytes"], info["mapped_bytes"]) == (None, 0, 8192)
    assert (row["RUNTIME"], row["STATE"], row["MAPPED"]) == ("python", "running", "8.0K")


@needs_root
def test_container_shows_both_pids_and_cgroup(site):
    site.ctl("run", "--", "unshare", "--pid", "--fork", "--mount-proc", site.program("puppet"),
             input="open patient 0 10000\n")
    (capture,) = site.json("list")
    (row,) = table(site.ctl("list").stdout)
    assert row["PID"] == f"{capture['pid']}/1"
    assert row["CGROUP"] == capture["cgroup"]


@needs_root
def test_ordinary_user_stores_at_home(site):
    options = {"user": NOBODY, "group": NOBODY, "env": {"JITDUMP_STATE_DIR": None}}
    site.ctl("run", "--", site.jit, **options)
    paths = [capture["path"] for capture in site.json("list", **options)]
    assert sum(path.startswith(f"{site.work}/.local/state/jitdump/") for path in paths) == 1


@needs_root
def test_command_that_changes_uid_is_captured(site):
    site.ctl("run", "--", "setpriv", f"--reuid={NOBODY}", site.jit, umask=0o077)
    (capture,) = site.json("list")
    assert capture["loads"] == 1


def test_run_uses_the_daemon_that_is_there(site):
    with site.private_daemon() as env:
        site.ctl("run", "--", site.jit, env={"JITDUMP_CONTROL": env["JITDUMP_CONTROL"]})
        (capture,) = site.json("list", env=env)
        assert site.json("info", capture["id"])["socket"] == env["JITDUMP_SOCKET"]
    assert not pathlib.Path(env["JITDUMP_SOCKET"]).parent.exists()


def test_run_keeps_streams_and_status(site):
    result = site.ctl("run", "sh", "-c", "cat; echo err >&2; exit 7", input="in", status=7)
    assert result.stdout == "in"
    assert result.stderr.endswith("err\n")
    site.ctl("run", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)
    assert "No such file" in site.ctl("run", "./absent", status=127).stderr
    assert "Permission denied" in site.ctl("run", "/dev/null", status=126).stderr


def test_run_leaks_no_descriptor_and_keeps_signal_state(site):
    def meddle():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGUSR1])

    assert site.ctl("run", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    result = site.ctl("run", "cat", "/proc/self/status", preexec_fn=meddle)
    masks = dict(re.findall(r"Sig(Blk|Ign):\t(\w+)", result.stdout))
    assert int(masks["Blk"], 16) == 1 << signal.SIGUSR1 - 1
    assert int(masks["Ign"], 16) & 1 << signal.SIGCHLD - 1


def test_run_passes_signals_on(site):
    process = site.start_ctl("run", "sh", "-c", "trap 'exit 9' TERM; echo $$; read line")
    await_reading(process)
    process.terminate()
    assert process.wait(TIMEOUT) == 9


@pytest.mark.parametrize("verb", ["run", "record"])
def test_ctrl_c_is_for_the_command_alone(site, verb):
    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        # A shell that runs the tests in the background has it ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    script = "trap '\"$0\"; exit 5' INT; echo $$; read line"
    master, slave = os.openpty()
    with open(master, "wb", 0) as keyboard, open(slave) as terminal:
        process = site.start_ctl(verb, "--", "sh", "-c", script, site.jit, stdin=terminal,
                                 start_new_session=True, preexec_fn=take_terminal)
        await_reading(process)
        keyboard.write(b"\x03")
        assert process.wait(TIMEOUT) == 5
    assert [capture["loads"] for capture in site.json("list")] == [1]
    assert (site.work / "perf.data").exists() == (verb == "record")


def test_nothing_outlives_a_killed_run(site):
    process = site.start_ctl("run", "sh", "-c", "echo $$ $JITDUMP_CONTROL; exec sleep 1000")
    command, control = process.stdout.readline().split()
    daemon = site.json("status", env={"JITDUMP_CONTROL": control})["pid"]
    with expect_exit(int(command)), expect_exit(daemon):
        process.kill()
    shutil.rmtree(pathlib.Path(control).parent)


def test_daemon_that_cannot_start(site):
    (site.prefix / "bin/jitdumpd").unlink()
    result = site.ctl("run", "echo", "ran", status=1)
    assert "install it beside jitdumpctl" in result.stderr
    assert result.stdout == ""


def test_jvm_options(site):
    def options(*arguments):
        return site.ctl(*arguments, "--", "printenv", "JAVA_TOOL_OPTIONS",
                        env={"JAVA_TOOL_OPTIONS": "-Xmx64m"}).stdout

    assert options("run") == "-Xmx64m\n"
    (site.work / "java").symlink_to(shutil.which("true"))
    site.install_adapters()
    site.agent.unlink()
    assert f"{site.agent.name} cannot be read" in site.ctl("run", "./java").stderr

    site.install_adapters()
    assert "cannot be read" not in site.ctl("run", "./java").stderr
    assert options("run") == options("record", "-gF99") == "-Xmx64m\n"
