# SPDX-License-Identifier: MIT
"""`run` and `record` tell of a runtime that has JIT code and reports none, and of no other."""
import re
import shutil
import shlex
import subprocess

import pytest

from harness.runtimes import new_python
from harness.site import TIMEOUT
from harness.stock import require_perf
from harness.stock_runtimes import RUNTIMES, each_runtime_with
from harness.stock_runtimes.row import command

WARNING = re.compile(r"process (\d+) is (.*), and has reported none of its JIT code: (.*)")
NO_ADAPTER = ["env", "-u", "LD_PRELOAD"]
# The looks come at doubling intervals, so a process must idle for longer than it took to start.
LINGER_S = 3
LINGER_JS = f"console.log(process.pid); setTimeout(() => 0, 1e3 * ({LINGER_S} + process.uptime()))"


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def together(*commands):
    return ["sh", "-c", " & ".join(shlex.join(map(str, it)) for it in commands) + "; wait"]


def lingering(idle):
    script = f"""coproc "$@"; read <&${{COPROC[0]}}; sleep $(({LINGER_S} + SECONDS))
                 exec {{COPROC[1]}}>&-; wait $!"""
    return ["bash", "-c", script, "bash", *idle]


@pytest.mark.parametrize("verb", [["run"], ["record", "-e", "cpu-clock"]], ids=["run", "record"])
def test_a_wrapper_that_clears_the_preload_is_told_of_once(site, verb):
    require_perf()
    node = [*NO_ADAPTER, *command("node", "-e", LINGER_JS)]
    result = site.ctl(*verb, "--", *together(node, node))

    ((pid, title, cause),) = WARNING.findall(result.stderr)
    assert re.fullmatch(r"(\d+\n){2}", result.stdout) and pid in result.stdout.split()
    assert title == "Node" and "LD_PRELOAD" in cause


def test_a_version_that_cannot_report_is_told_of(site, daemon):
    """Debian 12 has QEMU 7, and Debian 13 a static one."""
    qemu = RUNTIMES["qemu"]
    major = int(re.search(r"\d+", site.run(*qemu.version()).stdout)[0])
    is_static = "INTERP" not in site.run("readelf", "-l", shutil.which(qemu.idle()[0])).stdout
    warnings = WARNING.findall(site.ctl("run", "--", *lingering(qemu.idle())).stderr)
    assert ["version 8 or later" in cause for _, _, cause in warnings] == \
        [True] * (major < 8 or is_static)


def test_of_many_only_the_silent_one_is_told_of(site, daemon):
    callback = f"import ctypes, time; f = ctypes.CFUNCTYPE(None)(print); time.sleep({LINGER_S})"
    result = site.ctl("run", "--", *together(
        command("node", "-e", LINGER_JS),
        [*NO_ADAPTER, *command("node", "--jitless", "-e", LINGER_JS)],
        [*NO_ADAPTER, *command("node", "--perf-prof", "-e", LINGER_JS)],
        [*NO_ADAPTER, *command("node", "--version")],
        [new_python(), "-c", callback],
        command("php", "-r", f"sleep({LINGER_S});"),
        command("luajit", "-e", f"""local ffi = require('ffi'); ffi.cast('void (*)()', print)
                                    os.execute('sleep {LINGER_S}')"""),
        ["env", "DOTNET_PerfMapEnabled=0", *lingering(RUNTIMES["dotnet"].idle())]))

    ((_, title, cause),) = WARNING.findall(result.stderr)
    assert title == ".NET" and "its own settings" in cause


@pytest.mark.matrix
@pytest.mark.runtime("node")
def test_a_service_is_told_of_while_it_runs(site, daemon):
    run = site.start_ctl("run", "--", *NO_ADAPTER, *RUNTIMES["node"].idle(), stderr=subprocess.PIPE)
    assert WARNING.search(run.stderr.readline())[2] == "Node"
    assert run.poll() is None
    assert run.communicate(timeout=TIMEOUT) == ("\n", "")


@pytest.mark.matrix
@pytest.mark.runtime("luajit")
def test_a_runtime_that_compiles_late_is_told_of_by_the_size_of_its_code(site, daemon):
    script = f"""for n = 1, 900 do load('local s = 0; for i = 1, 99 do s = s + i % 7 end')() end
                 os.execute('sleep {LINGER_S}')"""
    result = site.ctl("run", "--", *NO_ADAPTER, *command("luajit", "-e", script))
    assert WARNING.search(result.stderr)[2] == "LuaJIT"


@pytest.mark.matrix
@each_runtime_with("idle")
def test_an_idle_runtime_is_not_told_of(site, daemon, runtime):
    assert not WARNING.search(site.ctl("run", "--", *lingering(runtime.idle())).stderr)
