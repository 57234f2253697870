# SPDX-License-Identifier: MIT
"""CPython does under `run` what it does without, with call stacks too."""
import shlex

import pytest

from harness.runtimes import new_python
from harness.site import needs_root
from harness.stock import output_of
from harness.stock_runtimes.python import IDLE_PY
from harness.unchanged import check_unchanged

pytestmark = pytest.mark.runtime("python")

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
ENDLESS_IN_C = """
import json
try: json.loads("[" * 20_000_000)
except RecursionError: print("stopped")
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


def require_deep_recursion():
    if output_of(new_python(), "--version").startswith("Python 3.13."):
        pytest.skip("with trampolines, CPython 3.13 stops at 5,000 levels whatever its stack")


def python_dumps(site):
    return [it for it in site.json("list") if it["dump"] and it["runtime"] == "python"]


@pytest.mark.parametrize("flags", [[], ["--call-stacks"]], ids=["plain", "call-stacks"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_ordinary_programs(site, daemon, name, flags):
    if name == "recursion" and flags:
        require_deep_recursion()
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


def test_ended_threads_pass_their_deep_stacks_on(site, daemon):
    require_deep_recursion()
    script = RECURSION + "for _ in range(10): in_thread(descend)"
    check_unchanged(site, ["prlimit", f"--as={8 << 30}", new_python(), "-c", script],
                    "--call-stacks")
    assert python_dumps(site)


def test_a_forked_child_gets_the_deep_stacks_of_its_parents_threads(site, daemon):
    require_deep_recursion()
    script = RECURSION + """
for _ in range(7): threading.Thread(target=threading.Event().wait, daemon=True).start()
if os.fork() == 0: in_thread(descend); os._exit(0)
print(os.wait()[1])
"""
    program = ["prlimit", f"--as={8 << 30}", new_python(), "-Wignore", "-c", script]
    assert check_unchanged(site, program, "--call-stacks").stdout == "50000\n0\n"
    assert python_dumps(site)


@pytest.mark.parametrize("call", ["setrlimit(RLIMIT_AS", "prlimit(0, RLIMIT_AS",
                                  "setrlimit(RLIMIT_DATA"])
def test_a_program_may_lower_its_own_limit(site, daemon, call):
    require_deep_recursion()
    script = RECURSION + f"""
from resource import *
{call}, (1 << 30, 1 << 30))
in_thread(lambda: print(len(bytes(700 << 20))))
print(len(bytes(700 << 20)), depth(10_000), getrlimit(RLIMIT_AS))
""" + ENDLESS_IN_C
    assert "stopped" in check_unchanged(site, [new_python(), "-c", script], "--call-stacks").stdout
    assert python_dumps(site)


@needs_root
def test_endless_recursion_stays_within_the_cgroups_memory(site, daemon):
    limit = 256 << 20
    pretend = ("mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory && "
               f'echo {limit} | tee memory.max >memory/memory.limit_in_bytes && exec "$@"')
    script = ENDLESS_IN_C + "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    output = site.ctl("run", "--call-stacks", "--", "unshare", "-m", "sh", "-c", pretend, "sh",
                      new_python(), "-c", script).stdout.split()
    assert output[0] == "stopped" and int(output[1]) << 10 < limit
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
