# SPDX-License-Identifier: MIT
"""lli's engines and linkers, and Julia, which has the same writer."""
import re
import time

import pytest

from harness.site import wait_until
from harness.stock import require
from harness.stock_runtimes import RUNTIMES
from harness.unchanged import check_unchanged


@pytest.fixture
def site(site):
    site.install_adapters()
    site.start_daemon()
    return site


def the_dump(site):
    (capture,) = [it for it in site.json("list") if it["dump"]]
    return site.dump(capture["pid"])


@pytest.mark.runtime("llvm")
@pytest.mark.parametrize("engine", ["orc", "orc-lazy", "mcjit"])
def test_each_engine_of_lli_is_captured_once(site, engine):
    site.ctl("run", "--", "lli", f"--jit-kind={engine}", *RUNTIMES["llvm"].hot()[1:])
    assert the_dump(site).names.count("main") == 1
    assert not (site.root / ".debug").exists()


@pytest.mark.runtime("llvm")
def test_code_is_loaded_while_lli_runs(site):
    before = time.monotonic_ns()
    site.ctl("run", "--", *RUNTIMES["llvm"].idle(), input="\n",
             env={"JITDUMP_USE_ARCH_TIMESTAMP": "0"})
    dump = the_dump(site)
    assert dump.flags == 0 and dump.loads
    assert all(before < load.time < time.monotonic_ns() for load in dump.loads)


@pytest.mark.runtime("llvm")
def test_a_lone_function_whose_last_line_is_long_has_its_lines_in_place(site):
    require("clang", "lli")
    # With no return, the last entry of the table is further from the end than the writer's shift.
    (site.root / "long.c").write_text("""
        #define TEN(x) x, x, x, x, x, x, x, x, x, x
        _Noreturn void _Exit(int);
        volatile int one;
        int main(void) {
            TEN(TEN(one = 1)), _Exit(0);
        }""")
    site.run("clang", "-g", "-gno-column-info", "-emit-llvm", "-c", "long.c")
    site.ctl("run", "--", "lli", "long.bc")

    (main,) = [load for load in the_dump(site).loads if load.name == "main"]
    assert main.lines[0][::2] == (main.address, 5) and main.lines[1][0] < main.address + 64


@pytest.mark.runtime("julia")
def test_julia_and_its_children_see_no_switch(site):
    require("julia")
    script = 'println(haskey(ENV, "ENABLE_JITPROFILING"), occursin("JITPROF", read(`env`, String)))'
    assert check_unchanged(site, ["julia", "-e", script]).stdout == "falsefalse\n"
    assert not (site.root / ".debug").exists()


@pytest.mark.runtime("julia")
@pytest.mark.parametrize("env", [{}, {"ENABLE_JITPROFILING": "1"}], ids=["ours", "users"])
def test_julias_code_is_captured_as_it_runs(site, env):
    require("julia")
    # Functions that call each other are linked together. Then it prints the memory we name.
    script = """
        @noinline leaf(n) = sqrt(n) + 1
        @noinline middle(n) = leaf(n) + 1
        @noinline top(n) = middle(n) * 2
        println(top(rand()))
        for line in eachline()
            address, size = parse.(UInt, split(line))
            println(bytes2hex(unsafe_wrap(Array, Ptr{UInt8}(address), size)))
        end"""
    julia = site.start_ctl("run", "--", "julia", "-e", script, env=env)
    julia.stdout.readline()

    def own_loads():
        return [it for it in the_dump(site).loads if re.match("julia_(leaf|middle|top)_", it.name)]

    wait_until(lambda: len(own_loads()) == 3)
    loads = own_loads()
    memory, _ = julia.communicate("".join(f"{it.address} {len(it.code)}\n" for it in loads))
    assert [it.code.hex() for it in loads] == memory.split()


@pytest.mark.runtime("julia")
def test_julias_regular_expressions_are_named(site):
    require("julia")
    script = 'once(text) = occursin(r"(a|b)*c", text); print(once("abc" * string(rand())))'
    assert site.ctl("run", "--", "julia", "-e", script).stdout == "true"
    names = the_dump(site).names
    assert names.count("PCRE2: (a|b)*c") == 1 and any("julia_once_" in it for it in names)


@pytest.mark.runtime("julia")
@pytest.mark.parametrize("value", ["0", "1"])
def test_julias_own_switch_wins(site, value):
    require("julia")
    site.ctl("run", "--", "julia", "-e", "once(x) = x + 1; once(rand())",
             env={"ENABLE_JITPROFILING": value})
    names = [name for it in site.json("list") if it["dump"] for name in site.dump(it["pid"]).names]
    assert any(re.match(r"julia_once_", name) for name in names) == (value == "1")
    assert not list(site.root.glob(".debug/jit/*"))


def lli_version(site):
    return int(re.search(r"version (\d+)", site.run("lli", "--version").stdout)[1])


@pytest.mark.runtime("llvm")
@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_jitlink_still_drops_what_names_a_missing_symbol(site, debug):
    require("clang", "lli")
    (site.root / "dead.c").write_text("""
        extern int missing;
        __attribute__((used)) static int *unused = &missing;
        int main(void) { return 7; }""")
    site.run("clang", debug, "-emit-llvm", "-c", "dead.c")
    check_unchanged(site, ["lli", "--jit-linker=jitlink", "dead.bc"], status=7)
    if lli_version(site) >= 19:
        assert [load.lines for load in the_dump(site).loads if load.name == "main"] == [[]]


@pytest.mark.runtime("llvm")
def test_jitlink_still_drops_a_weak_definition_that_yields(site):
    require("clang", "lli")
    (site.root / "weak.c").write_text("""
        int missing(void);
        __attribute__((weak)) int chosen(void) { return missing(); }
        int get(void) { return chosen(); }""")
    (site.root / "strong.c").write_text("""
        int get(void);
        int chosen(void) { return 7; }
        int main(void) { return get(); }""")
    site.run("clang", "-g", "-fPIC", "-ffunction-sections", "-c", "weak.c")
    site.run("clang", "-emit-llvm", "-c", "strong.c")
    check_unchanged(site, ["lli", "--jit-linker=jitlink", "--extra-object=weak.o", "strong.bc"],
                    status=7)


@pytest.mark.runtime("llvm")
def test_an_import_that_live_code_shares_costs_no_lines(site):
    require("clang", "lli")
    (site.root / "shared.c").write_text("""
        int puts(const char *);
        __attribute__((used)) static void *unused = puts;
        int main(void) { return puts("") < 0; }""")
    site.run("clang", "-g", "-emit-llvm", "-c", "shared.c")
    site.ctl("run", "--", "lli", "shared.bc")
    assert [load for load in the_dump(site).loads if load.name == "main" and load.lines]


@pytest.mark.runtime("llvm")
def test_a_static_function_has_its_name_and_lines_beside_a_handler(site):
    require("clang", "lli")
    # Only the unwind table leads to the type that is caught.
    (site.root / "catch.cpp").write_text("""
        extern "C" int puts(const char *);
        static int inner() { try { return puts(""); } catch (int) { return 0; } }
        int main() { return inner() < 0; }""")
    site.run("clang", "-g", "-emit-llvm", "-c", "catch.cpp")
    site.ctl("run", "--", "lli", "catch.bc")

    (inner,) = [load for load in the_dump(site).loads if "inner" in load.name]
    assert inner.lines[0][::2] == (inner.address, 3)
