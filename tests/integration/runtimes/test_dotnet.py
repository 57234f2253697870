# SPDX-License-Identifier: MIT
""".NET as it ships, with W^X, tiering and precompiled code."""
import itertools
import pathlib
import platform
import re
import shutil

import pytest

from harness import stepping
from harness.runtimes import csharp, jit_samples
from harness.site import PLAIN_BUILD
from harness.stock import require

HOT = "Tiers::Hot(int64,int32)"
BARRIER = "JIT_CopiedWriteBarriers"

# The stubs that .NET does not log where they run, as they are executed.
CALL_COUNTING_STUB = r"mov rax,\[rip\+N\];dec \[rax\];je N;jmp \[rip\+N\];"
DYNAMIC_HELPERS = [
    r"movabs rax,N;ret;",
    r"(mov rsi,rdi;)?(movabs r(di|si|dx),N;)+jmp N;",
    r"mov rax,\[rdi\+N\];(mov rax,\[rax\+N\];)+test rax,rax;je N;ret;",
]

STEPPED_THROUGH = [
    "Stretch::Calls(int32)[QuickJitted]", "Stretch::Calls(int32)[OptimizedTier1]",
    "Stretch::Direct(", "Stretch::Generic(", "Square::Corners(", "Shape::Keep(", "Line::Sides(",
    "::Round0(", "::Round9(", "IL_STUB_MulticastDelegate_Invoke", "<FixupPrecode>",
    "<GenerateDispatchStub>", "<GenerateResolveStub>", "<DelegateShuffleThunk>", "<UnboxingStub>",
    "<InstantiatingStub>",
]


@pytest.fixture
def site(site):
    site.program("jitdumpd")
    shutil.copytree(PLAIN_BUILD / "lib/jitdump", site.root / "lib/jitdump")
    return site


def dynamic_methods(loads):
    return {load.name: load.address for load in loads if "dynamicClass::Round" in load.name}


@pytest.mark.runtime("dotnet")
@pytest.mark.parametrize("clock", ["monotonic", "tsc"])
def test_recording_has_names_through_tiering_and_address_reuse(site, clock):
    require("perf")
    earlier = set(pathlib.Path("/tmp").iterdir())
    pid = int(site.ctl("record", "--clock", clock, "-e", "cpu-clock", "--",
                       *csharp("Tiers")).stdout)
    samples = jit_samples(site, site.root / "perf.data")

    samples.assert_named()
    assert HOT in samples.hottest
    for tier in ("OptimizedTier1OSR", "OptimizedTier1"):
        assert samples.names[f"int64 [Tiers] {HOT}[{tier}]"] > 0

    dynamic = dynamic_methods(site.dump(pid).loads)
    assert len(set(dynamic.values())) < len(dynamic) == 20, "no address was reused"
    assert set(dynamic) <= set(samples.names)

    capture = site.capture(pid)
    assert (capture["runtime"], capture["clock"], capture["lost"]) == ("dotnet", clock, 0)
    assert not set(pathlib.Path("/tmp").glob(f"*-{pid}[.-]*")) - earlier


@pytest.mark.runtime("dotnet")
def test_user_still_gets_the_map_they_asked_for(site):
    env = {"DOTNET_PerfMapEnabled": "3", "DOTNET_PerfMapJitDumpPath": str(site.root)}
    pid = int(site.ctl("run", "--", *csharp("Tiers"), env=env).stdout)

    assert HOT in (site.root / f"perf-{pid}.map").read_text()
    assert any(HOT in name for name in site.dump(pid).names)
    assert not (site.root / f"jit-{pid}.dump").exists()


def step_through_stretch(site):
    if platform.machine() != "x86_64":
        pytest.skip("knows only the stubs of x86-64")
    require("objdump")
    log = site.root / "steps"
    pid = int(site.ctl("run", "--clock", "monotonic", "--", PLAIN_BUILD / "tests/stepper", log,
                       *csharp("Stretch")).stdout)
    steps = stepping.steps(log, site.dump(pid))

    loads = {step.load.name: step.load for step in steps if step.load}
    assert [part for part in STEPPED_THROUGH if not any(part in name for name in loads)] == []
    dynamic = dynamic_methods(loads.values())
    assert len(set(dynamic.values())) < len(dynamic), "no address was reused"
    return steps


def is_retargeted_dispatch_stub(step):
    """Only the constant differs, and the jump to it is indirect, so a trace still decodes."""
    return ("<GenerateDispatchStub>" in step.load.name and step.address - step.load.address == 14
            and step.text == "movabs rax,N" and step.load.code.startswith(step.code[:2], 14))


def with_other_bytes(steps):
    return {(step.load.name, step.address - step.load.address, step.text) for step in steps
            if step.load and not stepping.is_captured(step)
            and not is_retargeted_dispatch_stub(step)}


def unnamed_runs(steps):
    return {"".join(f"{step.text};" for step in run)
            for unnamed, run in itertools.groupby(steps, lambda step: not step.load) if unnamed}


def test_only_two_kinds_of_stub_are_not_captured(site):
    steps = step_through_stretch(site)
    runs = unnamed_runs(steps)
    known = re.compile(f"({'|'.join([CALL_COUNTING_STUB, *DYNAMIC_HELPERS])})+")

    assert any(BARRIER in step.load.name for step in steps if step.load)
    assert any(re.search(CALL_COUNTING_STUB, run) for run in runs)
    assert with_other_bytes(steps) == set()
    assert [run for run in runs if not known.fullmatch(run)] == []
