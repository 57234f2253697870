# SPDX-License-Identifier: MIT
"""Each adapter, with a daemon that starts late, dies, stalls or loses the capture."""
import mmap
import os
import pathlib
import shutil
import subprocess
import sys
import time

import pytest

from harness.echo import Echoing
from harness.runtimes import PROGRAMS, csharp, jit_samples, new_python
from harness.sampling import record_running
from harness.site import PLAIN_BUILD, UNKNOWN, wait_until
from harness.stock import require, require_perf

ADAPTER = PLAIN_BUILD / "lib/jitdump/libjitdump-preload.so"
MIB = 1 << 20

NODE = """
console.log('ready');
require('readline').createInterface({input: process.stdin}).on('line', line => {
    const name = line.split(' ')[1];
    if (name) (0, eval)(`function ${name}() {} %PrepareFunctionForOptimization(${name}); ${name}();
                         %OptimizeFunctionOnNextCall(${name}); ${name}()`);
    console.log(line);
})"""
PYTHON = """
import sys
print("ready", flush=True)
for line in sys.stdin:
    for name in line.split()[1:]:
        exec(f"def {name}(): pass\\n{name}()")
    print(line, end="", flush=True)
"""
ERLANG = """
Load = fun(Name) ->
    {ok, Module, Code} = compile:forms([{attribute, 1, module, list_to_atom(Name)}]),
    code:load_binary(Module, "", Code) end,
io:put_chars("ready\\n"),
(fun Next(eof) -> halt();
     Next(Line) -> lists:foreach(Load, tl(string:lexemes(Line, " \\n"))), io:put_chars(Line),
                   Next(io:get_line("")) end)(io:get_line("")).
"""
PHP = """<?php echo "ready\\n";
while ($line = fgets(STDIN)) {
    if ($name = explode(" ", trim($line))[1] ?? "") {
        if (!file_exists("$name.php"))
            file_put_contents("$name.php", "<?php function $name() { return 1; }");
        require "$name.php";
    }
    echo $line;
}"""


def php(site):
    (site.root / "emit.php").write_text(PHP)
    return ["php", "-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M",
            "-dopcache.file_update_protection=0", "-dopcache.jit=function", "emit.php"]


# Each compiles a function for the line "emit NAME", and echoes every line.
COMMANDS = {
    "node": lambda site: ["node", "--allow-natives-syntax", "-e", NODE],
    "python": lambda site: [new_python(), "-c", PYTHON],
    "erlang": lambda site: ["erl", "-noshell", "-eval", ERLANG],
    "dotnet": lambda site: csharp("Attached"),
    "php": php,
}


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


class Program(Echoing):
    def __init__(self, site, *command, adapted=True):
        require(str(command[0]))
        lines = site.ctl("run", "--print-env", "--call-stacks").stdout.splitlines()
        env = dict(line.split("=", 1) for line in lines if adapted and not line.startswith("#"))
        super().__init__(site, command, env)

    def has_names(self, names):
        return super().has_names(names) and self.has_marker()

    def has_marker(self):
        maps = pathlib.Path(f"/proc/{self.pid}/maps").read_text()
        return any(f"{it['dump']}\n" in maps for it in self.site.captures(self.pid)[-1:])

    def await_idle_thread(self, name):
        """HotSpot announces code from a queue, and our call may wait 100 ms for room."""
        (task,) = (it for it in pathlib.Path(f"/proc/{self.pid}/task").iterdir()
                   if (it / "comm").read_text() == name + "\n")

        def is_idle():
            before = (task / "status").read_text().partition("voluntary")[2]
            time.sleep(0.05)
            after = (task / "status").read_text()
            return after.endswith(before) and "(sleeping)" in after
        wait_until(is_idle)

    def delete_capture(self):
        shutil.rmtree(pathlib.Path(self.site.capture(self.pid)["dump"]).parent)
        wait_until(lambda: "was deleted" in self.site.daemons[-1].log)

    def finish(self):
        assert self.process.communicate()[0] == "" and self.process.returncode == 0


@pytest.mark.parametrize("runtime", COMMANDS)
def test_a_runtime_outlives_its_daemons_and_its_capture(site, runtime):
    program = Program(site, *COMMANDS[runtime](site))
    program.tell("emit", "before_any")
    daemon = site.start_daemon()
    program.await_names("before_any")

    daemon.kill()
    program.tell("emit", "after_crash")
    daemon = site.start_daemon()
    program.await_names("before_any", "after_crash")

    daemon.stop()
    program.tell("emit", "after_stop")
    site.start_daemon()
    program.await_names("before_any", "after_crash", "after_stop")
    capture = site.json("info", site.capture(program.pid)["id"])
    assert (capture["lost"], capture["lost_unknown"]) == (0, False)

    program.delete_capture()
    program.tell("emit", "after_deletion")
    program.await_names("after_deletion")
    program.finish()
    assert "damaged" not in daemon.log


def test_lli_reaches_a_late_daemon_as_it_exits(site):
    require("lli")
    process = site.spawn("lli", PROGRAMS / "stock/idle.ll", env={"LD_PRELOAD": ADAPTER},
                         stderr=subprocess.PIPE)
    process.stdout.readline()
    site.start_daemon()
    assert process.communicate("\n") == ("", "") and "main" in site.dump(process.pid).names


# A runtime that we do not know, which writes its dump in pieces. It answers by no call of ours.
WRITER = """
import ctypes, os, struct, sys, time
say = lambda line: ctypes.CDLL(None).dprintf(1, b"%s", line.encode())
dump = os.open(f"jit-{os.getpid()}.dump", os.O_CREAT | os.O_RDWR)
os.write(dump, struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, os.getpid(), 0, 0))
say("ready\\n")
for line in sys.stdin:
    name, address, size, count = line.split()
    address, size, name = int(address), int(size), name.encode() + b"\\0"
    for _ in range(int(count)):
        os.write(dump, struct.pack("<2IQ2I4Q", 0, 56 + len(name) + size, time.monotonic_ns(),
                                   1, 1, address, address, size, 0))
        os.writev(dump, [name, bytes(size)])
    say(line)
"""
# In the end it spins in code that it has reported twice.
SPINNER = """
import ctypes, mmap, os, platform, struct, sys, time
code = bytes.fromhex({"x86_64": "ebfe", "aarch64": "00000014"}[platform.machine()])
memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, 7)
memory.write(code)
address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
dump = os.open(f"jit-{os.getpid()}.dump", os.O_CREAT | os.O_RDWR)
load = lambda name: os.write(dump, struct.pack(
    "<2IQ2I4Q4s", 0, 60 + len(code), time.monotonic_ns(), 1, 1, address, address, len(code), 0,
    name) + code)
os.write(dump, struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, os.getpid(), 0, 0))
load(b"old")
print("ready", flush=True)
while (line := input()) != "replace":
    print(line, flush=True)
load(b"new")
print(line, flush=True)
ctypes.CFUNCTYPE(None)(address)()
"""
KEPT, REUSED, FLOODED = 0x100000, 0x200000, 0x300000


class Writer(Program):
    def __init__(self, site, *wrapper):
        # From 3.13 on, CPython would write a dump too.
        super().__init__(site, *wrapper, "env", "PYTHON_PERF_JIT_SUPPORT=0", sys.executable, "-c",
                         WRITER)
        self.load("kept", KEPT)
        self.load("old", REUSED)

    def load(self, name, address, size=16, count=1):
        self.tell(name, address, size, count)

    def await_load(self, name, address):
        wait_until(lambda: self.load(name, address) or name in self.live_names())

    def names(self):
        return [self.site.lookup(self.pid, address) for address in (KEPT, REUSED)]

    @property
    def memory(self):
        (dump,) = (path for path in pathlib.Path(f"/proc/{self.pid}/fd").iterdir()
                   if "jitdump-followed" in str(path.readlink()))
        return dump.stat().st_blocks * 512


@pytest.mark.parametrize("trouble", ["kill", "stop", "stall"])
def test_what_waits_is_bounded_and_the_rest_is_unknown(site, daemon, trouble):
    writer = Writer(site)

    def overflow():
        writer.load("flood", FLOODED, 64 << 10, 1200)
        writer.load("new", REUSED)
        assert 32 * MIB <= writer.memory < 33 * MIB

    if trouble == "stall":
        with daemon.paused():
            overflow()
    else:
        getattr(daemon, trouble)()
        overflow()
        site.start_daemon()

    writer.await_load("later", 0x400000)
    assert writer.names() == ["kept", UNKNOWN] and writer.memory < 32 * MIB
    assert site.dump(writer.pid).name_at(REUSED) == UNKNOWN
    writer.load("newer", REUSED)
    assert writer.names() == ["kept", "newer"]


@pytest.mark.parametrize("restarted", [False, True])
def test_a_process_that_falls_silent_meanwhile_has_no_dead_name(site, daemon, restarted):
    writer = Writer(site)
    assert writer.names() == ["kept", "old"]
    daemon.kill()
    writer.load("new", REUSED)
    if restarted:
        site.start_daemon()
    assert writer.names() == ["kept", UNKNOWN]


def test_a_recording_has_no_dead_name_of_such_a_process(site, daemon):
    require_perf()
    program = Program(site, sys.executable, "-c", SPINNER)
    program.await_names("old")
    daemon.kill()
    program.tell("replace")
    site.start_daemon()

    record_running(site, program.pid, 0.1)
    samples = jit_samples(site, site.root / "perf.data")
    assert samples.total > 0 and not samples.names


def test_a_new_capture_has_no_name_from_what_the_last_has_freed(site, daemon):
    writer = Writer(site)
    writer.load("new", REUSED, 2 * mmap.PAGESIZE)
    writer.load("flood", FLOODED, 64 << 10, 16)
    wait_until(lambda: writer.memory < MIB // 2)
    writer.delete_capture()

    writer.await_load("later", 0x400000)
    assert writer.names() == [UNKNOWN, UNKNOWN] and "damaged" not in daemon.log
    assert "old" not in site.dump(writer.pid).names


def test_a_capture_knows_that_another_daemon_had_the_dump_meanwhile(site, daemon):
    writer = Writer(site)
    daemon.stop()
    other = site.start_daemon("--state-dir", site.root / "other")
    writer.load("new", REUSED)
    writer.load("flood", FLOODED, 64 << 10, 16)
    wait_until(lambda: writer.load("probe", FLOODED) or writer.memory < MIB // 2)
    other.stop()

    site.start_daemon()
    writer.await_load("later", 0x400000)
    assert writer.names() == [UNKNOWN, UNKNOWN]


def test_a_write_that_cannot_be_made_leaves_a_gap(site, daemon):
    writer = Writer(site, "prlimit", f"--fsize={MIB}")
    writer.load("new", REUSED, MIB)
    assert writer.names() == ["kept", UNKNOWN]
    writer.finish()


def test_a_refused_runtime_is_captured_once_there_is_room(site):
    site.start_daemon("--max-user-connections", "1")
    other = site.client()
    writer = Writer(site)
    assert not any(it["dump"] for it in site.captures(writer.pid))
    os.kill(other.pid, 9)

    writer.await_load("later", 0x400000)
    assert writer.names() == ["kept", "old"]


def test_fork_does_not_wait_for_a_stalled_daemon(site):
    daemon = site.start_daemon("--track", "off")
    program = Program(site, new_python(), "-c", """
import os, sys, threading, time
def inherited(): print("ready", flush=True)
def own(): pass
inherited()
input()
waits = []
for _ in range(5):
    start = time.monotonic()
    child = os.fork()
    if child == 0:
        own()
        print(os.getpid(), time.monotonic() - start, flush=True)
        if len(waits) == 4:
            for line in sys.stdin: print(line, end="", flush=True)
        os._exit(0)
    waits.append(os.wait())
""")
    with daemon.paused():
        print(file=program.process.stdin, flush=True)
        children = [program.process.stdout.readline().split() for _ in range(5)]
    assert min(float(seconds) for _, seconds in children) < 0.09

    program.pid = int(children[-1][0])
    program.await_names("py::inherited:", "py::own:")
    program.finish()


def test_a_jvm_sends_its_code_again_after_a_loss(site):
    require("javac")
    fillers = [f"filler{number}{'x' * 30_000}" for number in range(100)]
    (site.root / "Compiling.java").write_text("""public class Compiling {
        %s static void late() {}
        public static void main(String[] arguments) {
            System.out.println("ready");
            for (var input = new java.util.Scanner(System.in); input.hasNextLine();) {
                String line = input.nextLine();
                for (int i = 0; line.equals("flood") && i < 20_000; i++) { %s }
                for (int i = 0; line.equals("late") && i < 20_000; i++) late();
                System.out.println(line);
            }
        }
    }""" % ("".join(f"static void {name}() {{}}" for name in fillers),
            "".join(f"{name}();" for name in fillers)))
    site.run("javac", "Compiling.java")
    daemon = site.start_daemon()
    program = Program(site, "java", "-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:-Inline",
                      "Compiling")
    with daemon.paused():
        program.tell("flood")
        program.tell("late")
        program.await_idle_thread("Service Thread")
    program.await_names("Compiling.late(", *fillers)
    assert site.capture(program.pid)["lost"] > 0

    daemon.kill()
    site.start_daemon()
    program.delete_capture()
    program.await_names("Compiling.late(", "Interpreter")
    program.finish()


def test_an_attached_dotnet_finds_the_next_daemon_and_sends_what_was_lost(site, daemon):
    program = Program(site, *csharp("Attached"), adapted=False)
    site.ctl("attach", program.pid)
    daemon.stop()
    for number in range(100):
        program.tell("emit", f"Filler{number}" + "x" * 30_000)
    program.tell("late")

    site.start_daemon()
    program.await_names("Attached::Early(", "Attached::Late(")
    assert site.capture(program.pid)["lost"] > 0
    program.delete_capture()
    program.await_names("Attached::Early(", "Attached::Late(")
    program.finish()


def test_php_sends_its_code_again_after_a_loss(site, daemon):
    program = Program(site, *php(site))
    (site.root / "many.php").write_text("<?php " + "".join(
        f"function filler{number}{'x' * 30_000}() {{ return 1; }}" for number in range(100)))
    program.await_names("JIT$$")
    with daemon.paused():
        program.tell("emit", "many")
        program.tell("emit", "dropped")
    program.await_names("JIT$dropped", "JIT$filler99x")
    assert site.capture(program.pid)["lost"] > 0


# Passes for .NET. For the line "INDEX COUNT" it logs that precode, after so many large stubs.
PRECODE_WRITER = r"""
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
char DotNetRuntimeInfo, large[64 << 10], page[64 << 10] __attribute__((aligned(64 << 10)));
static int dump;
static void log_stub(char *name, char *code, uint64_t size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t head[7] = { (56 + strlen(name) + 1 + size) << 32,
                         now.tv_sec * 1000000000 + now.tv_nsec, 0,
                         (uintptr_t)code, (uintptr_t)code, size };
    writev(dump, (struct iovec[]){ { head, 56 }, { name, strlen(name) + 1 }, { code, size } }, 3);
}
int main(void) {
    char path[32];
    sprintf(path, "jit-%d.dump", getpid());
    dump = open(path, O_CREAT | O_RDWR, 0600);
    write(dump, (uint32_t[10]){ 0x4A695444, 1, 40, 62, 0, getpid() }, 40);
    dprintf(1, "ready\n");
    for (int index, count; scanf("%d %d", &index, &count) == 2;) {
        for (int i = 0; i < count; i++) log_stub("stub large", large, sizeof(large));
        log_stub("stub Allocate<FixupPrecode>", page + 24 * index, 24);
        dprintf(1, "%d %d\n", index, count);
    }
}"""


def test_a_row_of_precodes_that_was_dropped_comes_with_its_next(site):
    (site.root / "precodes.c").write_text(PRECODE_WRITER)
    site.run("cc", "-rdynamic", "-o", "precodes", "precodes.c")
    program = Program(site, site.root / "precodes")
    program.tell(0, 600)
    site.start_daemon()

    wait_until(lambda: program.tell(1, 0) or "<FixupPrecode>" in program.live_names())
    program.tell(2, 0)
    rows = [load for load in site.dump(program.pid).loads if "<FixupPrecode>" in load.name]
    assert [len(row.code) for row in rows] == [32 * 24]
