# SPDX-License-Identifier: MIT
"""Releases of CPython whose own trampolines would crash a program."""
import pytest

from harness.runtimes import PREFIX
from harness.unchanged import check_unchanged


def run_unchanged(site, release, script):
    """Returns whether it was captured."""
    python = PREFIX.with_name(f"python-{release}") / "bin/python3"
    if not python.exists():
        pytest.skip(f"needs CPython {release}, which tests/runtimes.sh installs")
    site.install_adapters()
    check_unchanged(site, [python, "-c", script], "--call-stacks")
    return any(it["dump"] for it in site.json("list"))


def test_a_daemon_thread_wakes_as_the_process_exits(site, daemon):
    # After CPython's own end, the C library wakes the thread and gives it time to unwind.
    assert run_unchanged(site, "3.13.5", """if 1:
        import ctypes, os, threading
        libc, (reader, writer) = ctypes.CDLL(None), os.pipe()
        threading.Thread(target=os.read, args=(reader, 1), daemon=True).start()
        libc["__cxa_atexit"](libc.usleep, 100_000, None)
        libc["__cxa_atexit"](libc.close, writer, None)""")


def test_other_memory_of_an_arenas_size_is_unmapped(site, daemon):
    assert run_unchanged(site, "3.13.5", """if 1:
        import mmap, os
        os.ftruncate(fd := os.open("mapped-file", os.O_RDWR | os.O_CREAT), 1 << 16)
        mmap.mmap(fd, 0).close()
        print("mapped-file" in open("/proc/self/maps").read())""")


def test_a_forked_child_runs_new_code(site, daemon):
    assert not run_unchanged(site, "3.14.3", """if 1:
        import os
        if os.fork() == 0:
            for _ in range(3): exec("pass")
        else:
            print(os.wait()[1])""")
