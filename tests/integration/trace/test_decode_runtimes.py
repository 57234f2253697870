# SPDX-License-Identifier: MIT
"""perf decodes traces of stock runtimes with their default settings, cold, warming and hot."""
import pytest

from harness.decoding import PACED, SteppedRun
from harness.traced import STRETCHES, by_phase, workload_command

pytestmark = [pytest.mark.plain, pytest.mark.slow]

SHORT = ("-n", 10_000)
# `make trace-table` runs the other workload of each too.
WORKLOAD = {"dotnet": "shop", "jvm": "shop", "javascript": "shop", "wasm": "calculator"}


def step(site, runtime, run_flags=(), stepper_flags=()):
    return SteppedRun(site, workload_command(runtime, WORKLOAD[runtime]), run_flags,
                      [*SHORT, *stepper_flags])


def assert_controls(run, trace):
    ideal = run.decode_ideal(trace)
    assert ideal.total.is_exact and not ideal.errors, ideal.report()

    # A compilation or a collection may fill any one stretch.
    assert any(phase == "hot" and score.in_jit_memory > score.executed / 2
               for (phase, _, _), score in zip(STRETCHES, ideal.stretches.values())), ideal.report()

    raw = run.decode_raw(trace).total
    assert raw.right <= raw.executed - raw.in_jit_memory and not raw.meets_target


@pytest.mark.parametrize("runtime", WORKLOAD)
def test_exact_code_meets_the_target_in_each_phase(site, runtime):
    run = step(site, runtime, ["--exact-code"], PACED)
    trace = run.trace()
    assert_controls(run, trace)

    decoding = run.decode_injected(trace)
    assert all(score.meets_target for score in by_phase(decoding).values()), decoding.report()


@pytest.mark.parametrize("runtime, cause", [("jvm", "a branch with another target"),
                                            ("wasm", "no code")])
def test_reports_alone_fall_short(site, runtime, cause):
    run = step(site, runtime)
    decoding = run.decode_injected(run.trace())

    assert not all(score.meets_target for score in by_phase(decoding).values()), decoding.report()
    assert f"see {cause}; what ran is never mapped" in decoding.report()
