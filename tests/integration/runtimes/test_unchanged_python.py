# SPDX-License-Identifier: MIT
"""CPython does under `run` what it does without, with call stacks too."""
import shlex

import pytest

from harness.runtimes import new_python
from harness.stock_runtimes import IDLE_PY
from harness.unchanged import check_unchanged

RECURSION = """
import os, sys, threading
sys.setrecursionlimit(10**6)
def depth(n): return n and 1 + depth(n - 1)
def descend(): print(depth(50_000), flush=True)
def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()
"""
PROGRAMS = {
    "recursion": RECURSION + """
descend()
in_thread(descend)
threading.stack_size(256 << 10)
in_thread(descend)
if os.fork() == 0: descend(); os._exit(0)
print(os.wait()[1])
""",
    "limits": """
import resource, subprocess, threading
print(resource.getrlimit(resource.RLIMIT_STACK), threading.stack_size(), flush=True)
subprocess.run("ulimit -s", shell=True)
""",
    "many threads": """
import threading
barrier = threading.Barrier(201)
for _ in range(200): threading.Thread(target=barrier.wait).start()
barrier.wait()
""",
    "traceback": """
import atexit, traceback
atexit.register(print, "at exit")
def forever(): forever()
try: forever()
except RecursionError: traceback.print_exc()
""",
    "pools": """
import asyncio, multiprocessing
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(abs, range(-3, 3)))
print(asyncio.run(asyncio.to_thread(sum, range(9))))
""",
}


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def python_dumps(site):
    return [it for it in site.json("list") if it["dump"] and it["runtime"] == "python"]


@pytest.mark.parametrize("flags", [[], ["--call-stacks"]], ids=["plain", "call-stacks"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_ordinary_programs(site, daemon, name, flags):
    check_unchanged(site, [new_python(), "-c", PROGRAMS[name]], *flags)
    assert bool(python_dumps(site)) == bool(flags)


def test_deep_stacks_leave_room_under_a_limit(site, daemon):
    script = RECURSION + """
barrier = threading.Barrier(51)
for _ in range(50): threading.Thread(target=barrier.wait, daemon=True).start()
in_thread(lambda: print(len(bytes(1 << 30))))
barrier.wait()
"""
    check_unchanged(site, ["prlimit", f"--as={2 << 30}", new_python(), "-c", script],
                    "--call-stacks", env={"MALLOC_ARENA_MAX": "1"})
    assert python_dumps(site)


@pytest.mark.parametrize("options, env", [(["-Xperf_jit"], {}),
                                          ([], {"PYTHON_PERF_JIT_SUPPORT": "1"})])
def test_the_users_own_switch_is_captured(site, daemon, options, env):
    site.ctl("run", "--", new_python(), *options, "-c", "", env=env)
    assert python_dumps(site)


def test_printed_environment_carries_the_request(site, daemon):
    assert "JITDUMP_CALL_STACKS" not in site.json("run", "--print-env")["environment"]
    env = site.json("run", "--call-stacks", "--print-env")["environment"]
    site.run(new_python(), "-c", "", env=env)
    assert python_dumps(site)


def test_doctors_remedy_captures_it(site, daemon):
    process = site.start_ctl("run", "--", "sh", "-c", 'echo $$; exec "$@"', "sh",
                             new_python(), "-c", IDLE_PY)
    pid = int(process.stdout.readline())
    process.stdout.readline()
    (remedy,) = [it["remedy"] for it in site.json("doctor", pid, status=1)["findings"]
                 if it["recognized"] == "python"]
    assert not python_dumps(site)

    site.ctl(*shlex.split(remedy)[1:], input="\n")
    assert python_dumps(site)
