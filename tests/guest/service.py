# SPDX-License-Identifier: MIT
"""The installed service in a guest, and the processes that use it."""
import json
import shlex

from harness.dump import Dump
from harness.flood import Flood
from harness.site import as_user
from machine import FILES

# Makes LuaJIT compile a loop, says so, and stays until its input ends.
LUA_JIT = "luajit -e 'for i = 1, 1e5 do end print(1) io.flush() io.read()'"
# Writes a jitdump of its own, with a function named by each line of its input.
PERL_JIT = """perl -e '$| = 1; open D, "+>", "jit-$$.dump";
    syswrite D, pack "L6Q2", 0x4A695444, 1, 40, 62, 0, $$, 1, 0;
    while (<STDIN>) {
        chomp;
        syswrite D, pack "L2QL2Q4Z*C", 0, 58 + length, $., $$, $$, $. << 12, $. << 12, 1, $., $_, 0;
        print "$_\\n";
    }'"""
PATIENCE_MS = 120_000


def as_uid(uid):
    return shlex.join(as_user(uid))


class Service:
    def __init__(self, guest):
        self.guest = guest

    def install(self):
        self.guest.run(f"dpkg -i {FILES}/*.deb")

    def show(self, name):
        return self.guest.run(f"systemctl show jitdumpd --value -p {name}")

    def pid(self):
        return int(self.show("MainPID"))

    def await_successor(self, pid):
        self.guest.wait_until(lambda: self.pid() not in (0, pid)
                              and self.show("SubState") == "running")

    def status(self):
        return self.guest.json("jitdumpctl status --json")

    def captures(self, uid=0):
        return self.guest.json(f"{as_uid(uid)} jitdumpctl list --json")

    def capture(self, pid, uid=0):
        return self.guest.json(f"{as_uid(uid)} jitdumpctl info --json {pid}")

    def dump(self, capture):
        copy = self.guest.directory / "dump"
        copy.write_bytes(self.guest.read(capture["dump"]))
        return Dump(copy)

    def journal(self, match=""):
        lines = self.guest.run(f"journalctl -b -u jitdumpd -o json {match}").splitlines()
        return [json.loads(line) for line in lines]

    def failures(self):
        """Why systemd found the unit failed, each time that it did."""
        return [entry["UNIT_RESULT"] for entry in self.journal() if "UNIT_RESULT" in entry]

    def await_message(self, text):
        return self.guest.wait_until(
            lambda: [entry for entry in self.journal() if text in entry["MESSAGE"]])[-1]


class Process:
    """Runs in the background, with an input that stays open until finish()."""

    def __init__(self, guest, uid, command):
        self.guest = guest
        self.home = guest.run(f"cd $(mktemp -d); chown {uid} .; mkfifo in; touch out; pwd")
        self.holder = guest.start(f"sleep infinity 3>{self.home}/in")
        self.pid = guest.start(f"cd {self.home}; (exec {as_uid(uid)} {command} <in >out 2>&1)")

    def await_lines(self, count):
        def enough():
            lines = self.guest.run(f"cat {self.home}/out").splitlines()
            return lines if len(lines) >= count else None

        return self.guest.wait_until(enough)

    def finish(self):
        self.guest.run(f"kill {self.holder}")
        self.guest.wait_until(lambda: not self.guest.succeeds(f"test -e /proc/{self.pid}"))


class Client(Process):
    """tests/programs/puppet.c, connected and with memory for code."""

    def __init__(self, guest, uid):
        super().__init__(guest, uid, FILES / "puppet")
        self.n_lines = 1
        assert self(f"open puppet 0 {PATIENCE_MS}") == 0
        self.memory = self("map 65536")

    def __call__(self, order):
        self.guest.run(f"echo {order} >{self.home}/in")
        self.n_lines += 1
        return int(self.await_lines(self.n_lines)[-1].split()[0])

    def load(self, prefix, count):
        """Returns the names."""
        assert self(f"load_many {prefix} {self.memory} 16 {count}") == count
        return [f"{prefix}{i}" for i in range(count)]

    def flush(self):
        assert self(f"flush {PATIENCE_MS}") == 0


class Load(Process, Flood):
    """tests/programs/flood.c, with more to send than any test waits for."""
    THREADS, PAUSE_US = 2, 20_000
    loads = 50_000

    def __init__(self, guest, uid):
        super().__init__(guest, uid, f"{FILES}/flood ledger {self.THREADS} {self.loads} "
                                     f"{self.PAUSE_US} {PATIENCE_MS}")

    def ledger(self):
        return self.guest.read(f"{self.home}/ledger")
