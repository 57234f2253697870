# SPDX-License-Identifier: MIT
"""`jitdumpctl record`, with the real perf."""
import os
import shutil
import signal
import subprocess

import pytest

from harness.tool import BUILD, NOBODY, installed

WITNESS = ("--", "touch", "ran")


@pytest.fixture
def tool():
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    with installed() as tool:
        yield tool


def perf(tool, *arguments):
    return subprocess.run(["perf", *arguments, "--force"], cwd=tool.work, env=tool.env, check=True,
                          stdout=subprocess.PIPE, text=True).stdout


def hottest(tool, path="perf.data"):
    return perf(tool, "report", "-i", path, "--stdio", "-q", "--sort", "sym").split()[2]


def files(tool):
    return {path.name for path in tool.work.iterdir()} - {"state", ".debug", ".local"}


def test_recording_is_ready_for_report(tool):
    (tool.work / "perf.data").write_text("earlier")
    assert tool.run("record", "--", tool.jit).stdout.startswith("total: ")
    assert hottest(tool) == "example::sum"
    assert files(tool) == {"perf.data", "perf.data.jit", "perf.data.old"}
    assert (tool.work / "perf.data.old").read_text() == "earlier"


@pytest.mark.parametrize("options", [
    "-o out -e cpu-clock -F 321",
    "-Toout --event=cpu-clock --freq 321 --clock monotonic -k CLOCK_MONOTONIC",
    "-z -o out -e cpu-clock -F 321 -k monotonic_raw",
    "--timestamp --clock=monotonic -e cpu-clock -F321 --output out",
])
def test_perf_options_are_kept(tool, options):
    tool.run("record", *options.split(), "--", "sh", "-c", '"$0"; true', tool.jit)
    events = perf(tool, "evlist", "-F", "-i", "out")
    assert events.startswith("cpu-clock") and "sample_freq=321" in events
    assert hottest(tool, "out") == "example::sum"
    assert files(tool) == {"out", "out.jit"}


@pytest.mark.parametrize("options", ["", "-k mono"])
def test_tsc_dumps_on_any_machine(tool, options):
    tool.run("record", "--clock", "tsc", *options.split(), "--", tool.jit)
    assert tool.json("list")[0]["clock"] == "tsc"
    assert hottest(tool) == "example::sum"


@pytest.mark.parametrize("options, cause", [
    ("-e intel_pt//u -k 1", "Intel PT is timed by the TSC"),
    ("--switch-output=1s", "--switch-output"),
    ("-o -", "name of a file"),
    ("-F", "-F needs a value"),
])
def test_wrong_usage(tool, options, cause):
    assert cause in tool.run("record", *options.split(), *WITNESS, status=2).stderr
    assert files(tool) == set()


@pytest.mark.parametrize("options, setting, cause", [
    ("--no-such-thing", {}, "perf did not start recording"),
    ("-e no-such-event", {}, "perf did not start recording"),
    ("-o absent/out", {}, "cannot write absent/out"),
    ("-o .", {}, "not a regular file"),
    ("", {"env": {"PATH": "/nonexistent"}}, "apt install linux-perf"),
    ("", {"wrapper": [BUILD / "tests/refuse-tracing"]}, "perf is refused"),
])
def test_refused_before_the_command_starts(tool, options, setting, cause):
    result = tool.run("record", *options.split(), *WITNESS, status=1, **setting)
    assert result.stderr.count(cause) == 1
    assert files(tool) == set()


def test_intel_pt(tool):
    arguments = "record", "-e", "intel_pt//u", "--"
    if os.path.exists("/sys/bus/event_source/devices/intel_pt"):
        assert tool.run(*arguments, "printenv", "JITDUMP_USE_ARCH_TIMESTAMP").stdout == "1\n"
    else:
        assert "no Intel PT" in tool.run(*arguments, "true", status=1).stderr


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill -KILL $$", -signal.SIGKILL)])
def test_failing_command_is_recorded(tool, ending, status):
    tool.run("record", "--", "sh", "-c", f'"$0"; {ending}', tool.jit, status=status)
    assert hottest(tool) == "example::sum"


def test_missing_command_leaves_nothing(tool):
    tool.run("record", "--", "./absent", status=127)
    assert files(tool) == set()


def test_failed_injection_keeps_the_samples(tool):
    result = tool.run("record", "-k", "boottime", "--", tool.jit, status=1)
    assert "record with -k mono" in result.stderr
    assert files(tool) == {"perf.data.raw"}
    assert "example-jit" in perf(tool, "script", "-i", "perf.data.raw", "-F", "comm")


def test_unnamed_samples_are_pointed_out(tool):
    loop = "local x = 0 for i = 1, 3e8 do x = x + i end"
    log = tool.run("record", "--", "luajit", "-e", loop).stderr
    assert "jitdumpctl: 0 of " in log and "in processes that reported no code" in log


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_user_who_cannot_write_to_the_daemons_captures(tool):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        refused = int(paranoid.read()) > 2
    with tool.daemon() as env:
        result = tool.run("record", "-g", "--", tool.jit, env=env, user=NOBODY, group=NOBODY,
                          status=int(refused))
    if refused:
        assert "kernel.perf_event_paranoid" in result.stderr
    else:
        assert tool.json("list")[0]["loads"] == 1
        assert "example::sum" in perf(tool, "script", "-F", "ip,sym")
