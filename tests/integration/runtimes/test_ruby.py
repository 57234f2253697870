# SPDX-License-Identifier: MIT
"""Ruby's JITs are captured where the user has them on, and nothing else changes."""
import pathlib
import re

import pytest

from harness import stacks
from harness.runtimes import jit_samples
from harness.stock import require_perf
from harness.stock_runtimes.row import STOCK, command

pytestmark = [pytest.mark.matrix, pytest.mark.runtime("ruby")]

WARM = "def warm = [1].size; 100.times { warm };"
STATE = "p RUBY_DESCRIPTION, RubyVM::YJIT.enabled?, ARGV, ENV['RUBYOPT']"


@pytest.fixture
def site(site, daemon):
    site.install_adapters()
    return site


def names(site, pid):
    return "\n".join(name for it in site.captures(pid) if it["dump"]
                     for name in site.dump(pid).names)


def run(site, *arguments, env=None):
    """Returns its pid and its output."""
    result = site.ctl("run", "--", *command("ruby", *arguments, "-e", "warn $$"), env=env)
    return int(result.stderr), result.stdout


def perf_map(pid):
    return pathlib.Path(f"/tmp/perf-{pid}.map")


@pytest.mark.parametrize("flags, env, script, on", [
    ([], {}, "", False),
    (["--disable-yjit"], {"RUBYOPT": "--yjit"}, "", False),
    (["--yjit-disable"], {}, "", False),
    (["--jit"], {}, "", True),
    ([], {"RUBYOPT": "--yjit"}, "", True),
    ([], {"RUBY_YJIT_ENABLE": "1"}, "", True),
    ([], {}, "RubyVM::YJIT.enable;", True),
])
def test_the_user_decides_whether_yjit_is_on(site, flags, env, script, on):
    arguments = [*flags, "-e", script + WARM + STATE]
    pid, output = run(site, *arguments, env=env)
    assert output == site.run(*command("ruby", *arguments), env=env).stdout
    assert ("warm" in names(site, pid)) == on and not perf_map(pid).exists()


def test_zjit(site):
    require_perf()
    if "--zjit" not in site.run(*command("ruby", "--help")).stdout:
        pytest.skip("this Ruby has no ZJIT")
    site.ctl("record", "-e", "cpu-clock", "-F", "1000", "--", "ruby", "--zjit", STOCK / "hot.rb")
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert samples.hottest.startswith("zjit::hot@")

    pid, output = run(site, "-e", "p RubyVM::ZJIT.enabled?; RubyVM::ZJIT.enable;" + WARM)
    assert output == "false\n" and "zjit::warm" in names(site, pid) and not perf_map(pid).exists()


@pytest.mark.parametrize("flags, env", [(["--yjit-perf"], {}), ([], {"RUBYOPT": "-w --yjit-perf"})])
def test_the_users_map_is_kept_and_captured(site, flags, env):
    pid, _ = run(site, *flags, "-e", "def warm = 1; 100.times { _ = warm }", env=env)
    lines = perf_map(pid).read_text()
    perf_map(pid).unlink()
    assert lines.splitlines()[-1].split(" ", 2)[2] in names(site, pid)


def test_a_scripts_own_map_is_a_file(site):
    pid, _ = run(site, "--yjit", "-e",
                 WARM + 'File.open("/tmp/perf-#$$.map", "a") { _1.puts "1000 10 own" }')
    lines = perf_map(pid).read_text()
    perf_map(pid).unlink()
    assert lines == "1000 10 own\n" and {"own", "warm"} <= set(re.findall(r"\w+", names(site, pid)))


def test_a_forked_worker(site):
    pid, output = run(site, "--yjit", "-e",
                      WARM + "p Process.wait(fork { def own = [1].size; 100.times { own } })")
    child = int(output)
    functions = site.ctl("export", child, "--format", "perf-map").stdout
    assert "warm" in functions and "own" in functions and "own" not in names(site, pid)
    assert not perf_map(child).exists()


def test_compiling_needs_no_descriptor(site):
    pid, _ = run(site, "--yjit", "-e", "100.times { [1].size };"
                 "Process.setrlimit(:NOFILE, 3);" + WARM)
    assert "warm" in names(site, pid)


def test_freed_code_loses_its_name(site):
    pid, _ = run(site, "--yjit-code-gc", "--yjit-call-threshold=1", "-e", """
        2000.times { |i| eval "def gone#{i}(a) = a + #{i}; gone#{i}(1)" }
        RubyVM::YJIT.code_gc""")
    assert "gone1000" in names(site, pid)
    assert "gone1000" not in site.ctl("export", pid, "--format", "perf-map").stdout


def test_yjits_stacks_are_marked_as_truncated(site):
    """Its Ruby callers are not on the machine's stack, so none may look whole."""
    stacks.record(site, "--", "ruby", "--yjit", "-e",
                  WARM + "def leaf(n) = n.to_s; 3_000_000.downto(1) { leaf(_1) }")
    compiled = [it for it in stacks.read_stacks(site) if "[JIT] " in str(it)]
    assert len(compiled) > 20 and all(it.marker for it in compiled)

    (capture,) = [it for it in site.json("list") if it["runtime"] == "ruby"]
    assert "[JIT] entry or stub" in names(site, capture["pid"])


def test_side_exits_are_named(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "4000", "--", "ruby", "--yjit", "-e",
             "def twice(x) = x + x; "
             "(i = 0; (twice(1 << 61); i += 1) while i < 1_000_000) while Process.times.utime < 2")
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert samples.names["[JIT] exit or stub"]
