# SPDX-License-Identifier: MIT
"""Bytecode answers for its addresses, and is no compiled function."""
import errno
import os
import pathlib

from harness import wire
from harness.site import UNKNOWN

K, M = 1024, 1024 ** 2
CODE, METHOD, ELSEWHERE = 0x10000, 0x800000, 0x900000
FRAME = b"how to unwind it"


def report(client):
    client.greet()
    client.send_record(wire.load(b"A.f()", CODE, b"\x90\xc3", wire.section(5, FRAME)))
    client.send_record(wire.bytecode(b"A.g()", METHOD, b"\x03\x3c\xb1",
                                     wire.lines((0, b"A.java", 4), (2, b"A.java", 5))))
    assert client.flush().error == 0


def check(site, address=METHOD, code="b1"):
    found = site.json("lookup", os.getpid(), hex(address + 2))
    assert [found[key] for key in ("name", "file", "line", "bytes", "bytecode")] == \
        ["A.g()", "A.java", 5, code, True]
    assert all(load.address < METHOD for load in site.dump(os.getpid()).loads)
    assert site.json("verify", os.getpid())["valid"]


def test_only_lookup_shows_it(site):
    site.start_daemon("--track", "off")
    with wire.Connection(site.socket) as client:
        report(client)
    pid = os.getpid()

    check(site)
    assert "bytecode" in site.ctl("lookup", pid, hex(METHOD)).stdout
    assert not site.json("lookup", pid, hex(CODE))["bytecode"]
    assert [site.capture(pid)[key] for key in ("functions", "loads")] == [1, 1]
    for command in ("methods", pid), ("export", pid, "--format", "perf-map"), ("disasm", pid, "A."):
        text = site.ctl(*command).stdout
        assert "A.f()" in text and "A.g()" not in text


def test_no_change_brings_it_into_the_dump(site):
    daemon = site.start_daemon("--track", "off")
    with wire.Connection(site.socket) as client:
        report(client)
    daemon.kill()
    site.start_daemon("--track", "off")

    with wire.Connection(site.socket, client.stream) as client:
        client.greet()
        client.send_record(wire.record(wire.MOVE, METHOD, ELSEWHERE.to_bytes(8, "little")))
        client.send_record(wire.record(wire.PATCH, ELSEWHERE + 2, b"\xac"))
        assert client.flush().error == 0
        check(site, ELSEWHERE, "ac")
        assert site.lookup(os.getpid(), METHOD) is None

        client.send_record(wire.record(999, ELSEWHERE))
        client.flush()
    assert site.lookup(os.getpid(), ELSEWHERE) is UNKNOWN
    assert site.dump(os.getpid()).names == ["A.f()"]


def test_it_rolls_and_meets_the_cap_as_code_does(site):
    site.start_daemon("--track", "off", "--max-capture-size", M)
    with wire.Connection(site.socket) as client:
        report(client)
        for _ in range(4 * K):
            client.send_record(wire.bytecode(b"A.redefined()", ELSEWHERE, bytes(K)))
        assert client.flush().error == 0
        check(site)
        sidecar = (pathlib.Path(site.capture(os.getpid())["path"]) / "sidecar").read_bytes()
        assert len(sidecar) <= M and FRAME in sidecar

        for i in range(K):
            client.send_record(wire.bytecode(b"A.more()", ELSEWHERE + i * K, bytes(K)))
        assert client.flush().error == errno.EDQUOT
    check(site)


def test_checkpoints_do_not_copy_it_for_nothing(site):
    site.start_daemon("--track", "off")
    with wire.Connection(site.socket) as client:
        client.greet()
        # Without code that has ended, there would be no checkpoint in any case.
        for i in range(64):
            client.send_record(wire.load(b"A.f()", CODE, bytes([i]) * 64 * K))
        for i in range(4 * K):
            client.send_record(wire.bytecode(b"A.live()", METHOD + i * K, bytes(K)))
        assert client.flush().error == 0
        sidecar = pathlib.Path(site.capture(os.getpid())["path"]) / "sidecar"
        assert sidecar.read_bytes().count(b"A.live()") == 4 * K
