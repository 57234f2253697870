# SPDX-License-Identifier: MIT
"""Drives tests/programs/mapper.c, and reads its JIT memory from /proc for comparison."""
import pathlib

from .puppet import PAGE

NONE, R, RW, RX, RWX = 0, 1, 3, 5, 7
SHARED, PRIVATE, FIXED, ANONYMOUS = 0x1, 0x2, 0x10, 0x20

SYSCALLS = {"open": 2, "mmap": 9, "mprotect": 10, "munmap": 11, "brk": 12, "mremap": 25,
            "shmget": 29, "shmat": 30, "shmctl": 31, "shmdt": 67, "ftruncate": 77,
            "exit_group": 231, "memfd_create": 319, "pkey_mprotect": 329}


def jit_regions(tid):
    """As (address, size, kind)."""
    regions = []
    for line in pathlib.Path(f"/proc/{tid}/maps").read_text().splitlines():
        span, permissions, _, _, _, *rest = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        name = "".join(rest)
        if "x" not in permissions:
            continue
        if name.startswith("/memfd:"):
            regions.append((start, end - start, "memfd"))
        elif not name or name.startswith(("/dev/zero", "/SYSV")):
            regions.append((start, end - start, "shared" if "s" in permissions else "anonymous"))
    return regions


class Mapper:
    def __init__(self, site, followed=True, wrapper=()):
        launcher = [site.program("jitdumpctl"), "run", "--"] if followed else []
        self.process = site.spawn(*wrapper, *launcher, site.program("mapper"))
        self.pid = int(self.process.stdout.readline())

    def send(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def __call__(self, *words):
        self.send(*words)
        return int(self.process.stdout.readline())

    def call(self, name, *arguments):
        """It must succeed."""
        result = self("call", SYSCALLS[name], *arguments)
        assert result >= 0
        return result

    def map(self, pages=1, protection=RWX, flags=PRIVATE | ANONYMOUS, fd=-1, address=0):
        return self.call("mmap", address, pages * PAGE, protection, flags, fd, 0)

    def open(self, path, flags=0):
        return self.call("open", self("text", path), flags)

    def memfd(self, pages):
        fd = self.call("memfd_create", self("text", "code"), 0)
        self.call("ftruncate", fd, pages * PAGE)
        return fd

    def exit(self):
        self.send("call", SYSCALLS["exit_group"], 0)
