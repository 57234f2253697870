# SPDX-License-Identifier: MIT
"""No client dies of its seccomp filter, and none is lost to a harmless one."""
import errno
import pathlib
import shutil
import subprocess
import sys

import pytest

from harness.dump import Dump
from harness.runtimes import new_python
from harness.site import needs_root, wait_until
from harness.stock_runtimes.node import IDLE_JS
from harness.unchanged import check_unchanged

SOCKET, CONNECT, SENDMSG, CLONE, REBOOT, MEMFD_CREATE = 41, 42, 46, 56, 169, 319
OPENAT, CLONE3 = 257, 435
KILL, TRAP, REFUSE = 0x80000000, 0x30000, 0x50000 | errno.EPERM
PROFILES = pathlib.Path(__file__).with_name("seccomp_profiles.py")

FORBID = """
import ctypes, os, struct, sys
def forbid(call, action):
    steps = (0x20, 0, 0, 0), (0x15, 0, 1, call), (6, 0, 0, action), (6, 0, 0, 0x7fff0000)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
forbid(int(sys.argv[1]), int(sys.argv[2]))
"""
THEN_FORK = FORBID + """
def in_child(): print("child", flush=True)
if os.fork() == 0: in_child(); os._exit(0)
child, status = os.wait()
print(status, os.path.exists(f"/tmp/jit-{child}.dump"))
"""
THEN_EXEC = FORBID + "os.execv(sys.argv[3], sys.argv[3:])"


def under_filter(call, action):
    return [new_python(), "-c", THEN_EXEC, call, action]


def under(*profiles):
    return [sys.executable, PROFILES, ",".join(profiles)]


def check_captured(site, client):
    client.function("kept")
    client.flush()
    assert site.dump(client.pid).names == ["kept"]


def captured_names(site):
    return " ".join(name for it in site.json("list") if it["dump"]
                    for name in Dump(it["dump"]).names)


# A forked puppet makes a socket of its own.
@pytest.mark.parametrize("call", [SENDMSG, MEMFD_CREATE])
def test_a_forked_client_survives(site, daemon, call):
    parent = site.client()
    assert parent("forbid", call, KILL) == 0
    child = parent.fork()
    child("load", "lost", child("map", 16), 16)
    assert child.status().error == -errno.EPERM and "seccomp" in child.status().message

    parent.function("kept")
    parent.flush()
    assert site.dump(parent.pid).names == ["kept"]


@pytest.mark.parametrize("call, action", [(SOCKET, KILL), (SOCKET, TRAP), (SOCKET, REFUSE),
                                          (CONNECT, KILL)])
def test_a_client_that_starts_under_a_filter_survives(site, daemon, call, action):
    assert site.client(wrapper=under_filter(call, action)).status().error == -errno.EPERM


def test_a_child_that_locks_itself_in_makes_no_trial(site, daemon):
    child = site.client().fork()
    assert child("forbid", SOCKET, KILL) == child("forbid", CLONE, KILL) == 0
    child("load", "lost", child("map", 16), 16)
    assert child.status().error == -errno.EPERM


def test_clients_under_harmless_filters_are_captured(site, daemon):
    parent = site.client(wrapper=[site.program("refuse-tracing")])
    assert parent("forbid", REBOOT, KILL) == 0
    child = parent.fork()
    child.function("kept")
    child.flush()
    assert site.dump(child.pid).names == ["kept"]


@pytest.mark.parametrize("call", [SOCKET, MEMFD_CREATE, REBOOT])
@pytest.mark.parametrize("forks_at_once", [True, False], ids=["fork", "exec"])
def test_a_preloaded_runtime_is_captured_only_if_it_survives(site, daemon, forks_at_once, call):
    site.install_adapters()
    command = [new_python(), "-c", THEN_FORK, call, KILL]
    if not forks_at_once:
        command = [*under_filter(call, KILL), *command]
    assert check_unchanged(site, command, "--call-stacks").stdout == "child\n0 False\n"
    assert ("py::in_child" in captured_names(site)) == (call == REBOOT)


def test_the_trial_leaves_no_capture(site, daemon):
    site.install_adapters()
    site.ctl("run", "--call-stacks", "--", site.program("refuse-tracing"), new_python(), "-c", "")
    assert len(site.json("list")) == 1


@pytest.mark.parametrize("launcher", [[], under("systemd")], ids=["alone", "service"])
@pytest.mark.parametrize("call", [CLONE, CLONE3, SOCKET])
def test_a_program_that_locks_itself_in_makes_no_trial(site, daemon, launcher, call):
    puppet = site.puppet(wrapper=launcher)
    assert puppet("forbid", call, KILL) == 0
    assert puppet("open", "puppet", 0, 10_000) == 0
    assert puppet.status().error == -errno.EPERM
    assert "only after jitdump_open" in puppet.status().message

    mended = site.client(wrapper=launcher)
    assert mended("forbid", call, KILL) == 0
    check_captured(site, mended)


def test_a_program_that_gives_up_files_survives(site, daemon):
    puppet = site.puppet()
    assert puppet("forbid", OPENAT, KILL) == puppet("open", "puppet", 0, 10_000) == 0
    assert puppet.status().error == -errno.EPERM


def test_a_launcher_may_kill_for_clone(site, daemon):
    check_captured(site, site.client(wrapper=under_filter(CLONE, KILL)))


def test_a_launcher_may_allow_only_threads(site, daemon):
    assert site.client(wrapper=under("threads")).status().error == -errno.EPERM


def test_no_trial_without_a_socket(site):
    launcher = [*under_filter(CLONE, KILL), *under_filter(CLONE3, KILL)]
    assert site.client(wrapper=launcher).status().error == -errno.ENOENT


LAUNCHERS = {
    "docker": under("docker"),
    "docker, no-new-privileges": ["unshare", "-pf", "--mount-proc", "--kill-child", "setpriv",
                                  "--no-new-privs", *under("docker")],
    "systemd": under("families", "systemd"),
    "systemd, RestrictNamespaces": under("families", "namespaces", "systemd"),
}


@needs_root
@pytest.mark.parametrize("shell", [[], ["sh", "-c", '"$@"; exit', "sh"]], ids=["first", "child"])
@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_containers_and_services_are_captured(site, daemon, launcher, shell):
    site.install_adapters()
    program = [new_python(), "-c", "def kept(): print(1)\nkept()"]
    check_unchanged(site, [*LAUNCHERS[launcher], *shell, *program], "--call-stacks")
    assert "py::kept" in captured_names(site)


@needs_root
def test_run_list_and_doctor_say_why(site, daemon):
    site.install_adapters()
    run = site.start_ctl("run", "--", "sh", "-c", '"$@"; exit', "sh", "sh", "-c",
                         'echo $$; exec "$@"', "sh", *under_filter(SOCKET, KILL),
                         shutil.which("node"), "-e", IDLE_JS, stderr=subprocess.PIPE)
    pid = int(run.stdout.readline())
    assert run.stdout.readline() == "\n"
    assert f"process {pid} is left alone: its seccomp filter" in run.stderr.readline()

    (row,) = wait_until(lambda: [it for it in site.captures(pid) if it["state"] == "running"])
    assert "seccomp" in row["reason"] and row["remedy"] is None
    assert row["reason"] in site.ctl("list").stdout
    (finding,) = [it for it in site.json("doctor", pid, status=1)["findings"]
                  if it["recognized"] == "node"]
    assert row["reason"] in finding["message"] and "run" not in finding["remedy"]


def test_doctor_says_why_of_a_client(site, daemon):
    client = site.client(wrapper=under_filter(SOCKET, KILL))
    assert "seccomp filter might kill" in site.ctl("doctor", client.pid, status=1).stdout


def test_a_captured_child_of_a_refused_parent_is_not_said_to_be_left_alone(site, daemon):
    parent = site.puppet()
    assert parent("forbid", REBOOT, KILL) == parent("open", "puppet", 0, 10_000) == 0
    child = parent.fork()
    check_captured(site, child)

    marked = [it for it in (parent, child)
              if "001c0000-" in pathlib.Path(f"/proc/{it.pid}/maps").read_text()]
    assert marked == [parent]


def test_doctor_blames_no_harmless_filter(site, daemon):
    puppet = site.puppet(wrapper=under("systemd"))
    assert "might kill" not in site.ctl("doctor", puppet.pid, status=1).stdout
