# SPDX-License-Identifier: MIT
"""LuaJIT, PyPy and Mono, whose code the preload adapter learns of from a hook."""
import mmap
import pathlib
import platform
import re
import shutil

import pytest

from harness.echo import Echoing
from harness.site import PLAIN_BUILD, wait_until
from harness.stacks import assert_truncated_in, needs_unwinder
from harness.stock_runtimes.mono import mono
from harness.stock_runtimes.row import STOCK, command
from harness.unchanged import check_unchanged

ADAPTER = PLAIN_BUILD / "lib/jitdump/libjitdump-preload.so"

luajit, pypy, on_mono = map(pytest.mark.runtime, ["luajit", "pypy", "mono"])

# These compile code for the line "emit NAME", and echo every line. After "fork" the child does.
LUA_ECHO = """
local ffi, kept = require "ffi", {}
ffi.cdef "int fork(void); int wait(void *); int write(int, const char *, size_t);"
local function say(line) ffi.C.write(1, line .. "\\n", #line + 1) end
say "ready"
for line in io.lines() do
    local name = line:match "^emit (.*)"
    if name then kept[name] = load("for i = 1, 999 do end", "=" .. name) kept[name]() end
    if line == "flush" then jit.flush() end
    if line == "fork" and ffi.C.fork() > 0 then ffi.C.wait(nil) os.exit() end
    say(line)
end"""
PYPY_ECHO = """
import os, sys
print("ready", flush=True)
for line in sys.stdin:
    for name in line.split()[1:]:
        exec(f"def {name}():\\n for i in range(9999): pass\\n{name}()")
    if line == "fork\\n" and os.fork() > 0:
        os.wait()
        break
    print(line, end="", flush=True)
"""
ECHOES = {
    "luajit": lambda: command("luajit", "-e", LUA_ECHO),
    "pypy": lambda: command("pypy3", "-c", PYPY_ECHO),
    "mono": lambda: mono("echo"),
}


def each_of(*names):
    return pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.runtime(name))
                                            for name in names])


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


class Echo(Echoing):
    def __init__(self, site, command, library=""):
        super().__init__(site, command, {"LD_PRELOAD": f"{ADAPTER} {library}"})

    def fork(self):
        self.tell("fork")
        self.pid = int(pathlib.Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    def finish(self):
        assert self.process.communicate()[0] == "" and self.process.returncode == 0


def names_of(site, runtime):
    (capture,) = (it for it in site.json("list") if it["runtime"] == runtime and it["dump"])
    return site.dump(capture["pid"]).names


def matching(pattern, names):
    return [name for name in names if re.search(pattern, name)]


@each_of("luajit", "pypy", "mono")
def test_names_outlive_the_daemon_and_the_capture(site, name):
    program = Echo(site, ECHOES[name]())
    program.tell("emit before_any")
    daemon = site.start_daemon()
    program.await_names("before_any")

    daemon.kill()
    program.tell("emit after_crash")
    daemon = site.start_daemon()
    program.await_names("before_any", "after_crash")

    shutil.rmtree(pathlib.Path(site.capture(program.pid)["dump"]).parent)
    wait_until(lambda: "was deleted" in daemon.log)
    program.await_names("before_any", "after_crash")
    program.finish()


@each_of("luajit", "pypy")
def test_a_forked_child_has_its_parents_code_and_its_own(site, name):
    site.start_daemon("--track", "off")
    program = Echo(site, ECHOES[name]())
    program.tell("emit inherited")
    program.fork()
    program.await_names("inherited")
    program.tell("emit its_own")
    program.await_names("inherited", "its_own")
    assert "its_own" not in "".join(site.dump(program.process.pid).names)
    program.finish()


@luajit
def test_flushed_traces_are_unloaded(site):
    site.start_daemon("--track", "off")
    program = Echo(site, ECHOES["luajit"]())
    program.tell("emit early")
    program.await_names("::early:1", "exit stubs")
    program.tell("flush")
    assert program.live_names() == ""
    program.tell("emit late")
    program.await_names("::late:1", "exit stubs")


@luajit
@pytest.mark.parametrize("linked", ["", "libluajit-5.1.so.2"], ids=["loaded", "linked"])
def test_the_library_reports_each_state_until_it_is_closed(site, linked):
    site.start_daemon("--track", "off")
    program = Echo(site, [PLAIN_BUILD / "tests/lua-host",
                          "load('for i = 1, 999 do end', '=closed')()", LUA_ECHO], linked)
    program.tell("emit open")
    assert re.findall(r"::(\w+):", program.live_names()) == ["open"]
    assert "TRACE_1::closed:1" in site.dump(program.pid).names


LUA_WORLD = """
for _, t in ipairs {_G, package.loaded, package.preload, jit, arg} do
    local keys = {}
    for key in pairs(t) do keys[#keys + 1] = tostring(key) end
    table.sort(keys)
    print(table.concat(keys, " "))
end
print(os.getenv "LUA_INIT", mine, pcall(function() jit.attach(1) end))

local function handler(event, trace, _, pc) if event ~= "abort" then print(event, trace, pc) end end
jit.flush()
jit.attach(handler, "trace")
load("for i = 1, 999 do end", "=attached")()
jit.attach(handler)
load("for i = 1, 999 do end", "=detached")()
"""


@luajit
@pytest.mark.parametrize("flags", [[], ["-E"]], ids=["LUA_INIT", "-E"])
def test_lua_sees_nothing_and_keeps_its_handler(site, daemon, flags):
    (site.root / "world.lua").write_text("jit.off(true, true)" + LUA_WORLD)
    output = check_unchanged(site, command("luajit", *flags, "world.lua"),
                             env={"LUA_INIT": "mine = 42"}).stdout
    assert re.findall(r"^(?:start|stop)\t\d", output, re.MULTILINE) == ["start\t1", "stop\t1"]
    assert matching("TRACE", names_of(site, "luajit")) == \
        ["TRACE_1::attached:1", "TRACE_2::detached:1"]


@luajit
def test_traces_lie_where_jit_dump_says(site, daemon):
    script = "local n = 0 for i = 1, 9999 do if i % 3 == 0 then n = n + 1 end end"
    output = site.ctl("run", "--", *command("luajit", "-jdump=tm", "-e", script)).stdout
    (capture,) = site.json("list")
    dumped = re.findall(r"---- TRACE (\d+) mcode (\d+)\n([0-9a-f]+) ", output)
    # The disassembler cuts addresses, in some releases to 32 bits.
    reported = [(it.name, len(it.code), it.address & 0xffffffff)
                for it in site.dump(capture["pid"]).reported if it.name.startswith("TRACE")]
    assert len(dumped) > 1 and reported == [
        (f"TRACE_{number}::(command line):1", int(size), int(address, 16) & 0xffffffff)
        for number, size, address in dumped]

    if platform.machine() == "x86_64":
        (stubs,) = (it.code for it in site.dump(capture["pid"]).reported if it.name == "exit stubs")
        # Each pushes its number and jumps on.
        assert stubs[:128:4] == b"\x6a" * 32 and stubs[1:128:4] == bytes(range(32))


PYPY_WORLD = """
import __pypy__, os, pypyjit, sys
print(sorted(sys.modules), sys.flags, sys.argv, sys.path, os.environ.get("PYPYLOG"), flush=True)
__pypy__.debug_print("in no section")
seen = []
pypyjit.set_compile_hook(lambda trace: seen.append(trace.type))
def mine():
    for i in range(9999):
        if i % 3: pass
mine()
print(sorted(set(seen)))
"""


@pypy
@pytest.mark.parametrize("flags", [[], ["-S", "-I"]], ids=["sitecustomize", "-S-I"])
def test_python_sees_nothing_and_keeps_its_hook(site, daemon, flags):
    (site.root / "sitecustomize.py").write_text("print('customized')")
    result = check_unchanged(site, command("pypy3", *flags, "-c", PYPY_WORLD),
                             env={"PYTHONPATH": site.root})
    assert "'bridge', 'loop'" in result.stdout and "in no section" in result.stderr
    assert ("customized" in result.stdout) == (not flags)

    names = names_of(site, "pypy")
    assert matching(r"^mine <string>:8 \[loop \d+\]$", names)
    assert matching(r"^mine <string>:8 \[loop \d+, bridge 1\]$", names)


@pypy
def test_code_that_is_no_trace_has_a_name_too(site, daemon):
    script = "def down(n): return n and down(n - 1)\nfor i in range(3000): down(20)"
    check_unchanged(site, command("pypy3", "-S", "-c", script))
    (capture,) = site.json("list")
    loads = {it.name: it for it in site.dump(capture["pid"]).reported}
    assert "[call to the interpreter]" in loads and matching("^down <string>:1 ", loads)

    helpers = loads.pop("[helpers]")
    assert helpers.address % mmap.PAGESIZE == 0 and len(helpers.code) > 4096
    assert helpers.address + len(helpers.code) <= min(it.address for it in loads.values())


@pypy
@pytest.mark.matrix
def test_a_virtual_environment_is_captured(site, daemon):
    site.run(*command("pypy3", "-m", "venv", "--without-pip", "env"))
    check_unchanged(site, [site.root / "env/bin/python", "-c", PYPY_WORLD])
    assert matching("^mine ", names_of(site, "pypy"))


@pypy
@pytest.mark.matrix
def test_the_users_pypylog_wins(site, daemon):
    site.ctl("run", "--", *command("pypy3", "-S", "-c", "for i in range(9999): pass"),
             env={"PYPYLOG": "jit-summary:log"})
    log = (site.root / "log").read_text()
    assert "{jit-summary" in log and "jit-backend-addr" not in log


@pypy
@pytest.mark.matrix
def test_a_long_or_odd_file_name_does_not_move_a_trace(site, daemon):
    script = r"""
for name in "a\n has address 0x1 to 0x2\n end: 0x3", "b" * 20_000:
    exec(compile("for i in range(9999): pass", name, "exec"))"""
    check_unchanged(site, command("pypy3", "-S", "-c", script))
    names = names_of(site, "pypy")
    assert matching(r"^<module> a.* end: 0x3:1 \[loop", [name.replace("\n", "") for name in names])
    assert matching(r"^<module> b+:1 \[loop", names)


@on_mono
def test_an_unloaded_domains_code_is_unloaded(site):
    site.start_daemon("--track", "off")
    program = Echo(site, ECHOES["mono"]())
    program.tell("domain")
    live = program.live_names()
    assert "OnMono:Echo ()" in live and "OnMono:InOtherDomain ()" not in live
    assert "OnMono:InOtherDomain ()" in site.dump(program.pid).names


@on_mono
@pytest.mark.matrix
def test_the_users_own_map_is_kept_and_has_no_code_that_we_lack(site, daemon):
    process = site.spawn(*mono("idle"),
                         env={"LD_PRELOAD": ADAPTER, "MONO_ENV_OPTIONS": "--jitmap -O=-aot"})
    assert process.communicate("\n")[0] == "\n"
    perf_map = pathlib.Path(f"/tmp/perf-{process.pid}.map")
    theirs = [line.split(" ", 2) for line in perf_map.read_text().splitlines()]
    perf_map.unlink()

    dump = site.dump(process.pid)
    assert matching("^OnMono:Main", (name for _, _, name in theirs))
    for start, size, name in theirs:
        first, last = (dump.name_at(int(start, 16) + at) for at in (0, int(size, 16) - 1))
        assert first == last and re.match(rf"{re.escape(name)}$|\(trampoline\)", first or ""), name


@on_mono
@pytest.mark.matrix
def test_the_users_profiler_runs_beside_ours(site, daemon):
    (site.root / "mine.c").write_text("""
        int puts(const char *);
        void *mono_profiler_create(void *), mono_profiler_set_jit_code_buffer_callback();
        static void on_code(void) { static int n; if (!n++) puts("mine"); }
        void mono_profiler_init_mine(const char *options) {
            mono_profiler_set_jit_code_buffer_callback(mono_profiler_create(0), on_code);
        }""")
    site.run("cc", "-shared", "-fPIC", "-o", "libmono-profiler-mine.so", "mine.c")
    result = check_unchanged(site, mono("idle"), input="\n", env={
        "MONO_ENV_OPTIONS": "--profile=mine", "LD_LIBRARY_PATH": site.root})
    assert "mine" in result.stdout and matching("^OnMono:Main", names_of(site, "mono"))


def test_only_the_latest_loops_places_are_kept(site, daemon):
    """PyPy would need minutes for so many loops, so a stand-in prints its log."""
    site.run("cc", "-rdynamic", "-xc", "-o", site.root / "program", "-", input=r"""
        #include <stdio.h>
        #include <stdlib.h>
        FILE *pypy_debug_file;
        void pypy_setup_home(void) {}
        #define SECTION(name, ...) (fputs("[0] {jit-" name "\n", pypy_debug_file), \
            fprintf(pypy_debug_file, __VA_ARGS__), fputs("[0] jit-" name "}\n", pypy_debug_file))
        int main(void) {
            static char code[2];
            if (!getenv("PYPYLOG"))
                return 1;
            for (int i = 0; i <= 32768; i++)
                SECTION("backend-addr", "Loop %d (place %d) has address 0\n", i, i);
            for (int i = 0; i < 2; i++) {
                SECTION("mem-looptoken-alloc", "allocating Bridge # 1 of Loop # %d\n", i);
                SECTION("backend-addr", "bridge has address gc table: %p jump target: %p end: %p\n",
                        code, code + i, code + i + 1);
            }
        }""")
    site.ctl("run", "--", site.root / "program")
    assert names_of(site, "pypy") == ["[bridge]", "place 1 [loop 1, bridge 1]"]


@luajit
@needs_unwinder
def test_a_traces_stacks_are_marked_as_truncated(site):
    assert_truncated_in(site, command("luajit", STOCK / "hot.lua"), "TRACE_")
