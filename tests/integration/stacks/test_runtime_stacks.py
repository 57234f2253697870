# SPDX-License-Identifier: MIT
"""`record -g` on stock runtimes other than the JVM, against chains known by construction."""
import functools
import os
import pathlib
import re
import shlex
import signal
import struct

import pytest

from harness.puppet import PAGE
from harness.runtimes import PROGRAMS, assemblies, csharp, new_python
from harness.sampling import record_running
from harness.site import TIMEOUT, PreloadSite, temporary_site
from harness.stacks import judge, needs_unwinder, read_stacks, record
from harness.stock import ROOM_FOR_STACKS, output_of, require, require_perf
from harness.stock_runtimes import RUNTIMES
from harness.stock_runtimes.row import command
from harness.unchanged import check_unchanged

pytestmark = needs_unwinder

STACKS = PROGRAMS / "stacks"
CHAIN = ["outer", "middle", "inner", "leaf"]
MILLISECONDS = 400
PHP_CODE = re.compile(r"JIT\$|TRACE-")


@pytest.fixture
def site():
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        yield site


def stacks_of(site, *words, **options):
    record(site, "--", *words, frequency=999, **options)
    return read_stacks(site)


def node(*flags, mode="plain", time=MILLISECONDS):
    """V8 does not tell what it has inlined."""
    return command("node", "--no-turbo-inlining", *flags, STACKS / "chain.js", time, mode)


def js(*names):
    return [rf"JS:.{name} .*chain\.js.*" for name in names]


JS_CHAIN = [*js("cold", "drive", *CHAIN), "Builtin(:|s_)JsonStringify"]


@pytest.mark.parametrize("flags, mode", [
    (["--max-lazy", "--no-opt", "--no-sparkplug"], "plain"),
    (["--no-opt", "--always-sparkplug"], "plain"),
    ([], "plain"),
    ([], "worker"),
], ids=["Ignition", "Sparkplug", "TurboFan", "worker"])
def test_node(site, flags, mode):
    judge(stacks_of(site, *node(*flags, mode=mode)), JS_CHAIN).assert_right(0.95)


def test_node_through_webassembly(site):
    chain = [*JS_CHAIN[:4], "JS:upper-.*", "JS:lower-.*", *JS_CHAIN[4:]]
    judge(stacks_of(site, *node(mode="wasm")), chain).assert_right(0.95)


@pytest.mark.parametrize("flags", [[], ["--call-stacks"]], ids=["plain", "call stacks"])
def test_a_node_that_runs_already(site, flags):
    """Its interpreted callers have names only if that was asked for, and the summary says so."""
    script = "echo $$; exec " + shlex.join(node("--max-lazy", time=60_000, mode="announce"))
    launcher = site.start_ctl("run", *flags, "--", "sh", "-c", script)
    pid = int(launcher.stdout.readline())
    try:
        launcher.stdout.readline()
        summary = record_running(site, pid, 0.4, "-g", "-F", 999, *ROOM_FOR_STACKS.split())
    finally:
        os.kill(pid, signal.SIGKILL)
        launcher.wait(TIMEOUT)

    nameless = re.search(r"(\d+) of the whole stacks ha\w+ a frame .* no function's name", summary)
    verdict = judge(read_stacks(site), JS_CHAIN if flags else js(*CHAIN))
    if flags:
        verdict.assert_right(0.95)
        assert not nameless or int(nameless[1]) < verdict.total / 10
    else:
        assert int(nameless[1]) >= len(verdict.right) > 20


def test_call_stacks_do_node_no_harm(site):
    require("node")
    (site.work / "entry.js").write_text("globalThis.kept = () => 42; kept();")
    (site.work / "cache.js").write_text("""
const fs = require('fs');
const cachedData = fs.existsSync('cache') ? fs.readFileSync('cache') : undefined;
const script = new (require('vm').Script)('(function (x) { return x * 7 })(6)', {cachedData});
console.log(script.runInThisContext(), script.cachedDataRejected);
fs.writeFileSync('cache', script.createCachedData());
""")
    snapshot = ["node", "--snapshot-blob", "blob"]

    site.ctl("run", "--call-stacks", "--", *snapshot, "--build-snapshot", "entry.js")
    assert check_unchanged(site, [*snapshot, "-p", "kept()"], "--call-stacks").stdout == "42\n"
    site.ctl("run", "--call-stacks", "--", "node", "cache.js")
    assert check_unchanged(site, ["node", "cache.js"], "--call-stacks").stdout == "42 false\n"
    check_unchanged(site, ["node", "--jitless", "-p", "6 * 7"], "--call-stacks")


@functools.cache
def erlang(mode):
    require("erl", "erlc")
    output_of("erlc", "-o", assemblies().name, STACKS / "chain.erl")
    return ["erl", "-noshell", "+sbwt", "none", "+sbwtdio", "none", "+S", "1",
            "-pa", assemblies().name, "-s", "chain", "main", mode, str(MILLISECONDS)]


ERLANG_CHAIN = [rf"\$?chain:{name}/\d(-CodeInfoPrologue)?" for name in ["main", *CHAIN]]
# Between two turns of the process.
SCHEDULER = [r"\$?global::process_main"]


@pytest.mark.parametrize("call_stacks", ["1", "0"], ids=["frame pointers", "none"])
def test_erlang(site, call_stacks):
    stacks = stacks_of(site, "env", f"JITDUMP_CALL_STACKS={call_stacks}", *erlang("calls"))
    judge(stacks, ERLANG_CHAIN, between=[SCHEDULER]).assert_right(0.95)


@pytest.mark.parametrize("flags", [[], ["+JPperf", "map"]], ids=["unasked", "asked for"])
def test_frame_pointers_leave_a_map_of_erlang_only_if_it_is_wanted(site, flags):
    pid = site.ctl("run", "--call-stacks", "--", *command(
        "erl", "-noshell", *flags, "-eval", "io:put_chars(os:getpid()), halt().")).stdout
    path = pathlib.Path(f"/tmp/perf-{pid}.map")
    exists = path.exists()
    path.unlink(missing_ok=True)
    assert exists == bool(flags)


def test_a_bif_of_erlang_is_marked_as_truncated(site):
    """It runs on another stack than its callers."""
    verdict = judge(stacks_of(site, *erlang("bifs")), ERLANG_CHAIN, between=[SCHEDULER])
    verdict.assert_right(0)
    assert any("phash2_1" in stack.names for stack in verdict.truncated)


def python(*words):
    return [str(new_python()), str(STACKS / "chain.py"), str(MILLISECONDS), *words]


PYTHON_CHAIN = [f"py::{name}:.*" for name in CHAIN]


@pytest.mark.parametrize("where", ["main", "thread"])
def test_cpython(site, where):
    judge(stacks_of(site, *python(where)), PYTHON_CHAIN).assert_right(0.95)


def test_cpython_without_trampolines_is_said_to_lack_names(site):
    summary = record(site, "--", "env", "JITDUMP_CALL_STACKS=0", *python()).stderr
    assert int(re.search(r"(\d+) of the whole stacks have a frame", summary)[1]) > 100
    assert "run --call-stacks" in summary


def test_no_switch_is_advised_that_would_not_help(site):
    """PHP's interpreter has no names to give."""
    summary = record(site, "--", *command("php", STACKS / "chain.php", MILLISECONDS)).stderr
    assert int(re.search(r"(\d+) of the whole stacks have a frame", summary)[1]) > 20
    assert "--call-stacks" not in summary


@pytest.mark.parametrize("name, remedy", [("php", "run -- "), ("node", "run --call-stacks -- ")])
def test_the_remedy_for_a_running_process_has_the_switch_only_if_it_helps(site, name, remedy):
    process = site.spawn(*RUNTIMES[name].idle())
    process.stdout.readline()
    summary = record(site, "-p", process.pid, "--duration", "0.01").stderr
    assert f"start it again with: jitdumpctl {remedy}" in summary


def test_several_runtimes_behind_one_script(site):
    commands = [node(), python(), erlang("calls")]
    stacks = stacks_of(site, "sh", "-c", " & ".join(map(shlex.join, commands)) + "; wait")
    judge(stacks, JS_CHAIN).assert_right(0.95)
    judge(stacks, PYTHON_CHAIN).assert_right(0.95)
    judge(stacks, ERLANG_CHAIN, between=[SCHEDULER]).assert_right(0.95)


def cs(*names):
    return [rf".* \[Chain\] [\w+<>]+::{name}\(.*" for name in names]


DOTNET_CHAINS = {
    "calls": [cs("Calls", "Inner", "Leaf")],
    "native": [[*cs("Native"), "(__GI_)?_*qsort_r", *cs("Compare", "Leaf")]],
    "library": [cs("Library", "<Library>b__0", "Leaf")],
    # A handler is a function within its method's code, which that or the runtime calls.
    "funclet": [cs("Funclet", "Leaf"), cs("Funclet", "Funclet", "Leaf")],
}


@pytest.mark.parametrize("mode, env, tiers", [
    ("calls", {}, ["QuickJitted", "OptimizedTier1", "OptimizedTier1OSR"]),
    ("native", {}, []),
    ("library", {"DOTNET_TieredCompilation": "0"}, ["PreJIT", "Optimized"]),
    ("funclet", {}, []),
], ids=["tiers", "P/Invoke", "ReadyToRun", "funclets"])
def test_dotnet(site, mode, env, tiers):
    stacks = stacks_of(site, *csharp("Chain", STACKS), 600, mode, env=env)
    verdict = judge(stacks, *(cs("Main", "Outer") + chain for chain in DOTNET_CHAINS[mode]))
    verdict.assert_right(0.98)
    names = {name for stack in verdict.right for name in stack.names}
    assert all(any(name.endswith(f"[{tier}]") for name in names) for tier in tiers), names


@functools.cache
def bitcode(*flags):
    require("clang", "lli")
    path = pathlib.Path(assemblies().name, f"chain{''.join(flags)}.bc")
    output_of("clang", "-O2", *flags, "-emit-llvm", "-c", "-o", path, STACKS / "chain.c")
    return path


@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_lli_with_signal_handlers_and_the_vdso(site, flag):
    stacks = stacks_of(site, "lli", bitcode(flag), MILLISECONDS, "signals")
    chains = ([*CHAIN[:depth], "handler"] for depth in range(1, 5))
    verdict = judge(stacks, *chains)
    verdict.assert_right(0.95)
    assert any(stack.names[-1] == "handler" for stack in verdict.right)
    in_vdso = [stack.names for stack in verdict.right if stack.frames[-1].object == "[vdso]"]
    assert in_vdso and all("leaf" in names or "middle" not in names for names in in_vdso)


@pytest.mark.parametrize("jit", ["function", "tracing"])
def test_php_is_marked_as_truncated(site, jit):
    """Its callers are on the heap, and a stack without them must not look whole."""
    stacks = stacks_of(site, *command("php", "-dopcache.enable_cli=1", f"-dopcache.jit={jit}",
                                      "-dopcache.jit_buffer_size=16M", STACKS / "chain.php",
                                      MILLISECONDS))
    compiled = [stack for stack in stacks if any(map(PHP_CODE.match, stack.names))]
    assert len(compiled) > 20
    assert all(stack.marker and PHP_CODE.match(stack.names[0]) for stack in compiled)
    assert any(len(stack.names) > 1 for stack in compiled)


# Parts of a library client's functions: what comes before the body, and what after.
FRAMES = {
    "frame pointer": ("55 4889e5 4883ec20", "c9 c3"),
    "none": ("4883ec28", "4883c428 c3"),
    # rbp points to a copy of its return address, with a word below that: it looks like a frame.
    "decoy": ("55 4883ec20 488b442428 4889442408 4889e5", "4883c420 5d c3"),
    # Its return lies behind a jump through a register, so only its entry tells of its frame.
    "tail call": ("4883ec28", "4883c428 488d0502000000 ffe0 c3"),
    # The same, with a prologue that calls a stack probe through rsi, as .NET's of large frames.
    "probe": ("55 4c8d5c24e0 ffd6 4c89dc 488d6c2420", "c9 488d0502000000 ffe0 c3"),
    # A helper, which it calls through rdx, builds its frame, as for V8's Sparkplug.
    "helper": ("6690 6690 6690 6690 ffd2", "c9 c3"),
}
SLOT = 64


def client_function(frame, address, callee):
    """Its code up to the end of its call, and its epilogue."""
    prologue, epilogue = map(bytes.fromhex, FRAMES[frame])
    call = b"\xe8" + struct.pack("<i", callee - address - len(prologue) - 5) if callee else b""
    return prologue + call, epilogue


def client_table(address, size):
    """For the frame "none"."""
    def entry(content):
        return struct.pack("<I", len(content)) + content

    cie = entry(bytes.fromhex("00000000 01 00 01 78 10 0c0708 9001"))
    program = bytes([0x44, 0x0E, 48, 0x40 + size - 5, 0x0E, 8])
    return cie + entry(struct.pack("<I2Q", len(cie) + 4, address, size) + program)


def test_a_function_with_an_entry_before_its_frame(site):
    """As JavaScriptCore's, which may take the return address off the stack to call a helper."""
    require_perf()
    puppet = site.client(wrapper=[site.program("jitdumpctl"), "record", "-g", "-e", "cpu-clock",
                                  "-F", "1999", *ROOM_FOR_STACKS.split(), "--"])
    base = puppet("map", PAGE)
    functions = {
        # push rbp; mov rbp, rsp; 1: call leaf's second entry; dec rdi; jnz 1b; pop rbp; ret
        "outer": "55 4889e5 e83d000000 48ffcf 75f6 5d c3",
        # push rbp; mov rbp, rsp; pop rbp; ret
        # pause; test rdi, rdi; jnz leaf; pop rsi; call helper; push rsi; jmp leaf
        "leaf": "55 4889e5 5d c3  f390 4885ff 75f3 5e e82d000000 56 ebea",
        "helper": "c3",
    }
    for index, (name, code) in enumerate(functions.items()):
        code = bytes.fromhex(code)
        puppet("write", base + index * SLOT, code.hex())
        assert puppet("load", name, base + index * SLOT, len(code)) == 0
    puppet("call", base, 10_000_000)
    puppet.exit()

    in_leaf = [stack.names for stack in read_stacks(site) if stack.names[-1:] == ["leaf"]]
    assert len(in_leaf) > 10 and all(names[-2] == "outer" for names in in_leaf)


@pytest.mark.parametrize("frames, tables", [
    *(([frame] * 4, False) for frame in FRAMES),
    (["frame pointer", "none", "frame pointer", "none"], False),
    (["none"] * 4, True),
], ids=[*FRAMES, "mixed", "tables"])
def test_a_client_of_the_library(site, frames, tables):
    require_perf()
    puppet = site.client(wrapper=[site.program("jitdumpctl"), "record", "-g", "-e", "cpu-clock",
                                  "-F", "1999", *ROOM_FOR_STACKS.split(), "--"])
    base = puppet("map", 2 * PAGE)
    for index, (name, frame) in enumerate(zip(CHAIN, frames)):
        address = base + index * SLOT
        start, end = client_function(frame, address, name != "leaf" and address + SLOT)
        # dec rdi; jnz to the call
        code = start + bytes.fromhex("48ffcf 75f6" * (name == "outer")) + end
        puppet("write", address, code.hex())
        if tables:
            table = client_table(address, len(code))
            puppet("write", base + PAGE, table.hex())
            puppet("eh_frame", base + PAGE, len(table))
        assert puppet("load_code", name, address, len(code), 0, 0, 0, 0) == 0
    # lea rsi, [1f]; lea rdx, [2f]; jmp outer; 1: ret; 2: pop rax; push rbp; mov rbp, rsp;
    # push rax; ret
    launch = (bytes.fromhex("488d350c000000 488d1506000000 e9") + struct.pack("<i", -4 * SLOT - 19)
              + bytes.fromhex("c3 58 55 4889e5 50 c3"))
    puppet("write", base + 4 * SLOT, launch.hex())
    assert puppet("load", "probe", base + 4 * SLOT, len(launch)) == 0
    puppet("call", base + 4 * SLOT, 20_000_000)
    puppet.exit()

    verdict = judge(read_stacks(site), CHAIN)
    verdict.assert_right(0.99, at_least=30)
    assert all("main" in stack.names for stack in verdict.right)
