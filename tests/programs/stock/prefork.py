# SPDX-License-Identifier: MIT
"""Three workers on one Unix socket. Prints their pids, and serves until its input ends."""
import os
import signal
import socket
import sys

WORKERS = 3


def hot(rounds):
    number = 0
    for step in range(rounds):
        number = (number * 31 + step) % 1009
    return number


def serve(listener):
    while True:
        with listener.accept()[0] as client:
            client.sendall(f"{os.getpid()} {hot(200_000)}\n".encode())


def fork_worker(listener):
    return os.fork() or serve(listener)


def main():
    hot(1)  # so that the workers inherit its trampoline
    listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
    pids = [fork_worker(listener) for _ in range(WORKERS)]
    print(*pids, flush=True)
    sys.stdin.read()
    for pid in pids:
        os.kill(pid, signal.SIGTERM)
        os.waitpid(pid, 0)


main()
