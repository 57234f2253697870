# SPDX-License-Identifier: MIT
"""numba, which lives in CPython."""
import shutil

import pytest

from harness.runtimes import jit_samples
from harness.site import wait_until
from harness.stock import require_perf
from harness.stock_runtimes.numba import script
from harness.unchanged import check_unchanged

pytestmark = pytest.mark.runtime("numba")


@pytest.fixture
def site(site):
    site.install_adapters()
    site.start_daemon("--track", "off")
    return site


def live_names(site, pid):
    perf_map = site.ctl("export", pid, "--format", "perf-map").stdout
    return [line.split(maxsplit=2)[2] for line in perf_map.splitlines()]


def count(names, function):
    return sum(name.startswith(f"_ZN8__main__{len(function)}{function}") for name in names)


def test_it_compiles_the_same_and_sees_no_switch(site):
    check_unchanged(site, script("""
@numba.njit("int64(int64)")
def twice(n): return 2 * n
code = twice.inspect_llvm(twice.signatures[0])
print(code.count("\\n"), "!dbg" in code, numba.config.ENABLE_PROFILING, flush=True)
os.system("env | grep -e NUMBA -e BACKWARD")"""))


def test_with_its_own_switch_a_function_is_reported_once(site):
    program = script("@numba.njit\ndef once(): pass\nonce(); print(os.getpid())")
    pid = site.ctl("run", "--", *program, env={"NUMBA_ENABLE_PROFILING": "1"}).stdout
    assert count(site.dump(int(pid)).names, "once") == 1


def test_a_child_has_its_own_code_and_its_parents_beside_cpythons(site):
    process = site.start_ctl("run", "--call-stacks", "--", *script("""
import sys
@numba.njit
def before(): pass
@numba.njit
def after(): pass
before()
if os.fork() == 0:
    after()
    print(os.getpid(), int(sys.version_info >= (3, 13)), flush=True)
    input()
else:
    os.wait()"""))
    child, has_trampolines = map(int, process.stdout.readline().split())
    names = live_names(site, child)
    assert (count(names, "before"), count(names, "after")) == (1, 1)
    assert any(name.startswith("py::") for name in names) == has_trampolines
    process.communicate("\n")


def test_a_child_that_compiles_nothing_has_names(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "-F", "500", "--", *script("""
@numba.njit("int64(int64)")
def spin(rounds):
    total = 0
    for step in range(rounds):
        total = (total * 31 + step) % 1009
    return total
if os.fork() == 0:
    os._exit(spin(100_000_000) < 0)
os.wait()"""))
    jit_samples(site, site.root / "perf.data").assert_named()


def test_a_program_that_compiles_no_more_finds_a_new_daemon(site):
    process = site.start_ctl("run", "--", *script("""
@numba.njit
def early(): pass
early()
while input():
    print(os.getpid(), flush=True)"""))

    def write():
        print("write", file=process.stdin, flush=True)
        return int(process.stdout.readline())

    pid = write()
    site.daemons[0].stop()
    shutil.rmtree(site.state)
    site.start_daemon("--track", "off")
    wait_until(lambda: write() and site.captures(pid) and count(live_names(site, pid), "early"))
    process.communicate("\n")


def test_the_names_of_an_engine_end_with_it(site):
    process = site.start_ctl("run", "--", *script("""
import llvmlite.binding as llvm
llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
engine = llvm.create_mcjit_compiler(llvm.parse_assembly("define void @brief() { ret void }"),
                                    llvm.Target.from_default_triple().create_target_machine())
print(os.getpid(), engine.get_function_address("brief"), flush=True)
input()
engine.close()
print(flush=True)
input()"""))
    pid, address = map(int, process.stdout.readline().split())
    assert site.lookup(pid, address) == "brief"
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    assert site.lookup(pid, address) is None
    process.communicate("\n")
