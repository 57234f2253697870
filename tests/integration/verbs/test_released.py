# SPDX-License-Identifier: MIT
"""Captures that released daemons wrote stay readable, one for each format. Never regenerate them.

A puppet mapped 16 KiB and loaded `described` with lines and an unwind table, then `moved`,
`patched` and `unloaded`, which met those fates. It forked, and the child loaded `of_the_child`.
printed.json has what that release's jitdumpctl answered about the two, by command line.
"""
import json
import pathlib
import shutil

import pytest

from harness.dump import Dump

RELEASES = pathlib.Path(__file__).parents[1] / "released"
PARENT, CHILD = "parent", "child"

DESCRIBED = "described", 0x10000000, b"\x55" + b"\x90" * 13 + b"\x5d\xc3"
MOVED = "moved", 0x10001100, b"\x91" * 16
PATCHED = "patched", 0x10001200, b"\x92" * 4 + b"\xcc" * 4 + b"\x92" * 8
VERSIONS = {
    PARENT: [DESCRIBED, ("moved", 0x10001000, b"\x91" * 16), MOVED,
             ("patched", 0x10001200, b"\x92" * 16), PATCHED,
             ("unloaded", 0x10001300, b"\x93" * 16)],
    CHILD: [DESCRIBED, MOVED, PATCHED, ("of_the_child", 0x10002000, b"\x94" * 16)],
}


@pytest.fixture(params=["0.1.0", "0.3.0"])
def site(site, request):
    shutil.copytree(RELEASES / request.param / "state", site.state)
    # The daemon left them so, but git keeps no such mode.
    for sidecar in site.state.glob("*/*/sidecar"):
        sidecar.chmod(0o444)
    printed = (RELEASES / request.param / "printed.json").read_text()
    site.printed = json.loads(printed.replace("$STATE", str(site.state)))
    site.ids = dict(zip((PARENT, CHILD), (capture["id"] for capture in site.printed["list"])))
    return site


def assert_kept(then, now, where):
    """Objects may have gained keys. All else has the same type and value."""
    assert type(now) is type(then), where
    if isinstance(then, dict):
        assert now.keys() >= then.keys(), where
        for key in then:
            assert_kept(then[key], now[key], f"{where}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{where}[{index}]")
    else:
        assert now == then, where


def test_json_is_what_the_release_printed(site):
    for command, then in site.printed.items():
        assert_kept(then, site.json(*command.split()), command)


@pytest.mark.parametrize("name, address", [("moved", "10001000"), ("unloaded", "10001300")])
def test_names_that_ended_stay_ended(site, name, address):
    result = site.ctl("lookup", site.ids[PARENT], address, status=1)
    assert f"{name} was there until" in result.stderr


@pytest.mark.parametrize("capture, last", [(PARENT, "unloaded"), (CHILD, "of_the_child")])
def test_methods_lists_each_function_once(site, capture, last):
    methods = site.json("methods", site.ids[capture])
    assert [(method["name"], method["code_bytes"]) for method in methods] == \
        [(name, 16) for name in ("described", "moved", "patched", last)]


@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
@pytest.mark.parametrize("capture", VERSIONS)
def test_export_has_every_version_with_its_tables(site, capture, clock):
    site.ctl("export", site.ids[capture], "--clock", clock, "-o", "out")
    exported = Dump(site.root / "out")
    stored = Dump(*site.state.glob(f"*/{site.ids[capture]}/*.dump"))

    assert [(load.name, load.address, load.code) for load in exported.loads] == VERSIONS[capture]
    assert exported.flags == (clock == "tsc") and exported.is_in_time_order()
    assert exported.loads[0].lines == \
        [(0x10000000, "app.js", 10), (0x10000008, "lib.js", 20), (0x10000010, "lib.js", 20)]
    assert exported.loads[0].unwinding == stored.loads[0].unwinding is not None


@pytest.mark.parametrize("capture", VERSIONS)
def test_verify_reads_to_the_end(site, capture):
    report = site.json("verify", site.ids[capture])
    assert (report["valid"], report["loads"]) == (True, len(VERSIONS[capture]))
