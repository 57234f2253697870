# SPDX-License-Identifier: MIT
"""seccomp_profiles.py PROFILE,... COMMAND...: runs a command under the filters of a launcher."""
import ctypes
import errno
import os
import subprocess
import sys

ALLOW, KILL, ERRNO = 0x7fff0000, 0x80000000, 0x50000
NOT_EQUAL, EQUAL, MASKED_EQUAL = 1, 4, 7
ATTRIBUTE_NO_NEW_PRIVS = 3
AF_UNIX, AF_VSOCK = 1, 40
CLONE_THREAD = 0x10000
NAMESPACE_FLAGS = [1 << bit for bit in (17, 25, 26, 27, 28, 29, 30)]

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int),
                ("first", ctypes.c_uint64), ("second", ctypes.c_uint64)]


def load(default, rules, no_new_privs=True):
    """A rule is an action, a call, and perhaps a comparison of its first argument."""
    context = ctypes.c_void_p(libseccomp.seccomp_init(default))
    assert libseccomp.seccomp_attr_set(context, ATTRIBUTE_NO_NEW_PRIVS, no_new_privs) == 0
    for action, call, *test in rules:
        number = libseccomp.seccomp_syscall_resolve_name(call.encode())
        if number >= 0:
            assert libseccomp.seccomp_rule_add_array(
                context, action, number, bool(test), ctypes.byref(Comparison(0, *test))) == 0
    assert libseccomp.seccomp_load(context) == 0


def no_namespaces():
    return [(ERRNO | errno.ENOSYS, "clone3"),
            *((ERRNO | errno.EPERM, call) for call in ("unshare", "setns")),
            *((ERRNO | errno.EPERM, "clone", MASKED_EQUAL, it, it) for it in NAMESPACE_FLAGS)]


def docker():
    """Its default profile never kills, and allows every other call that a client makes."""
    load(ALLOW, [*no_namespaces(), (ERRNO | errno.EPERM, "socket", EQUAL, AF_VSOCK),
                 *((ERRNO | errno.EPERM, call) for call in ("bpf", "perf_event_open", "mount"))],
         no_new_privs=False)


def calls_of(group):
    lines = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
    for word in map(str.strip, lines.splitlines()[1:]):
        if word.startswith("@"):
            yield from calls_of(word)
        elif word and not word.startswith("#"):
            yield word


def systemd():
    """SystemCallFilter=@system-service"""
    os.environ["SYSTEMD_EXEC_PID"] = str(os.getpid())
    load(KILL, [(ALLOW, call) for call in calls_of("@system-service")])


def families():
    """RestrictAddressFamilies=AF_UNIX"""
    load(ALLOW, [(ERRNO | errno.EAFNOSUPPORT, "socket", NOT_EQUAL, AF_UNIX)])


def namespaces():
    """RestrictNamespaces=yes"""
    load(ALLOW, no_namespaces())


def threads():
    """A sandbox that kills for any new process."""
    load(ALLOW, [(ERRNO | errno.ENOSYS, "clone3"), (KILL, "fork"), (KILL, "vfork"),
                 (KILL, "clone", MASKED_EQUAL, CLONE_THREAD, 0)])


if __name__ == "__main__":
    for profile in sys.argv[1].split(","):
        globals()[profile]()
    os.execvp(sys.argv[2], sys.argv[2:])
