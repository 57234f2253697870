# SPDX-License-Identifier: MIT
"""Erlang's own dumps, whose header always says x86-64."""
import pytest

from harness import records


@pytest.mark.parametrize("name, code, instruction", [
    (b"global::garbage_collect", b"\xc0\x03\x5f\xd6", "ret"),
    (b"$global::garbage_collect", b"\x1f\x20\x03\xd5\xc0\x03\x5f\xd6", "nop"),
    (b"global::garbage_collect", b"\x55\x90\x5d\xc3", "rbp"),
], ids=["arm64", "arm64, with $", "x86-64"])
def test_an_erlang_dump_is_of_the_machine_of_its_code(site, name, code, instruction):
    dump = site.root / f"jit-{records.PID}.dump"
    records.write(dump, records.header(), records.load(1, name=name, code=code))
    assert instruction in site.ctl("disasm", dump, name.decode()).stdout
