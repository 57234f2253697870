# SPDX-License-Identifier: MIT
"""What the children of a large parent cost, and that they keep its names."""
import os
import pathlib
import time

import pytest

from harness import wire
from harness.dump import Dump
from harness.puppet import NO_WAIT, PAGE
from harness.runtimes import new_python
from harness.sampling import recording, sample, samples, stock_inject
from harness.site import UNKNOWN, as_user, needs_root, wait_until

FUNCTIONS, SIZE = 2000, 64
DISK_MAX = 64 << 10


@pytest.fixture(params=["clients", "off"])
def daemon(site, request):
    return site.start_daemon("--track", request.param, "--clock", "monotonic")


@pytest.fixture
def parent(site, daemon):
    parent = site.client()
    parent.base = parent("map", FUNCTIONS * SIZE)
    assert parent("load_many", "p", parent.base, SIZE, FUNCTIONS) == FUNCTIONS
    parent.flush()
    return parent


def disk(capture):
    path = pathlib.Path(capture["path"])
    return sum(file.stat().st_blocks * 512 for file in (path, *path.iterdir()))


def briefly(parent, act):
    """Returns a child that has acted and exited within a second.

    A busy machine is ten times slower for minutes on end, so `act` may work for about 30 ms.
    """
    def attempt():
        began = time.monotonic()
        child = parent.fork()
        act(child)
        child.exit()
        return time.monotonic() - began < 0.9 and child
    return wait_until(attempt)


def exported(site, child):
    site.ctl("export", child.pid, "--live", "-o", "out.dump")
    return {load.address: load for load in Dump(site.work / "out.dump").loads}


def await_copy(site, child):
    wait_until(lambda: f"p{FUNCTIONS - 1}" in site.dump(child.pid).names)


def test_short_lived_child(site, parent):
    child = briefly(parent, lambda child: (child.function("own"), child.flush()))
    capture = site.capture(child.pid)
    assert disk(capture) <= DISK_MAX and Dump(capture["dump"]).names == ["own"]
    assert (capture["functions"], capture["lost"], capture["lost_unknown"]) == \
        (FUNCTIONS + 1, 0, False)
    assert exported(site, child)[parent.base + SIZE].name == "p1"


def test_stalled_daemon_holds_up_no_fork_and_does_not_age_a_child(site, daemon):
    parent = site.client(wait_ms=NO_WAIT)
    address = parent.function("large", 2 * DISK_MAX)
    wait_until(lambda: site.capture(parent.pid)["functions"] and parent.status().capture)
    with daemon.paused():
        child = briefly(parent, lambda child: child.function("own"))
        due = time.monotonic() + 1.1
        wait_until(lambda: time.monotonic() > due)
    assert site.lookup(child.pid, address) == "large"
    assert disk(site.capture(child.pid)) <= DISK_MAX


def change(child, base):
    """Returns where p0 has gone."""
    target = child("map", PAGE)
    assert child("move", base, target) == 0
    child("write", base + SIZE + 4, "aabb")
    assert child("patch", base + SIZE + 4, 2) == 0
    assert child("unload", base + 2 * SIZE) == 0
    child.function("own", address=base + 3 * SIZE)
    child.flush()
    return target


def check_change(site, child, base, target):
    live, dump = exported(site, child), site.dump(child.pid)
    assert len(live) == FUNCTIONS - 1 and not {base, base + 2 * SIZE} & live.keys()
    for address, name in (target, "p0"), (base + SIZE, "p1"), (base + 3 * SIZE, "own"):
        assert live[address].name == dump.name_at(address) == name
    patched = [load for load in dump.loads if load.name == "p1"][-1]
    assert live[base + SIZE].code[4:6] == patched.code[4:6] == b"\xaa\xbb"
    assert dump.is_in_time_order() and site.capture(child.pid)["lost"] == 0
    site.ctl("verify", child.pid)


def test_short_lived_child_changes_inherited_code(site, parent):
    child = briefly(parent, lambda child: setattr(child, "target", change(child, parent.base)))
    check_change(site, child, parent.base, child.target)
    assert disk(site.capture(child.pid)) <= DISK_MAX


@pytest.mark.slow
@pytest.mark.parametrize("meanwhile", ["nothing", "restart", "checkpoint"])
def test_copy_keeps_the_first_second(site, daemon, parent, meanwhile):
    child = parent.fork()
    child("unload", child.function("first"))
    before = child.now()
    target = change(child, parent.base)
    if meanwhile == "restart":
        child.flush()
        daemon.kill()
        site.start_daemon(*daemon.process.args[1:])
        parent.function("back")
        parent.flush()
    if meanwhile == "checkpoint":
        address = child("map", PAGE)
        child.churn(address, 0, 1, 4000)
        child("unload", child.function("all of them", PAGE, address=address))
    child.flush()
    await_copy(site, child)

    parent.exit()
    if meanwhile != "restart":
        assert not site.json("remove", parent.pid)[0]["kept_for_children"]
    check_change(site, child, parent.base, target)
    assert [site.lookup(child.pid, parent.base + n * SIZE, f"--time=monotonic:{before}")
            for n in range(5)] == [f"p{n}" for n in range(5)]
    child.exit()


def test_move_of_nothing_is_still_a_loss(site, parent):
    child = briefly(parent, lambda child: child("move", parent.base + 1, child("map", PAGE)))
    assert site.json("info", child.pid)["losses"]["unmatched"] == 1


@pytest.mark.slow
def test_long_line_of_short_lived_children(site, parent):
    child = parent
    for generation in range(70):
        elder, child = child, child.fork()
        child.function(f"g{generation}")
        child.flush()
        elder.exit()
    assert site.lookup(child.pid, parent.base) == "p0"
    child.exit()


@needs_root
def test_child_of_another_user_can_read_its_names(site, daemon, parent):
    child = parent.fork()
    child.function("as root")
    child.flush()
    child("setuid", 54321)
    child("dumpable", 1)
    child.function("as user")
    child.flush()
    child.exit()
    assert site.lookup(child.pid, parent.base) == "p0"
    assert site.json("lookup", child.pid, hex(parent.base), wrapper=as_user(54321))["name"] == "p0"


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True])
def test_thousands_of_regions(site, listed):
    site.start_tracking()
    parent = site.client()
    parent.function("f")
    base = parent("map", 6000 * PAGE)

    def split(process):
        assert process("split", base, PAGE, 3000) == 0

    def split_and_await_daemon(child):
        if not listed:
            split(child)
        with wire.Connection(site.control) as control:
            control.send(b"status")
            assert b"caught_up" in control.receive()[0]

    def is_listed(process):
        return site.capture(process.pid)["mapped_bytes"] == 3001 * PAGE

    if listed:
        split(parent)
        wait_until(lambda: is_listed(parent))
    brief = briefly(parent, split_and_await_daemon)
    assert disk(site.capture(brief.pid)) <= DISK_MAX

    lasting = parent.fork()
    if not listed:
        split(lasting)
    wait_until(lambda: is_listed(lasting))
    lasting.exit()


def names_at(site, path, child, address):
    return {name for pid, ip, name in samples(site, path)
            if pid == child.pid and ip & -PAGE == address}


@pytest.mark.slow
def test_perf_names_a_short_lived_childs_code(site, parent):
    kept, moved, lost = (parent.loop(name) for name in ("kept", "moved", "lost"))
    target = parent("map", PAGE)

    def act(child):
        child.loop("own")
        child("protect", kept, PAGE, os.R_OK | os.X_OK)
        child("run_loop", kept, 5)
        child("make_loop", target)
        child("move", moved, target)
        child.flush()
        child("run_loop", target, 5)
        assert child("load", "n" * 70_000, lost, child("make_loop", lost)) < 0
        child.flush()
        child("run_loop", lost, 5)

    with recording(site, [parent], "-k", "mono", "-c", 250_000) as path:
        child = briefly(parent, act)
    assert disk(site.capture(child.pid)) <= DISK_MAX

    site.ctl("inject", "-i", path, "-o", "ours.data")
    for output in "ours.data", stock_inject(site, path):
        assert [names_at(site, output, child, address) for address in (kept, target, lost)] == \
            [{"kept"}, {"moved"}, {UNKNOWN}]


@pytest.mark.slow
def test_stock_perf_names_a_lasting_childs_code_from_its_first_call(site, parent):
    address = parent.loop("inherited")
    child = parent.fork()
    child("protect", address, PAGE, os.R_OK | os.X_OK)
    child.function("own")
    path = sample(site, [(child, address)], "-k", "mono")
    await_copy(site, child)
    assert names_at(site, stock_inject(site, path), child, address) == {"inherited"}
    child.exit()


@pytest.mark.slow
def test_children_of_a_python(site, daemon):
    script = """if True:
        import os, time
        for n in range(2000):
            exec("def g(): pass\\ng()", {})
        def job(): pass
        while True:
            began = time.monotonic()
            if (pid := os.fork()) == 0:
                job()
                os._exit(0)
            os.wait()
            if time.monotonic() - began < 0.9:
                break
        print(pid)
    """
    site.install_adapters()
    pid = int(site.ctl("run", "--call-stacks", "--", new_python(), "-c", script).stdout)
    assert disk(site.capture(pid)) <= DISK_MAX
    names = site.ctl("export", pid, "--format", "perf-map").stdout
    assert names.count("py::g:") == 2000 and "py::job:" in names
