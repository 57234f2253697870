# SPDX-License-Identifier: MIT
"""Drives tests/programs/puppet.c: puppet("load", name, address, size) returns the call's result."""
import collections
import errno
import os
import select
import socket
import urllib.parse

PAGE = 4096
NO_WAIT = -1
CAPTURING, NO_DAEMON, WAITING, REFUSED, NO_MARKER = range(5)

Status = collections.namedtuple("Status", "state error lost capture message")


class Puppet:
    """After a call, `ticks` and `ns` hold the TSC and CLOCK_MONOTONIC from before and after it."""

    def __init__(self, site, pid, orders, answers):
        self.site, self.pid, self.orders, self.answers = site, pid, orders, answers
        self.pidfd = open(os.pidfd_open(pid))
        self.generation = 0

    @classmethod
    def start(cls, site, process):
        puppet = cls(site, process.pid, process.stdin, process.stdout)
        puppet.inner_pid = int(process.stdout.readline())
        return puppet

    def send(self, *words):
        print(*(urllib.parse.quote(word) if isinstance(word, (str, bytes)) else word
                for word in words), file=self.orders, flush=True)

    def receive(self):
        result, *times = map(int, self.answers.readline().split())
        self.ticks, self.ns = times[:2], times[2:]
        return result

    def __call__(self, *words):
        self.send(*words)
        return self.receive()

    def status(self):
        self.send("status")
        state, error, lost, capture, message = self.answers.readline().strip().split(" ", 4)
        return Status(int(state), int(error), int(lost), capture.strip("[]"), message)

    def now(self):
        """CLOCK_MONOTONIC, between what it has done and what it does next."""
        self("now")
        return self.ns[0]

    def function(self, name, size=16, byte=0xC3, address=None):
        """Loads a function, by default in pages of its own, and returns its address."""
        address = address or self("map", size)
        self("fill", address, size, byte)
        assert self("load", name, address, size) == 0
        return address

    def loop(self, name):
        """Loads a function that puppet("run_loop", address, milliseconds) can run."""
        address = self("map", PAGE)
        assert self("load", name, address, self("make_loop", address)) == 0
        return address

    def fill_ring(self, address):
        """Loads at these two pages until no record fits. Three records are dropped."""
        for order in ("load", "filler", address, 2 * PAGE), ("load", "filler", address, 500), \
                     ("unload", address):
            while (result := self(*order)) == 0:
                pass
            assert result == -errno.ENOBUFS

    def reach_cap(self, address):
        """Loads from there on until live code fills the cap. At most four records are lost."""
        for size in 1 << 20, 1 << 16, 1 << 12, 1:
            while (self("load", "ballast", address, size) or self("flush", 60_000)) == 0:
                address += size
        assert self.status().state == REFUSED

    def churn(self, address, total, size=1024, count=16):
        """Replaces `count` functions there, until about `total` bytes of code are reported."""
        for _ in range(max(1, total // (size * count))):
            self.generation += 1
            assert self("load_many", f"g{self.generation}_", address, size, count) == count

    def memfd(self, size):
        """Returns the descriptor."""
        fd = self("syscall", 319, self("map", PAGE), 0)
        assert self("syscall", 77, fd, size) == 0
        return fd

    def map_file(self, fd, address, offset=0, shared=True):
        """One executable page, in place of what is there."""
        return self("syscall", 9, address, PAGE, 7, 0x11 if shared else 0x12, fd, offset)

    def flush(self):
        assert self("flush", 60_000) == 0

    def fork(self, pid=0):
        path = self.site.root / f"fork-{self.pid}"
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            path.chmod(0o666)
            listener.listen()
            pid = self("fork", str(path), pid)
            assert pid > 0
            with listener.accept()[0] as connection:
                child = Puppet(self.site, pid, connection.makefile("w"), connection.makefile("r"))
        path.unlink()
        assert child.receive() == 0
        return child

    def exec(self, program="/proc/self/exe"):
        self.send("exec", str(program))
        assert self.answers.readline()

    def wait(self):
        assert select.select([self.pidfd], [], [], 120)[0]

    def exit(self):
        self.orders.close()
        self.answers.close()
        self.wait()
