# SPDX-License-Identifier: MIT
import functools
import pathlib

from ..runtimes import assemblies
from ..stock import output_of, require
from .row import STOCK, Conda, Debian, Runtime, command


@functools.cache
def hot_bitcode():
    require("clang")
    bitcode = pathlib.Path(assemblies().name, "hot.bc")
    output_of("clang", "-O1", "-g", "-emit-llvm", "-c", "-o", bitcode, STOCK / "hot.c")
    return bitcode


RUNTIME = Runtime(
    "llvm", "lli",
    builds=[Debian(12, "llvm clang"), Debian(12, "llvm-19 clang", "/usr/lib/llvm-19/bin/lli"),
            Conda("llvm-tools=22", "lli")],
    version=lambda: command("lli", "--version"),
    idle=lambda: command("lli", STOCK / "idle.ll"),
    hot=lambda: command("lli", hot_bitcode(), "argument"),
    hot_name="hot", hot_lines={"hot.c:9", "hot.c:10"},
    killed=lambda: command("lli", "--jit-kind=orc-lazy", STOCK / "killed.ll"),
    last_name="last$")
