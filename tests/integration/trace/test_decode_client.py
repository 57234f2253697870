# SPDX-License-Identifier: MIT
"""perf decodes every instruction of a JIT that reports all, with its bytes and its name."""
import pytest

from harness.decoding import PACED, SteppedRun
from harness.reports import assert_report_agrees_with_perf, jit_leaves
from harness.site import PLAIN_BUILD

with_and_without_polling = pytest.mark.parametrize("flags", [
    pytest.param([], id="reports-alone"),
    pytest.param(["--exact-code"], id="exact-code"),
])


def step(site, mode, flags):
    # A sanitizer's own instructions would be stepped too, so the client is built without.
    return SteppedRun(site, [PLAIN_BUILD / "tests/traced-jit", mode], flags, PACED if flags else ())


def assert_exact(decoding):
    assert decoding.total.is_exact and not decoding.errors, decoding.report()
    assert decoding.total.in_jit_memory > 1000


def assert_named(run, decoding):
    functions = [(int(written), range(int(start), int(start) + int(size)), name)
                 for written, start, size, name in map(str.split, run.stdout.splitlines())]
    names = {(seen.name, next(name for written, span, name in reversed(functions)
                              if written <= step.monotonic and step.address in span))
             for step, seen in decoding.pairs if step.in_jit_memory}
    assert names == {(name, name) for _, _, name in functions}


@with_and_without_polling
def test_code_that_changes(site, flags):
    run = step(site, "changing", flags)
    for per_cpu in True, False:
        decoding = run.decode_injected(run.trace(per_cpu=per_cpu))
        assert_exact(decoding)
        assert_named(run, decoding)


@pytest.mark.plain
@with_and_without_polling
@pytest.mark.parametrize("reports", ["prompt", "late"])
def test_fresh_addresses_need_no_close_time(site, reports, flags):
    run = step(site, reports, flags)
    for time_period, per_cpu in (1, True), (1000, True), (1000, False):
        decoding = run.decode_injected(run.trace(time_period=time_period, per_cpu=per_cpu))
        assert_exact(decoding)
        assert_named(run, decoding)


@pytest.mark.plain
@pytest.mark.parametrize("mode", ["forgetful", "silent"])
def test_exact_code_makes_up_for_missing_reports(site, mode):
    run = step(site, mode, ["--exact-code"])
    assert_exact(run.decode_injected(run.trace()))


@pytest.mark.plain
def test_controls(site):
    run = step(site, "forgetful", [])
    trace = run.trace()
    assert_exact(run.decode_ideal(trace))

    raw = run.decode_raw(trace)
    assert not any(step.in_jit_memory for step, _ in raw.pairs)
    assert "see no code; what ran is never mapped" in raw.report()

    stale = run.decode_injected(trace)
    assert stale.total.invented > 0 and not stale.total.meets_target
    assert "see a branch with another target; what ran is never mapped" in stale.report()


@pytest.mark.plain
def test_report_takes_the_samples_that_perf_makes_of_a_trace(site):
    run = step(site, "changing", [])
    run.decode_injected(run.trace())
    advice = site.ctl("report", "-i", "injected.data", status=1).stderr.split("'")[1]
    site.run(*advice.replace("100us", "10i").split(), "-i", "injected.data", "-o", "samples.data")
    assert_report_agrees_with_perf(site, "samples.data")
    assert len(jit_leaves(site, "samples.data")) > 1
