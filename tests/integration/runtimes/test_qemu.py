# SPDX-License-Identifier: MIT
"""QEMU's user mode: its guest, its forks, and its buffer of code."""
import re

import pytest

from harness.runtimes import jit_samples
from harness.stacks import assert_truncated_in, needs_unwinder
from harness.stock import require_perf
from harness.stock_runtimes.qemu import guest, qemu

pytestmark = pytest.mark.runtime("qemu")


@pytest.fixture
def site(site):
    site.install_adapters()
    site.start_daemon()
    return site


@pytest.mark.parametrize("wrapper", [[], ["env"]], ids=["directly", "wrapped"])
def test_a_guest_sees_neither_the_switch_nor_the_adapter(site, wrapper):
    result = site.ctl("run", "--", *wrapper,
                      *qemu("-L", "/usr/aarch64-linux-gnu", guest("-pie"), "env"))
    assert "HOME=" in result.stdout and not re.search("^(QEMU|LD_PRELOAD)", result.stdout, re.M)
    assert result.stderr == ""


def test_a_forked_guest_has_names(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "1000", "--", *qemu(guest(), "fork"))
    jit_samples(site, site.root / "perf.data").assert_named()

    captures = [it for it in site.json("list") if it["dump"]]
    assert len(captures) == 2
    assert not any(site.json("info", it["id"])["lost_unknown"] for it in captures)


def test_the_way_into_and_out_of_the_blocks_has_a_name(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "4000", "--", *qemu(guest(), "calls"))
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named(at_least=30)
    assert samples.names["tcg-prologue-buffer"] > 0


def test_no_name_outlasts_a_flush(site):
    process = site.start_ctl("run", "--", *qemu(guest(), "flush"))
    assert process.stdout.readline() == "\n"
    (capture,) = [it for it in site.json("list") if it["dump"]]

    prologue, *loads = site.dump(capture["pid"]).reported
    (flush,) = [i for i in range(1, len(loads)) if loads[i].address < loads[i - 1].address]
    perf_map = site.ctl("export", capture["id"], "--format", "perf-map").stdout
    live = {int(line.split()[0], 16) for line in perf_map.splitlines()}
    live.remove(prologue.address)
    assert flush > len(live) > 0 and live <= {load.address for load in loads[flush:]}


@needs_unwinder
def test_a_translated_blocks_stacks_are_marked_as_truncated(site):
    assert_truncated_in(site, qemu(guest(), "hot"), "guest-0x")
