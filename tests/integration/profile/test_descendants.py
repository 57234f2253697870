# SPDX-License-Identifier: MIT
"""`record -p` of a master and its workers."""
import collections
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys

import pytest

from harness import stacks
from harness.puppet import PAGE
from harness.runtimes import jit_samples, new_python
from harness.sampling import samples
from harness.site import NOBODY, TIMEOUT, PreloadSite, as_user, needs_root, temporary_site
from harness.stock import ROOM_FOR_STACKS, require, require_perf
from harness.stock_runtimes.row import STOCK

SAMPLING = "-e", "cpu-clock", "-F", 999, "-N"
# Runs each line of its input, and answers with the value. Its children end with it.
MASTER = """
import ctypes, os, signal, sys, threading, time
from subprocess import PIPE, Popen
def spin():
    end = time.thread_time() + 0.03
    while time.thread_time() < end: pass
def fork(work=signal.pause, uid=None):
    ready, told = os.pipe()
    if pid := os.fork():
        os.read(ready, 1), os.close(ready), os.close(told)
        return pid
    if uid: os.setuid(uid)
    ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    os.write(told, b".")
    work()
    os._exit(0)
def on_signal():
    signal.sigwait([signal.SIGUSR1])
    spin()
def finish(pid):
    os.kill(pid, signal.SIGUSR1)
    return os.waitpid(pid, 0)[0]
def in_thread():
    thread = threading.Thread(target=spin)
    thread.start(), thread.join()
    return thread.native_id
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
for line in sys.stdin:
    print(eval(line), flush=True)
"""
# Has the master do something between the walk of its tree and perf's first start.
LATE_PERF = """#!/bin/sh
if mkdir started 2>/dev/null; then
    echo {order} >/proc/{pid}/fd/0
    until [ -e done ]; do sleep 0.01; done
fi
exec {perf} "$@"
"""


@pytest.fixture
def site():
    require_perf()
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        yield site


class Master:
    def __init__(self, site, *wrapper):
        self.site = site
        self.process = site.spawn(*wrapper, sys.executable, "-c", MASTER)
        self.pid = self("os.getpid()")

    def __call__(self, order):
        print(order, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def as_perf_starts(self, order):
        """Returns the environment for `record`."""
        script = self.site.root / "perf"
        order = shlex.quote(f"[{order}, os.mkdir('done')][0]")
        script.write_text(LATE_PERF.format(order=order, pid=self.pid, perf=shutil.which("perf")))
        script.chmod(0o755)
        return {"PATH": f"{self.site.root}:{self.site.env['PATH']}"}


@contextlib.contextmanager
def recording(site, pid, *options, wrapper=(), env=None):
    """Yields what `record` has said by the time that it records. The rest is added later."""
    process = site.spawn(*wrapper, site.program("jitdumpctl"), "record", *SAMPLING, "-p", pid,
                         "--duration", TIMEOUT, *options, env=env, stderr=subprocess.PIPE)
    log = collections.UserString("")
    while "recording for" not in log:
        log.data += (line := process.stderr.readline())
        assert line, log
    yield log
    process.send_signal(signal.SIGINT)
    log.data += process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 0, log


def sampled_threads(site):
    script = site.run("perf", "script", "-f", "-i", "perf.data", "-F", "tid")
    return set(map(int, script.stdout.split()))


@pytest.mark.parametrize("alone", [False, True])
def test_earlier_and_later_children(site, alone):
    master = Master(site)
    earlier = master("fork(on_signal)")
    with recording(site, master.pid, *["--no-descendants"] * alone) as log:
        later = master("finish(fork(on_signal))")
        master(f"finish({earlier})")
        thread = master("in_thread()")
    assert ("including 1 descendant;" in log) != alone
    assert sampled_threads(site) - {master.pid} == {thread} | (set() if alone else {earlier, later})


def test_several_masters(site):
    masters = Master(site), Master(site)
    workers = [master("fork(on_signal)") for master in masters]
    with recording(site, masters[0].pid, "-p", f"{masters[1].pid},{workers[0]}") as log:
        for master, worker in zip(masters, workers):
            master(f"finish({worker})")
    assert "including 1 descendant;" in log and sampled_threads(site) >= set(workers)


def test_record_leaves_itself_out(site):
    script = """sh -c "sleep $1; :" &
                until sleeper=$(pgrep -P $! sleep); do :; done
                "$0" record -p $$ --duration 0.01
                kill $sleeper"""
    log = site.run("sh", "-c", script, site.program("jitdumpctl"), TIMEOUT).stderr
    assert "including 2 descendants" in log and "began while" not in log


def test_worker_that_ends_as_perf_starts(site):
    master = Master(site)
    stays, goes = master("fork(on_signal)"), master("fork(on_signal)")
    with recording(site, master.pid, env=master.as_perf_starts(f"finish({goes})")) as log:
        assert int(master.process.stdout.readline()) == goes
        master(f"finish({stays})")
    assert "including 1 descendant;" in log and stays in sampled_threads(site)


def test_worker_that_begins_as_perf_starts(site):
    master = Master(site)
    with recording(site, master.pid, env=master.as_perf_starts("fork(on_signal)")) as log:
        worker = int(master.process.stdout.readline())
        master(f"finish({worker})")
    assert "including 1 descendant;" in log and worker in sampled_threads(site)


def test_workers_that_keep_being_replaced(site):
    master = Master(site)
    stays = master("fork(on_signal)")
    master("fork(lambda: [os.waitpid(fork(lambda: time.sleep(0.01)), 0) for _ in iter(int, 1)])")
    with recording(site, master.pid):
        master(f"finish({stays})")
    assert stays in sampled_threads(site)


def test_more_workers_than_descriptors(site):
    master = Master(site)
    last = master("[fork(on_signal) for _ in range(70)][-1]")
    with recording(site, master.pid, "--exact-code", wrapper=["prlimit", "--nofile=64:"]) as log:
        master(f"finish({last})")
    assert "including 70 descendants" in log and "not exact" not in log
    assert last in sampled_threads(site)

    wrapper = ["prlimit", "--nofile=64", *["setpriv", "--bounding-set=-sys_resource"] * (
        os.geteuid() == 0)]
    log = site.ctl("record", "-p", master.pid, "--duration", 0.01, wrapper=wrapper, status=1).stderr
    assert "for these 70 threads, but 'ulimit -Hn' is 64" in log


@needs_root
def test_worker_of_another_user(site):
    master = Master(site, *as_user(NOBODY), "--inh-caps=+setuid", "--ambient-caps=+setuid")
    ours, theirs = master("fork(on_signal)"), master(f"fork(uid={NOBODY - 1})")
    wrapper = [*as_user(NOBODY), "--inh-caps=+setuid", "--ambient-caps=+setuid"]
    with recording(site, master.pid, wrapper=wrapper) as log:
        master(f"finish({ours})")
    assert f"leaving out 1 descendant that you may not record (process {theirs})" in log
    assert ours in sampled_threads(site)
    os.kill(theirs, signal.SIGKILL)


@pytest.mark.parametrize("alone", [False, True])
def test_exact_code_of_an_earlier_child(site, alone):
    master = Master(site)
    mapper = f"(code := __import__('mmap').mmap(-1, {PAGE}, flags=2, prot=7)).write(b'1')"
    script = f"print({mapper}, flush=True); input()"
    master(mapper)
    fork = master("fork()")
    worker = master(f"(worker := Popen([sys.executable, '-c', {script!r}], stdin=PIPE, stdout=PIPE,"
                    " stderr=PIPE)).stdout.readline() and worker.pid")
    with recording(site, master.pid, "--exact-code", *["--no-descendants"] * alone) as log:
        pass
    assert {it["pid"] for it in site.json("list") if site.json("info", it["id"])["watched_seconds"]
            } == ({master.pid} if alone else {master.pid, worker})
    assert (f"the code of process {fork} is not exact" in log) != alone


@pytest.mark.runtime("node")
@pytest.mark.matrix
def test_summary_lists_workers_without_names(site):
    require("node")
    script = ("process.stdin.on('data', () => { let x = 1; for (let i = 0; i < 1e8; i++) "
              "x = x * 31 + i | 0; console.log(x) })")
    master = Master(site)
    start = f"Popen(['node', '-e', {script!r}], stdin=PIPE, stdout=PIPE, bufsize=0)"
    stays = master(f"(stays := {start}).pid")
    with recording(site, master.pid) as log:
        ends = master(f"(ends := {start}).communicate(b'.') and ends.pid")
        master("stays.stdin.write(b'.') and int(stays.stdout.readline())")
    lines = dict(re.findall(r"process (\d+) \(.*?\) has no name for .*?\. (.*)", str(log)))
    assert lines.keys() == {str(stays), str(ends)}
    assert lines[str(ends)] == "It has ended. Run: jitdumpctl run -- COMMAND"
    remedy = site.ctl("doctor", "--json", stays, status=1).stdout
    assert lines[str(stays)].endswith("Run: " + next(
        it["remedy"] for it in json.loads(remedy)["findings"] if it["recognized"] == "node"))


@pytest.mark.parametrize("words, message", [
    ("-- true", "name it with -p PID"), ("-p {} -e intel_pt//u --duration 1", "add --no-inherit")])
def test_usage(site, words, message):
    assert message in site.ctl("record", "--no-descendants", *words.format(os.getpid()).split(),
                               status=2).stderr


def record_server(site, verb, command, run_options=(), options=()):
    """Starts it with that verb, and records until each worker has answered often.

    Returns their pids.
    """
    address = site.root / "server"
    if verb == "run":
        site.start_daemon()
    flags = run_options if verb == "run" else [*SAMPLING, *options]
    server = site.start_ctl(verb, *flags, "--", *command, address)
    workers = set(map(int, server.stdout.readline().split()))

    def ask(times):
        answers = collections.Counter()
        while min(answers[pid] for pid in workers) < times:
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(address))
                answers[int(client.makefile().readline().split()[0])] += 1

    if verb == "run":
        ask(2)
        master = int(site.run("ps", "-o", "ppid=", min(workers)).stdout)
        with recording(site, master, *options) as log:
            ask(12)
        assert "including 3 descendants" in log and "not captured" not in log
    else:
        ask(12)
    server.communicate(timeout=TIMEOUT)
    assert server.returncode == 0
    return workers


# CI has time for one of the two.
verbs = pytest.mark.parametrize("verb", ["run", pytest.param("record", marks=pytest.mark.matrix)])


@pytest.mark.runtime("node")
@verbs
def test_node_cluster(site, verb):
    require("node")
    workers = record_server(site, verb, ["node", STOCK / "cluster.js"])
    jit_samples(site, "perf.data").assert_named(at_least=60)
    assert {pid for pid, _, name in samples(site, "perf.data")
            if re.match(r"\w+:\W?hot ", name)} == workers


@pytest.mark.matrix
@pytest.mark.runtime("python")
@stacks.needs_unwinder
@verbs
def test_pre_fork_python_server(site, verb):
    workers = record_server(site, verb, [new_python(), STOCK / "prefork.py"], ["--call-stacks"],
                            ["-g", "-F", 499, *ROOM_FOR_STACKS.split()])
    chain = [f"py::{name}:.*" for name in ("<module>", "main", "fork_worker", "serve", "hot")]
    recorded = stacks.read_stacks(site)
    for pid in workers:
        own = [stack for stack in recorded if stack.tid == pid]
        stacks.judge(own, chain).assert_right(0.99, at_least=20)
        assert sum(any("py::hot:" in name for name in stack.names) for stack in own) > len(own) / 2
