# SPDX-License-Identifier: MIT
"""A directory with the programs, sockets and state of one test, and the processes started there."""
import contextlib
import itertools
import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time

import pytest

from .dump import PLACEHOLDER, Dump
from .puppet import Puppet

BUILD = pathlib.Path(os.environ.get("JITDUMP_BUILD", pathlib.Path(__file__).parents[3] / "build"))
SANITIZED = bool(os.environ.get("JITDUMP_SANITIZE"))
# For libraries that go into other programs, which cannot take a sanitizer in late.
PLAIN_BUILD = BUILD.parent if SANITIZED else BUILD
WHOLE_CTL = "libexec/jitdump/jitdumpctl"
NOBODY = 65534
# Options of subprocess.
ORDINARY_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
TIMEOUT = 120
UNKNOWN = PLACEHOLDER

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def wait_until(condition, timeout=TIMEOUT):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return value


def as_user(uid, groups=""):
    """A command prefix."""
    membership = f"--groups={groups}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", membership]


def process_state(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


class Daemon:
    def __init__(self, site, flags, wrapper):
        self.site = site
        self.log_path = site.root / "daemon.log"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, \
                self.log_path.open("a") as log:
            notify.bind("")
            notify.settimeout(TIMEOUT)
            address = "@" + notify.getsockname()[1:].decode()
            self.process = subprocess.Popen([*wrapper, site.program("jitdumpd"), *map(str, flags)],
                                            env={**site.env, "NOTIFY_SOCKET": address}, stderr=log)
            site.daemons.append(self)
            while b"READY=1" not in notify.recv(4096):
                pass
        self.pid = self.process.pid

    @property
    def log(self):
        """Of all the site's daemons."""
        return self.log_path.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        self.site.daemons.remove(self)
        assert self.process.wait(TIMEOUT) == 0, self.log

    def kill(self):
        self.process.kill()
        self.site.daemons.remove(self)
        assert self.process.wait(TIMEOUT) == -signal.SIGKILL, self.log

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: process_state(self.pid) == "T")
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Site:
    def __init__(self, root):
        root.chmod(0o755)
        self.root = self.prefix = self.work = root
        self.socket = root / "client/socket"
        self.control = root / "control/socket"
        self.state = root / "state"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            # Deno would ask the network for a newer release, and Bun would report a crash.
            "DENO_NO_UPDATE_CHECK": "1",
            "DO_NOT_TRACK": "1",
            "JITDUMP_SOCKET": str(self.socket),
            "JITDUMP_CONTROL": str(self.control),
            "JITDUMP_STATE_DIR": str(self.state),
        }
        self.daemons = []
        self.processes = []

    def program(self, name):
        """A copy that every user can run, wherever the build tree is."""
        copy = self.prefix / "bin" / name
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            built = BUILD / "bin" / name
            shutil.copy(built if built.exists() else BUILD / "tests" / name, copy)
            if name == "jitdumpctl":
                (self.prefix / WHOLE_CTL).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(BUILD / WHOLE_CTL, self.prefix / WHOLE_CTL)
        return copy

    def install_adapters(self):
        """Where the site's jitdumpctl looks for them."""
        self.program("jitdumpd")
        shutil.copytree(PLAIN_BUILD / "lib/jitdump", self.prefix / "lib/jitdump",
                        dirs_exist_ok=True)

    def start_daemon(self, *flags, wrapper=()):
        return Daemon(self, flags, wrapper)

    def start_tracking(self, *flags, **options):
        """A daemon with BPF. The test is skipped where the kernel refuses that."""
        daemon = self.start_daemon("--track", "clients", *flags, **options)
        tracker = self.json("status")["tracker"]
        if "not permitted" in (tracker.get("reason") or ""):
            pytest.skip(tracker["reason"])
        assert tracker["active"], tracker
        return daemon

    def spawn(self, *command, env=None, **options):
        """It is killed at the end of the test. In `env`, None removes a variable."""
        env = {name: value for name, value in {**self.env, **(env or {})}.items()
               if value is not None}
        # perf writes to its addr2line, which exits at once for a file that it cannot open.
        if command[:2] in (("perf", "report"), ("perf", "script")):
            options["restore_signals"] = False
        process = subprocess.Popen(list(map(str, command)), env=env,
                                   **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE,
                                      "text": True, "cwd": self.work, **options})
        self.processes.append(process)
        return process

    def run(self, *command, status=0, input=None, **options):
        process = self.spawn(*command, stderr=subprocess.PIPE, **options)
        stdout, stderr = process.communicate(input, timeout=TIMEOUT)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def ctl(self, *arguments, wrapper=(), **options):
        return self.run(*wrapper, self.program("jitdumpctl"), *arguments, **options)

    def start_ctl(self, *arguments, **options):
        return self.spawn(self.program("jitdumpctl"), *arguments, **options)

    @contextlib.contextmanager
    def private_daemon(self):
        """Yields the environment of a command under `run`, whose daemon lasts meanwhile."""
        process = self.start_ctl("run", "--", "sh", "-c", "env; echo; exec cat")
        lines = itertools.takewhile(str.strip, process.stdout)
        try:
            yield dict(line.rstrip("\n").split("=", 1) for line in lines)
        finally:
            process.communicate(timeout=TIMEOUT)

    def json(self, *arguments, **options):
        return json.loads(self.ctl(*arguments, "--json", **options).stdout)

    def captures(self, pid):
        """Oldest first."""
        return [capture for capture in self.json("list") if capture["pid"] == pid]

    def capture(self, pid):
        (capture,) = self.captures(pid)
        return capture

    def dump(self, pid):
        return Dump(self.capture(pid)["dump"])

    def lookup(self, capture, address, *options, **settings):
        """The function's name, or None, or UNKNOWN."""
        process = self.start_ctl("lookup", "--json", capture, f"{address:#x}", *options,
                                 stderr=subprocess.PIPE, **settings)
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        if not stdout:
            assert process.returncode == 1 and "no function at" in stderr, stderr
            return None
        answer = json.loads(stdout)
        assert process.returncode == answer["unknown"] == (answer["name"] is None)
        return UNKNOWN if answer["unknown"] else answer["name"]

    def puppet(self, wrapper=(), env=None):
        return Puppet.start(self, self.spawn(*wrapper, self.program("puppet"), env=env))

    def client(self, ring_bytes=0, wait_ms=10_000, **options):
        """A puppet with a handle. It is patient, so that a busy machine costs it no records."""
        puppet = self.puppet(**options)
        assert puppet("open", "puppet", ring_bytes, wait_ms) == 0
        return puppet

    def close(self):
        for process in self.processes:
            process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                pass
        for daemon in list(self.daemons):
            daemon.stop()


class UserSite(Site):
    """As a user meets jitdumpctl: installed apart from an empty home that anyone may write to."""

    PREFIX_NAME = "my prefix"

    def __init__(self, root):
        super().__init__(root)
        self.prefix = root / self.PREFIX_NAME
        self.work = root / "work"
        self.state = self.work / "state"
        self.env.update(HOME=str(self.work), JITDUMP_STATE_DIR=str(self.state),
                        XDG_CACHE_HOME=str(root / "cache"))
        del self.env["JITDUMP_SOCKET"]

        self.work.mkdir()
        self.work.chmod(0o777)
        self.program("jitdumpd")
        self.program("jitdumpctl")
        self.jit = self.program("example-jit")
        self.agent = self.prefix / "lib/jitdump/libjitdump-jvm.so"


class PreloadSite(UserSite):
    """Under a path that LD_PRELOAD can hold."""

    PREFIX_NAME = "prefix"


@contextlib.contextmanager
def temporary_site(kind=Site):
    # pytest's own directories are closed to other users, and too long for sockets.
    with tempfile.TemporaryDirectory(prefix="jitdump-test-") as root, \
            contextlib.closing(kind(pathlib.Path(root))) as site:
        yield site
