# SPDX-License-Identifier: MIT
"""Java methods that were inlined, as stock perf shows them."""
import pytest

from harness.sampling import source_stacks
from harness.site import PLAIN_BUILD, PreloadSite, temporary_site
from harness.stock import SOURCE, require, require_perf

PROGRAM = SOURCE / "tests/programs/Inlined.java"


def frame(method, parameters="long, int"):
    [line] = [number for number, text in enumerate(PROGRAM.read_text().splitlines(), 1)
              if text.endswith(f"// {method}")]
    return f"Inlined.{method}({parameters})", f"Inlined.java:{line}"


LEAVES = [frame("mix", "long"), frame("step", "long")]
WORK = frame("work")
CALLERS = [frame("relay"), frame("pass"), frame("run")]


def stacks_through_work(*flags, apart="work"):
    require("javac")
    require_perf()
    if not (PLAIN_BUILD / "lib/jitdump/libjitdump-jvm.so").exists():
        pytest.skip("the agent was not built")
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        site.run("javac", "-d", site.work, PROGRAM)
        site.ctl("record", "-g", "-e", "cpu-clock", "-F", "500", "-o", site.work / "perf.data",
                 "--", "java", "-Xbatch", *flags, f"-XX:CompileCommand=dontinline,Inlined.{apart}",
                 "-XX:CompileCommand=dontinline,Inlined.run", "-cp", site.work, "Inlined")
        stacks = source_stacks(site, site.work / "perf.data", frame(apart)[0], 6)
    assert len(stacks) > 50
    return stacks


def test_inlined_methods_are_frames_with_their_lines():
    stacks = stacks_through_work()
    whole = [stack for stack in stacks if stack[:6] == [*LEAVES, WORK, *CALLERS]]
    in_loop = [stack for stack in stacks if stack[0][0] == WORK[0] and stack[1:4] == CALLERS]

    assert len(whole) + len(in_loop) >= 0.95 * len(stacks)
    assert len(whole) > 0.7 * len(stacks)


def test_with_records_only_at_safepoints_only_callers_have_inlined_frames():
    """That is how HotSpot has compiled whatever it did before an agent came."""
    stacks = stacks_through_work("-XX:+UnlockDiagnosticVMOptions", "-XX:-DebugNonSafepoints")

    assert sum(stack[0][0] == WORK[0] and stack[1:4] == CALLERS
               for stack in stacks) >= 0.95 * len(stacks)


def test_a_loop_that_was_inlined_gets_the_frames_of_its_poll():
    stacks = stacks_through_work("-XX:+UnlockDiagnosticVMOptions", "-XX:-DebugNonSafepoints",
                                 "-XX:+UseG1GC", "-XX:-UseOnStackReplacement", apart="run")

    assert sum(stack[0][0] == WORK[0] and stack[1:4] == CALLERS
               for stack in stacks) >= 0.95 * len(stacks)
