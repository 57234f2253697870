# SPDX-License-Identifier: MIT
"""Drives tests/programs/map-jit.c."""
import contextlib
import pathlib
import shutil

from .site import PLAIN_BUILD

SLOT = 256


class MapJit:
    def __init__(self, site, *wrapper, **options):
        # A sanitizer cannot come after the preload adapter.
        program = site.root / "map-jit"
        if not program.exists():
            shutil.copy(PLAIN_BUILD / "tests/map-jit", program)
        self.process = site.spawn(*wrapper, program, **options)
        self.arena = int(self.process.stdout.readline(), 16)
        self.pids = set()
        self("nothing")

    def __call__(self, *words):
        """Returns the time, as `lookup --time` takes it."""
        print(*words, file=self.process.stdin, flush=True)
        self.pid, time = map(int, self.process.stdout.readline().split())
        self.pids.add(self.pid)
        return f"monotonic:{time}"

    def exec(self):
        print("exec", file=self.process.stdin, flush=True)
        assert int(self.process.stdout.readline(), 16) == self.arena

    @property
    def map(self):
        return pathlib.Path(f"/tmp/perf-{self.pid}.map")

    def address(self, slot):
        return self.arena + SLOT * slot

    def line(self, slot, name):
        return f"{self.address(slot):x} {SLOT:x} {name}\n"

    def write(self, text):
        return self("write", text.encode().hex())

    def compile(self, slot, name, filler=0):
        self("put", slot, filler)
        return self.write(self.line(slot, name))


@contextlib.contextmanager
def map_jits(site):
    """Yields a function that starts one, and removes their maps."""
    started = []

    def start(*wrapper, **options):
        started.append(MapJit(site, *wrapper, **options))
        return started[-1]

    yield start
    for pid in set().union(*(jit.pids for jit in started)):
        pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
