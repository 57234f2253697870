# SPDX-License-Identifier: MIT
"""No client dies of its seccomp filter, and none is lost to a harmless one."""
import errno

import pytest

from harness.dump import Dump
from harness.runtimes import new_python
from harness.unchanged import check_unchanged

SOCKET, CONNECT, SENDMSG, CLONE, REBOOT, MEMFD_CREATE = 41, 42, 46, 56, 169, 319
KILL, TRAP, REFUSE = 0x80000000, 0x30000, 0x50000 | errno.EPERM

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
print(os.wait()[1])
"""
THEN_EXEC = FORBID + "os.execv(sys.argv[3], sys.argv[3:])"


def under_filter(call, action):
    return [new_python(), "-c", THEN_EXEC, call, action]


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
    assert check_unchanged(site, command, "--call-stacks").stdout == "child\n0\n"
    assert ("py::in_child" in captured_names(site)) == (call == REBOOT)


def test_the_trial_leaves_no_capture(site, daemon):
    site.install_adapters()
    site.ctl("run", "--call-stacks", "--", site.program("refuse-tracing"), new_python(), "-c", "")
    assert len(site.json("list")) == 1
