# SPDX-License-Identifier: MIT
"""A daemon with little room, and the things that happen to it."""
import collections
import contextlib
import ctypes
import errno
import math
import os
import subprocess
import threading
import time

MIB = 1 << 20
CAPTURE_CAP = 8 * MIB
# Less than four full captures, so that both caps are met.
USER_CAP = 28 * MIB
DISK = 48 * MIB

CLONE_NEWNS = 0x20000


def enter_mount_namespace():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise SystemExit("The soak needs root, for a mount namespace of its own: "
                         + os.strerror(ctypes.get_errno()))
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


@contextlib.contextmanager
def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK},mode=755", "soak", path],
                   check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


class Victim:
    def __init__(self, site):
        self.site = site
        self.counts = collections.Counter()
        self.windows = []  # the begin and end of each fault
        self.start()

    def start(self):
        self.daemon = self.site.start_daemon(
            "--max-capture-size", CAPTURE_CAP, "--max-user-use", USER_CAP, "--max-use", DISK,
            "--keep-free", 0)

    @contextlib.contextmanager
    def killed(self):
        self.daemon.kill()
        yield
        self.start()

    @contextlib.contextmanager
    def stopped(self):
        self.daemon.stop()
        yield
        self.start()

    def stalled(self):
        return self.daemon.paused()

    @contextlib.contextmanager
    def starved(self):
        """Whatever room the daemon makes is soon taken too."""
        def fill():
            while not over.wait(0.01):
                try:
                    while os.write(filler, block):
                        pass
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

        block = bytes(MIB)
        filler = os.open(self.site.state, os.O_TMPFILE | os.O_WRONLY)
        over, thread = threading.Event(), threading.Thread(target=fill, daemon=True)
        thread.start()
        yield
        over.set()
        thread.join()
        os.close(filler)

    @contextlib.contextmanager
    def suffering(self, fault):
        window = [time.monotonic_ns(), math.inf]
        self.windows.append(window)
        self.counts[fault] += 1
        with getattr(self, fault)():
            yield
        window[1] = time.monotonic_ns()
