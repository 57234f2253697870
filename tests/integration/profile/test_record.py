# SPDX-License-Identifier: MIT
"""`jitdumpctl record`, with the real perf."""
import os
import pathlib
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys

import pytest

from harness.site import (BUILD, NOBODY, PLAIN_BUILD, TIMEOUT, UserSite, needs_root, temporary_site,
                          wait_until)

USERLIB = pathlib.Path(__file__).parents[3] / "userlib"
WITNESS = ("--", "touch", "ran")

# Each line of its input ends a thread.
THREADS = """
import os, threading
for _ in range(9):
    threading.Thread(target=os.read, args=(0, 1)).start()
print(flush=True)
threading.Event().wait()
"""
# Fails as perf does when a thread ends under it, which the real one cannot be made to do on cue.
UNLUCKY_PERF = """#!/bin/sh
echo >>starts
[ "$(wc -l <starts)" -gt {failures} ] && exec {perf} "$@"
threads=$(ls /proc/{pid}/task)
echo >/proc/{pid}/fd/0
while [ "$(ls /proc/{pid}/task)" = "$threads" ]; do :; done
exit 255
"""
# Stands still once the real one has ended, until it is told how to end itself.
SLOW_PERF = """#!/bin/sh
{perf} "$@"
touch finishing
until [ -e ending ]; do sleep 0.01; done
. ./ending
"""
# Notes its words and each request for a snapshot. The real one samples in its place.
TRACING_PERF = """#!/bin/sh
printf '%s\\n' "$@" >words
trap 'echo >>snapshots' USR2
pid=$(grep -x -A1 -e -p words | tail -1)
output=$(grep -x -A1 -e -o words | tail -1)
exec 3<&0
{perf} record -e cpu-clock:u -k mono -p $pid -o "$output" -- cat <&3 &
while kill -0 $! 2>/dev/null; do wait $!; done
exit 0
"""
# Hundreds of threads end each second. On cue, the main one runs JIT code and then its own.
CHURN = r"""
#include <jitdump.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#ifdef __aarch64__
static const unsigned code[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#else
static const unsigned char code[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#endif
static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
static void *nap(void *unused) { usleep(50000); return unused; }
static void *respawn(void *unused) {
    for (pthread_t thread; pthread_create(&thread, NULL, nap, NULL) == 0;)
        pthread_join(thread, NULL);
    return unused;
}
int main(void) {
    char *page = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct jitdump *dump;
    pthread_t thread;
    memcpy(page, code, sizeof(code));
    __builtin___clear_cache(page, page + sizeof(code));
    if (jitdump_open(NULL, &dump) < 0 || jitdump_load(dump, "hot", page, sizeof(code)) < 0)
        return 1;
    for (int i = 0; i < 20; i++, usleep(2500))
        pthread_create(&thread, NULL, respawn, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    for (long end = cpu_ms() + 60; cpu_ms() < end;)
        ((void (*)(long))page)(2000000);
    for (long end = cpu_ms() + 60; cpu_ms() < end;)
        for (volatile int i = 0; i < 500000; i++);
    puts("done");
    fflush(stdout);
    pause();
}
"""
# Moves the huge page around a function to anonymous memory, as Node does with its text.
HUGE_TEXT = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#define HUGE (2L << 20)
asm(".text; .skip 3 << 20");
void moved_spin(void) { for (volatile long i = 0; i < 100000000; i++); }
asm(".text; .skip 3 << 20");
int main(int argc, char **argv) {
    static char copy[HUGE];
    char *page = (char *)((long)moved_spin & -HUGE);
    memcpy(copy, page, HUGE);
    mmap(page, HUGE, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(page, copy, HUGE);
    __builtin___clear_cache(page, page + HUGE);
    puts("moved");
    fflush(stdout);
    do moved_spin(); while (argc > 1);
}
"""


@pytest.fixture
def site():
    if not shutil.which("perf"):
        pytest.skip("perf is not installed")
    with temporary_site(UserSite) as site:
        yield site


def perf(site, *arguments):
    return subprocess.run(["perf", *arguments, "--force"], cwd=site.work, env=site.env, check=True,
                          stdout=subprocess.PIPE, text=True).stdout


def hottest(site, path="perf.data"):
    return perf(site, "report", "-i", path, "--stdio", "-q", "--sort", "sym").split()[2]


def files(site):
    return {path.name for path in site.work.iterdir()} - {"state", ".debug", ".local"}


def test_recording_is_ready_for_report(site):
    (site.work / "perf.data").write_text("earlier")
    result = site.ctl("record", "--", site.jit)
    assert result.stdout.startswith("total: ") and "is ready: jitdumpctl report\n" in result.stderr
    assert hottest(site) == "example::sum"
    assert files(site) == {"perf.data", "perf.data.jit", "perf.data.old"}
    assert (site.work / "perf.data.old").read_text() == "earlier"


def test_the_last_lines_are_commands(site):
    log = site.ctl("record", "-o", "it's mine", "--", site.jit).stderr
    ours, perfs = (line.split(": ", 2)[2] for line in log.splitlines()[-2:])
    assert ours.startswith("jitdumpctl report -i ") and perfs.startswith("perf report -i ")
    for command in ours, f"{perfs} --stdio":
        shell = site.run("sh", "-c", command, env={"PATH": f"{site.prefix}/bin:{site.env['PATH']}"})
        assert "example::sum" in shell.stdout


@pytest.mark.parametrize("options", [
    "-o out -e cpu-clock -F 321",
    "-Toout --event=cpu-clock --freq 321 --clock monotonic -k CLOCK_MONOTONIC",
    "-z -o out -e cpu-clock -F 321 -k monotonic_raw",
    "--timestamp --clock=monotonic -e cpu-clock -F321 --output out",
])
def test_perf_options_are_kept(site, options):
    site.ctl("record", *options.split(), "--", "sh", "-c", '"$0"; true', site.jit)
    events = perf(site, "evlist", "-F", "-i", "out")
    assert events.startswith("cpu-clock") and "sample_freq=321" in events
    assert hottest(site, "out") == "example::sum"
    assert files(site) == {"out", "out.jit"}


@pytest.mark.parametrize("options", ["", "-k mono"])
def test_tsc_dumps_on_any_machine(site, options):
    site.ctl("record", "--clock", "tsc", *options.split(), "--", site.jit)
    assert site.json("list")[0]["clock"] == "tsc"
    assert hottest(site) == "example::sum"


@pytest.mark.parametrize("options, cause", [
    ("-e intel_pt//u -k 1", "Intel PT is timed by the TSC"),
    ("-e intel_pt/cyc,tsc=0/u", "leave out tsc=0"),
    ("-e {intel_pt/tsc=0x0,cyc/,branch-misses}:u", "leave out tsc=0"),
    ("-e intel_pt// --kcore", "perf buildid-cache --kcore"),
    ("--no-timestamp", "only times tell"),
    ("--switch-output=1s", "--switch-output"),
    ("-o -", "name of a file"),
    ("-F", "-F needs a value"),
])
def test_wrong_usage(site, options, cause):
    assert cause in site.ctl("record", *options.split(), *WITNESS, status=2).stderr
    assert files(site) == set()


@pytest.mark.parametrize("options, setting, cause", [
    ("--no-such-thing", {}, "perf did not start recording"),
    ("-e no-such-event", {}, "perf did not start recording"),
    ("-o absent/out", {}, "cannot write absent/out"),
    ("-o .", {}, "not a regular file"),
    ("", {"env": {"PATH": "/nonexistent"}}, "apt install linux-perf"),
    ("", {"wrapper": [BUILD / "tests/refuse-tracing"]}, "perf is refused"),
])
def test_refused_before_the_command_starts(site, options, setting, cause):
    result = site.ctl("record", *options.split(), *WITNESS, status=1, **setting)
    assert result.stderr.count(cause) == 1
    assert files(site) == set()


@pytest.mark.parametrize("failures, starts, status, words", [
    (1, 2, 0, "the recording is ready"), (9, 5, 1, "threads of the process kept ending")])
def test_perf_is_started_again_if_a_thread_ends(site, failures, starts, status, words):
    process = site.spawn(sys.executable, "-c", THREADS)
    process.stdout.readline()
    script = site.root / "perf"
    script.write_text(UNLUCKY_PERF.format(failures=failures, perf=shutil.which("perf"),
                                          pid=process.pid))
    script.chmod(0o755)

    assert words in site.ctl("record", "-p", process.pid, "--duration", "0.01", status=status,
                             env={"PATH": f"{site.root}:{site.env['PATH']}"}).stderr
    assert (site.work / "starts").read_text() == "\n" * starts


def test_process_whose_threads_come_and_go(site):
    (site.root / "churn.c").write_text(CHURN)
    site.run("cc", "-pthread", "-I", USERLIB, "-o", site.root / "churn",
             site.root / "churn.c", f"-L{PLAIN_BUILD}/lib", f"-Wl,-rpath,{PLAIN_BUILD}/lib",
             "-ljitdump")
    with site.private_daemon() as env:
        process = site.spawn(site.root / "churn", env=env)
        assert process.stdout.readline() == "ready\n"
        record = site.start_ctl("record", "-g", "-p", process.pid, "--", "sh", "-c", "echo; cat",
                                env=env)
        record.stdout.readline()
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"
        record.communicate(timeout=TIMEOUT)
        assert record.returncode == 0
        process.kill()
    samples = perf(site, "script", "-i", "perf.data", "-G", "-F", "comm,ip,sym").splitlines()
    assert {("churn", "hot"), ("churn", "main")} <= {
        (line.split()[0], line.split()[-1]) for line in samples}
    assert files(site) == {"perf.data", "perf.data.jit"}


def start_finishing(site, *options):
    """A `record` whose command has ended, and which waits for perf."""
    script = site.root / "perf"
    script.write_text(SLOW_PERF.format(perf=shutil.which("perf")))
    script.chmod(0o755)
    process = site.start_ctl("record", *options, "--", site.jit, stderr=subprocess.PIPE,
                             env={"PATH": f"{site.root}:{site.env['PATH']}"})
    wait_until((site.work / "finishing").exists)
    return process


def end_perf(site, how):
    (site.work / "draft").write_text(how)
    (site.work / "draft").rename(site.work / "ending")


def test_signals_do_not_stop_the_finishing(site):
    process = start_finishing(site)
    for number in signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1:
        process.send_signal(number)
    end_perf(site, "exit 0")
    assert "the recording is ready" in process.communicate(timeout=TIMEOUT)[1]
    assert hottest(site) == "example::sum"


@pytest.mark.parametrize("options", [[], ["-z"]])
def test_what_a_killed_perf_wrote_is_named(site, options):
    process = start_finishing(site, *options)
    with next(site.work.glob("perf.data.*/temporary")).open("r+b") as file:
        offset, size = struct.unpack("<40xQQ", file.read(56))
        file.seek(48)
        file.write(bytes(8))
        file.truncate(offset + size - 4)
    end_perf(site, "kill -KILL $$")
    assert "perf did not finish the recording" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1
    assert hottest(site) == "example::sum"


def test_next_record_tells_how_to_finish_a_killed_one(site):
    def advice():
        return re.findall("to finish it: jitdumpctl (.*)", site.ctl("record", "--", "true").stderr)

    process = start_finishing(site, "-o", "it's mine")
    assert advice() == []
    process.kill()
    process.communicate(timeout=TIMEOUT)

    [command] = map(shlex.split, advice())
    site.ctl(*command)
    assert hottest(site, command[-1]) == "example::sum"
    assert advice() == []


def test_wrong_option_is_not_blamed_on_threads(site):
    process = site.spawn(sys.executable, "-c", THREADS)
    process.stdout.readline()
    script = site.root / "perf"
    script.write_text(UNLUCKY_PERF.format(failures=9, perf="", pid=process.pid).replace(
        "exit 255", f'exec {shutil.which("perf")} "$@"'))
    script.chmod(0o755)

    errors = site.ctl("record", "-p", process.pid, "--duration", "1", "-e", "nosuchevent", status=1,
                      env={"PATH": f"{site.root}:{site.env['PATH']}"}).stderr
    assert "nosuchevent" in errors and errors.endswith("perf did not start recording\n")
    assert (site.work / "starts").read_text() == "\n"


def test_intel_pt(site):
    arguments = "record", "-e", "intel_pt//u", "--"
    if os.path.exists("/sys/bus/event_source/devices/intel_pt"):
        assert site.ctl(*arguments, "printenv", "JITDUMP_USE_ARCH_TIMESTAMP").stdout == "1\n"
    else:
        assert "no Intel PT" in site.ctl(*arguments, "true", status=1).stderr


def tracing_perf(site):
    script = site.root / "perf"
    script.write_text(TRACING_PERF.format(perf=shutil.which("perf")))
    script.chmod(0o755)
    return {"PATH": f"{site.root}:{site.env['PATH']}"}


def test_options_for_a_trace_reach_perf(site):
    options = ["-Se", "-m,64", "-z", "--aux-sample=8192", "--filter", "filter main @ /bin/true"]
    log = site.ctl("record", *options, "--", "true", env=tracing_perf(site)).stderr
    assert "\n".join(options) in (site.work / "words").read_text()
    assert "the trace will have no JIT code" in log


@needs_root
def test_intel_pt_is_recorded_on_the_tsc_or_not_at_all(site):
    devices = "/sys/bus/event_source/devices"
    script = f'mount -t tmpfs none {devices} && mkdir {devices}/intel_pt && exec "$@"'
    process = site.spawn("unshare", "--mount", "sh", "-c", script, "sh", site.program("jitdumpctl"),
                         "record", "-e", "intel_pt/tsc=1,mtc=0/u", "--", "printenv",
                         "JITDUMP_USE_ARCH_TIMESTAMP", env=tracing_perf(site),
                         stderr=subprocess.PIPE)
    output, log = process.communicate(timeout=TIMEOUT)
    if process.returncode == 0:
        assert output == "1\n" and "-k" not in (site.work / "words").read_text().split()
    else:
        assert "Intel PT needs TSC stamps" in log and files(site) == set()


@pytest.mark.parametrize("attach", [False, True])
def test_the_snapshot_signal_is_for_perf(site, attach):
    target = ["-p", site.spawn("cat").pid, "--duration", TIMEOUT] if attach else ["--", "cat"]
    process = site.start_ctl("record", "-S", *target, env=tracing_perf(site),
                             stderr=subprocess.PIPE)
    assert any(f"kill -USR2 {process.pid}" in line for line in process.stderr)
    snapshots = site.work / "snapshots"
    for count in 1, 2:
        process.send_signal(signal.SIGUSR2)
        wait_until(lambda: snapshots.exists() and len(snapshots.read_text()) == count)
    if attach:
        process.send_signal(signal.SIGTERM)
    assert "the recording is ready" in process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 0


def test_buffers_for_threads_have_times(site):
    assert "threads and processes that start later" in site.ctl(
        "record", "--per-thread", "--", site.jit).stderr
    assert hottest(site) == "example::sum"


@pytest.mark.parametrize("ending, status", [("exit 3", 3), ("kill -KILL $$", -signal.SIGKILL)])
def test_failing_command_is_recorded(site, ending, status):
    site.ctl("record", "--", "sh", "-c", f'"$0"; {ending}', site.jit, status=status)
    assert hottest(site) == "example::sum"


def test_missing_command_leaves_nothing(site):
    site.ctl("record", "--", "./absent", status=127)
    assert files(site) == set()


def test_failed_injection_keeps_the_samples(site):
    result = site.ctl("record", "-k", "boottime", "--", site.jit, status=1)
    assert "record with -k mono" in result.stderr
    assert files(site) == {"perf.data.raw"}
    assert "example-jit" in perf(site, "script", "-i", "perf.data.raw", "-F", "comm")


def test_unnamed_samples_are_pointed_out(site):
    log = site.ctl("record", "--", site.program("silent-jit"), 500_000_000).stderr
    assert "jitdumpctl: 0 of " in log and "in processes that reported no code" in log


def test_code_that_a_perf_map_names_is_counted_and_packed(site):
    pid = int(site.ctl("record", "--", site.program("silent-jit"), 500_000_000).stdout)

    def counts():
        [process] = site.json("inject", "-o", "out")["processes"]
        return process["named"], process["unnamed"]

    _, total = counts()
    samples = map(str.split, perf(site, "script", "-i", "perf.data", "-F", "ip,dso").splitlines())
    addresses = {address for address, file in samples if file == f"(/tmp/perf-{pid}.map)"}
    path = pathlib.Path(f"/tmp/perf-{pid}.map")
    try:
        path.write_text("".join(f"{address} 1 trace\n" for address in addresses))
        assert hottest(site) == "trace" and counts() == (total, 0)
        site.ctl("archive", "perf.data", "-o", "trip.tar")
        path.unlink()
        site.run("tar", "xf", "trip.tar")
        commands = re.findall("^    (.*)", (site.work / "trip/README").read_text(), re.MULTILINE)
        report = site.run("sh", "-ec", "; ".join(["cd trip", *commands]) + " -f --stdio -q -s sym")
        assert report.stdout.split()[2] == "trace"
    finally:
        path.unlink(missing_ok=True)


@pytest.mark.parametrize("attach", [False, True])
def test_text_on_huge_pages_is_no_jit_code(site, attach):
    (site.root / "huge.c").write_text(HUGE_TEXT)
    site.run("cc", "-fno-toplevel-reorder", "-o", site.root / "huge", site.root / "huge.c")
    if attach:
        process = site.spawn(site.root / "huge", "forever")
        assert process.stdout.readline() == "moved\n"
        log = site.ctl("record", "-p", process.pid, "--duration", "0.3").stderr
    else:
        log = site.ctl("record", "--", site.root / "huge").stderr
    assert hottest(site) == "moved_spin"
    assert "samples in JIT code" not in log


@needs_root
def test_user_who_cannot_write_to_the_daemons_captures(site):
    with open("/proc/sys/kernel/perf_event_paranoid") as paranoid:
        refused = int(paranoid.read()) > 2
    with site.private_daemon() as env:
        result = site.ctl("record", "-g", "--", site.jit, env=env, user=NOBODY, group=NOBODY,
                          status=int(refused))
    if refused:
        assert "kernel.perf_event_paranoid" in result.stderr
    else:
        assert site.json("list")[0]["loads"] == 1
        assert "example::sum" in perf(site, "script", "-F", "ip,sym")
