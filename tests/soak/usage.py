# SPDX-License-Identifier: MIT
"""The memory, descriptors and disk that the daemon and its clients hold."""
import collections
import contextlib
import os
import pathlib
import re
import statistics

from faults import MIB

# By how much a median may exceed the earlier one: a share of that, and an amount.
MEMORY_SLACK = 0.1, 2 * MIB
DESCRIPTOR_SLACK = 0, 1


def of_process(pid):
    """Its memory includes its memfds, such as a followed dump, which need not be mapped."""
    process = pathlib.Path(f"/proc/{pid}")
    anonymous = int(re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]) * 1024
    descriptors, memfds = list((process / "fd").iterdir()), {}
    for descriptor in descriptors:
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor).startswith("/memfd:"):
                status = descriptor.stat()
                memfds[status.st_ino] = status.st_blocks * 512
    return {"memory": anonymous + sum(memfds.values()), "descriptors": len(descriptors)}


def of_disk(path):
    """Of the whole file system, and so with files that are deleted but still mapped or open."""
    disk = os.statvfs(path)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize


def of_capture(directory):
    """Read again if a roll changed the files meanwhile."""
    def files():
        return {(entry.name, entry.inode()) for entry in os.scandir(directory)}

    while True:
        with contextlib.suppress(FileNotFoundError):
            before = files()
            sizes = {inode: (directory / name).stat().st_blocks * 512 for name, inode in before}
            if files() == before:
                return sum(sizes.values())
        if not directory.exists():
            return 0


class Usage:
    """One process's readings, in an earlier period and a later one."""

    def __init__(self, earlier, later):
        self.periods = earlier, later
        self.readings = collections.defaultdict(list)

    def read(self, period, pid):
        for what, amount in of_process(pid).items():
            self.readings[period, what].append(amount)

    def medians(self, what):
        return [statistics.median_low(self.readings[period, what]) for period in self.periods]

    def growing(self):
        """What is not flat."""
        for what, (share, amount) in ("memory", MEMORY_SLACK), ("descriptors", DESCRIPTOR_SLACK):
            earlier, later = self.medians(what)
            if later > earlier * (1 + share) + amount:
                yield what
