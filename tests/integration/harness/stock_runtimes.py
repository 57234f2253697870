# SPDX-License-Identifier: MIT
"""A row for each stock runtime, from which the tests that hold for all of them are made."""
import dataclasses
import functools
import pathlib
from typing import Callable, Optional

import pytest

from .runtimes import PROGRAMS, assemblies, csharp, new_python
from .stock import output_of, require

STOCK = PROGRAMS / "stock"
RESTART = "jitdumpctl run -- "


@dataclasses.dataclass
class Runtime:
    """A command is a function, as it may have to be built first, or may skip the test."""
    name: str
    # It prints an empty line, and waits for input.
    idle: Callable
    # What captures that process; {command} stands for its own. None if nothing does.
    remedy: Optional[str] = RESTART + "{command}"
    # Whether it has JIT memory when left alone, and so a capture to list.
    listed: bool = True
    # What doctor must say of this runtime, and of no other.
    advice: Optional[str] = None
    # What `run` needs to capture it.
    flags: tuple = ()

    # It spends its time in a function whose name matches, and on these lines.
    hot: Optional[Callable] = None
    hot_name: Optional[str] = None
    hot_lines: Optional[set] = None

    # It gets a function of a matching name compiled, and then kills itself.
    killed: Optional[Callable] = None
    last_name: Optional[str] = None


def command(program, *arguments):
    require(program)
    return [program, *map(str, arguments)]


@functools.cache
def erl(*arguments):
    require("erl", "erlc")
    output_of("erlc", "-o", assemblies().name, STOCK / "hot.erl")
    return ["erl", "-noshell", "-pa", assemblies().name, *arguments]


@functools.cache
def hot_bitcode():
    require("clang")
    bitcode = pathlib.Path(assemblies().name, "hot.bc")
    output_of("clang", "-O1", "-g", "-emit-llvm", "-c", "-o", bitcode, STOCK / "hot.c")
    return bitcode


IDLE_JS = "console.log(); process.stdin.resume()"
IDLE_PY = "print(flush=True); input()"

RUNTIMES = {runtime.name: runtime for runtime in [
    Runtime("jvm", remedy="jitdumpctl attach {pid}",
            idle=lambda: command("java", STOCK / "Idle.java")),
    Runtime("dotnet", remedy="jitdumpctl attach {pid}",
            idle=lambda: csharp("Idle"),
            killed=lambda: csharp("Killed"), last_name=r".* Killed::Last\("),
    Runtime("node",
            idle=lambda: command("node", "-e", IDLE_JS, "it's", "", "$HOME"),
            hot=lambda: command("node", STOCK / "hot.js"),
            hot_name=r"JS:\*hot ", hot_lines={"hot.js:4", "hot.js:5"},
            killed=lambda: command("node", "--allow-natives-syntax", "-e", """
                function last() {} %PrepareFunctionForOptimization(last); last();
                %OptimizeFunctionOnNextCall(last); last(); process.kill(process.pid, 'SIGKILL')"""),
            last_name=r"JS:\*last"),
    Runtime("erlang", remedy=RESTART + "COMMAND",
            idle=lambda: erl("-eval", 'io:nl(), io:get_line(""), halt().'),
            hot=lambda: erl("-s", "hot", "main", "-s", "erlang", "halt"),
            hot_name=r"\$?hot:hot/2", hot_lines={"hot.erl:5", "hot.erl:6"},
            # The first command loads the modules that the second needs.
            killed=lambda: erl("-eval", """
                os:cmd("true"), code:load_file(hot), os:cmd("kill -KILL " ++ os:getpid())."""),
            last_name=r"\$?hot:hot/2"),
    Runtime("php", advice="opcache.jit",
            idle=lambda: command("php", "-dopcache.enable_cli=1", "-dopcache.jit=tracing",
                                 "-dopcache.jit_buffer_size=16M",
                                 "-r", "echo PHP_EOL; fgets(STDIN);")),
    Runtime("python", listed=False, flags=("--call-stacks",), advice="--call-stacks",
            remedy="jitdumpctl run --call-stacks -- {command}",
            idle=lambda: [str(new_python()), "-c", IDLE_PY],
            hot=lambda: [new_python(), STOCK / "hot.py"], hot_name="py::hot:",
            killed=lambda: [new_python(), "-c",
                            "import os\ndef last(): os.kill(os.getpid(), 9)\nlast()"],
            last_name="py::last:"),
    Runtime("llvm",
            idle=lambda: command("lli", STOCK / "idle.ll"),
            hot=lambda: command("lli", hot_bitcode(), "argument"),
            hot_name="hot", hot_lines={"hot.c:9", "hot.c:10"},
            killed=lambda: command("lli", "--jit-kind=orc-lazy", STOCK / "killed.ll"),
            last_name="last$"),
    Runtime("luajit", remedy=None, listed=False, advice="LuaJIT, which cannot be captured",
            idle=lambda: command("luajit", "-e", "print() io.flush() io.read()")),
]}


def each_runtime_with(field):
    """Gives a test, as `runtime`, each row that has this field."""
    rows = [runtime for runtime in RUNTIMES.values() if getattr(runtime, field)]
    return pytest.mark.parametrize("runtime", rows, ids=lambda runtime: runtime.name)
