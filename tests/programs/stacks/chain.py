# SPDX-License-Identifier: MIT
"""Short functions that call each other for as many milliseconds as the first argument says."""
import sys
import threading
import time


def leaf(n):
    return n * 31 & 0xffff


def inner(n):
    return sum(map(leaf, (n, n + 1)))


def middle(n):
    return inner(n) + 1


def outer():
    end = time.process_time() + int(sys.argv[1]) / 1000
    while time.process_time() < end:
        for i in range(1000):
            middle(i)


if "thread" in sys.argv:
    threading.Thread(target=outer).start()
else:
    outer()
