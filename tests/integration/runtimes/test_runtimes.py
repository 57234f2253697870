# SPDX-License-Identifier: MIT
"""Stock runtimes as they come, through the preload adapter."""
import collections
import os
import pathlib
import re
import signal

import pytest

from harness.dump import Dump
from harness.runtimes import jit_samples, left_in_tmp, new_python
from harness.sampling import hottest, stock_inject
from harness.site import PLAIN_BUILD, needs_root
from harness.stock import ROOM_FOR_STACKS, require, require_perf
from harness.stock_runtimes import RUNTIMES, each_runtime_with
from harness.stock_runtimes.row import STOCK

ADAPTER = PLAIN_BUILD / "lib/jitdump/libjitdump-preload.so"


@pytest.fixture
def site(site):
    site.install_adapters()
    (site.root / "tmp").mkdir()
    site.env["TMPDIR"] = str(site.root / "tmp")
    return site


@pytest.fixture
def call_stacks(site):
    site.env["JITDUMP_CALL_STACKS"] = "1"


def hot(name):
    return RUNTIMES[name].hot()


def dumps_of(site, runtime):
    return [capture for capture in site.json("list")
            if capture["dump"] and capture["runtime"] == runtime]


def strays(site, pid):
    """What a runtime has left in its working directory, its home or its temporary directories."""
    left = [path for path in site.root.rglob("*") if site.state not in path.parents
            and re.fullmatch(r"jit|jit-.*|jitdump-\d+|isolate-.*", path.name)]
    return left + left_in_tmp(site, pid)


@each_runtime_with("compiles")
def test_samples_have_names_and_lines(site, runtime, record_property):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "2000", "--", *runtime.hot())

    samples = jit_samples(site, site.root / "perf.data")
    record_property("samples", samples.total)
    record_property("named", samples.named)
    samples.assert_named()
    assert re.match(runtime.hot_name, samples.hottest)

    if runtime.hot_lines:
        lines = site.run("perf", "script", "-i", "perf.data", "-F", "ip,srcline",
                         "--symbols", samples.hottest).stdout.split()[1::2]
        assert sum(line in runtime.hot_lines for line in lines) >= 0.9 * len(lines) > 0


@pytest.mark.runtime("python")
def test_python_functions_are_in_the_call_chains(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "999", "--call-graph", "dwarf",
             *ROOM_FOR_STACKS.split(), "--", *hot("python"))

    stacks = site.run("perf", "script", "-i", "perf.data", "-F", "ip,sym,dso",
                      "--no-inline").stdout.strip()
    chains = collections.Counter(tuple(re.findall(r" py::([^:]+):", stack))
                                 for stack in stacks.split("\n\n"))
    assert chains.most_common(1)[0][0] == ("hot", "run", "<module>")
    assert chains["hot", "run", "<module>"] + chains["run", "<module>"] >= 0.8 * chains.total() > 40


@each_runtime_with("hot")
def test_a_wrapped_program_runs_as_ever_and_leaves_nothing(site, daemon, runtime, record_property):
    version = site.run(*runtime.version())
    record_property("version", version.stdout + version.stderr)

    wrapped = ["sh", "-c", '"$@"; exit 7', "wrapper", *runtime.hot()]
    alone, captured = (site.run(*wrapped, status=7),
                       site.ctl("run", *runtime.flags, "--", *wrapped, status=7))
    assert (captured.stdout, captured.stderr) == (alone.stdout, alone.stderr)

    (capture,) = dumps_of(site, runtime.name)
    assert any(re.match(runtime.hot_name, name) for name in site.dump(capture["pid"]).names)
    assert (capture["lost"], site.json("info", capture["id"])["lost_unknown"]) == (0, False)
    assert strays(site, capture["pid"]) == [] and "warning" not in daemon.log


@each_runtime_with("hot")
def test_without_a_daemon_nothing_is_left(site, call_stacks, runtime):
    process = site.spawn(*runtime.hot(), env={"LD_PRELOAD": ADAPTER}, stdin=None)
    assert process.stdout.read() and process.wait() == 0
    assert strays(site, process.pid) == []


def test_without_a_daemon_a_runtime_writes_the_dump_that_the_user_asked_for(site):
    require("node")
    process = site.spawn("node", "--perf-prof", "-e", "", env={"LD_PRELOAD": ADAPTER})
    assert process.wait() == 0 and (site.root / f"jit-{process.pid}.dump").stat().st_size > 40


def test_stock_perf_sees_only_the_daemons_marker(site):
    require_perf()
    site.start_daemon("--clock", "monotonic")
    site.run("perf", "record", "-e", "cpu-clock", "-k", "mono", "-B", "-N", "-o", "perf.data", "--",
             site.program("jitdumpctl"), "run", "--", *hot("llvm"))
    (capture,) = dumps_of(site, "llvm")

    events = site.run("perf", "script", "-i", "perf.data", "--show-mmap-events").stdout
    assert re.findall(r"\S*jit-\d+\.dump", events) == [capture["dump"]]
    assert hottest(site, stock_inject(site, site.root / "perf.data"))[capture["pid"]] == "hot"


def test_the_runtimes_marker_is_not_counted_as_code(site, daemon):
    require("node")
    if not site.json("status")["tracker"]["active"]:
        pytest.skip("needs BPF")
    process = site.spawn("node", "-e", "console.log(); process.stdin.resume()",
                         env={"LD_PRELOAD": ADAPTER})
    process.stdout.readline()

    maps = pathlib.Path(f"/proc/{process.pid}/maps").read_text()
    marker = int(re.search(r"^(\w+)-\w+ r-xp .* /memfd:jitdump-", maps, re.MULTILINE)[1], 16)
    starts = [int(region["address"], 16) for region in site.json("info", process.pid)["regions"]]
    assert starts and marker not in starts


def test_the_dump_is_on_the_clock_that_was_asked_for(site, daemon):
    require_perf()
    site.ctl("record", "--clock", "tsc", "-e", "cpu-clock", "--", *hot("node"))
    (capture,) = dumps_of(site, "node")
    assert site.dump(capture["pid"]).flags == 1
    jit_samples(site, site.root / "perf.data").assert_named()


def hot_js_after(site, calls):
    """They are made by an addon, since a Node on the system's libuv refuses process.setuid()."""
    site.run("cc", "-shared", "-fPIC", "-o", "calls.node", "-xc", "-", input=(
        f"#include <unistd.h>\nvoid *napi_register_module_v1() {{ {calls} return 0; }}"))
    return 'require("./calls.node");' + (STOCK / "hot.js").read_text()


def test_a_runtime_that_drops_its_privileges_is_followed(site, daemon):
    require("node")
    if os.geteuid() != 0:
        pytest.skip("needs root")
    site.ctl("run", "--", "node", "-e", hot_js_after(site, "setuid(1234);"))

    latest = Dump(site.json("list")[-1]["dump"])
    assert len(site.captures(latest.pid)) == 2
    assert any(name.startswith("JS:*hot") for name in latest.names)


@needs_root
def test_stock_perf_finds_the_capture_after_a_change_of_credentials(site):
    require("node")
    require_perf()
    site.start_daemon("--clock", "monotonic")
    script = hot_js_after(site, "setgid(1234); setuid(1234);")
    site.run("perf", "record", "-e", "cpu-clock", "-k", "mono", "-B", "-N", "-o", "perf.data", "--",
             site.program("jitdumpctl"), "run", "--", "node", "-e", script)

    pid = dumps_of(site, "node")[0]["pid"]
    assert hottest(site, stock_inject(site, site.root / "perf.data"))[pid].startswith("JS:*hot")


@each_runtime_with("killed")
def test_the_last_function_survives_a_signal(site, daemon, runtime):
    site.ctl("run", *runtime.flags, "--", *runtime.killed(), status=-signal.SIGKILL)

    (capture,) = dumps_of(site, runtime.name)
    assert any(re.match(runtime.last_name, name) for name in site.dump(capture["pid"]).names)
    assert not site.json("info", capture["id"])["lost_unknown"]


@pytest.mark.runtime("node")
def test_a_node_that_compiles_nothing_has_its_builtins_stored(site, daemon):
    """They are written many at a time, and none may wait for a later function."""
    require("node")
    compilers = re.findall(r"^  --(sparkplug|maglev|opt) ", site.run("node", "--v8-options").stdout,
                           re.MULTILINE)
    node = ["node", "--regexp-interpret-all", *(f"--no-{name}" for name in compilers)]
    site.run(*node, "--perf-prof", "--log", "-e", "")
    (own,) = site.work.glob("jit-*.dump")
    site.ctl("run", "--", *node, "-e", "process.kill(process.pid, 'SIGKILL')",
             status=-signal.SIGKILL)

    (capture,) = dumps_of(site, "node")
    # Not by Dump, which refuses the line tables of some versions.
    last = re.findall(rb"BytecodeHandler:[\w.]+", own.read_bytes())[-1].decode()
    names = site.dump(capture["pid"]).names
    assert len(names) > 1000 and names[-1] == last


def test_node_children_and_workers(site, daemon):
    require("node")
    script = (f"require('child_process').execFileSync('node', ['{STOCK}/hot.js']);"
              f"new (require('worker_threads').Worker)('{STOCK}/hot.js')")
    site.ctl("run", "--", "node", "-e", script)

    captures = dumps_of(site, "node")
    assert len(captures) == 2 and strays(site, 0) == []
    for capture in captures:
        assert any(name.startswith("JS:*hot") for name in site.dump(capture["pid"]).names)


@pytest.mark.parametrize("track", ["clients", "off"])
def test_a_forked_python_has_its_own_code_and_its_parents(site, call_stacks, track):
    site.start_daemon("--track", track)
    script = """
import os
def before():
    child = os.fork()
    if child == 0:
        in_child()
        os._exit(0)
    os.wait()
    return child
def in_child(): pass
def after(): pass
child = before()
after()
print(os.getpid(), child)
"""
    parent, child = map(int, site.ctl("run", "--", new_python(), "-c", script).stdout.split())
    for pid, expected in (parent, ["before", "after"]), (child, ["before", "in_child"]):
        names = site.ctl("export", pid, "--format", "perf-map").stdout
        assert sorted(re.findall(r"py::(before|in_child|after):", names)) == sorted(expected)
        assert not site.json("info", pid)["lost_unknown"]


def test_the_users_node_options_and_log_are_kept(site, daemon):
    require("node")
    title = site.ctl("run", "--", "node", "--prof", "-p", "process.title",
                     env={"NODE_OPTIONS": "--title=mine"}).stdout
    (log,) = site.root.glob("isolate-*.log")
    assert title == "mine\n" and "profiler,begin" in log.read_text() and dumps_of(site, "node")


@pytest.mark.parametrize("command", [
    lambda: [new_python(), "-X", "perf", "-c", "import os; print(os.getpid())"],
    lambda: [hot("erlang")[0], "+JPperf", "map", "-noshell", "-eval",
             "io:put_chars(os:getpid()), halt()."],
], ids=["python", "erlang"])
def test_the_users_perf_map_is_kept(site, call_stacks, daemon, command):
    perf_map = pathlib.Path(f"/tmp/perf-{int(site.ctl('run', '--', *command()).stdout)}.map")
    size = perf_map.stat().st_size
    perf_map.unlink()
    assert size > 0


@pytest.mark.parametrize("command", [
    lambda: [hot("node")[0], "-e",
             "require('child_process').execSync('env', {stdio: 'inherit'})"],
    lambda: [new_python(), "-c", "import os; os.execve('/usr/bin/env', ['env'], os.environ)"],
    lambda: ["sh", "-c", "env"],
], ids=["node", "python", "sh"])
def test_children_inherit_no_switch(site, call_stacks, daemon, command):
    variables = site.ctl("run", "--", *command(), env={"NODE_OPTIONS": "--no-warnings"}).stdout
    assert re.findall(r"^(?:NODE_OPTIONS|PYTHON|DOTNET).*", variables, re.MULTILINE) == \
        ["NODE_OPTIONS=--no-warnings"]


def test_a_scripts_arguments_are_not_the_runtimes(site, call_stacks, daemon):
    site.ctl("run", "--", *hot("node"), "--log-level=info", "--profile", "dev")
    site.ctl("run", "--", new_python(), "-Ic", "", "-X", "perf")
    assert dumps_of(site, "python") and strays(site, 0) == []


def test_a_program_that_closes_all_descriptors_keeps_its_files_clean(site, call_stacks, daemon):
    script = """
import os
os.closerange(3, 1000)
files = [open(f"mine{number}", "w") for number in range(9)]
def later(): print(os.getpid())
later()
"""
    pid = int(site.ctl("run", "--", new_python(), "-c", script).stdout)
    assert {path.stat().st_size for path in site.root.glob("mine*")} == {0}
    assert "py::later:<string>" in site.dump(pid).names


def test_a_refused_runtime_runs_on_and_writes_no_dump_of_its_own(site):
    site.start_daemon("--max-user-connections", "1")
    site.client()
    process = site.spawn(*hot("node"), env={"LD_PRELOAD": ADAPTER})
    assert process.stdout.read() == "0\n" and process.wait() == 0
    assert strays(site, process.pid) == dumps_of(site, "node") == []


@pytest.mark.parametrize("name", ["erlang", "llvm"])
def test_a_refused_runtime_prints_nothing(site, name):
    site.start_daemon("--max-user-connections", "1")
    site.client()
    alone, refused = site.run(*hot(name)), site.run(*hot(name), env={"LD_PRELOAD": ADAPTER})
    assert (refused.stdout, refused.stderr) == (alone.stdout, alone.stderr)
    assert dumps_of(site, name) == [] and not list((site.root / "tmp").iterdir())


def test_stock_perf_finds_the_marker_that_a_child_maps_as_it_exits(site):
    require_perf()
    site.start_daemon("--clock", "monotonic")
    script = """
import os, time
def inherited():
    if os.fork() == 0:
        own()
        os._exit(0)
    os.wait()
def own():
    while time.process_time() < 0.5: sum(range(10_000))
inherited()
"""
    site.run("perf", "record", "-e", "cpu-clock", "-F", "100", "--call-graph", "dwarf",
             "-k", "mono", "-B", "-N", "-o", "perf.data", "--", site.program("jitdumpctl"),
             "run", "--call-stacks", "--", new_python(), "-Sc", script)
    site.json("list")

    stacks = site.run("perf", "script", "-i", stock_inject(site, site.root / "perf.data"),
                      "-F", "ip,sym", "--no-inline").stdout
    assert stacks.count("py::own:") >= 20 and stacks.count("py::inherited:") >= 20
