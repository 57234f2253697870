# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Runtime, command

RUNTIME = Runtime(
    "julia", "Julia",
    builds=[Conda(f"julia={version}", "julia") for version in ("1.10", "1.12")],
    version=lambda: command("julia", "--version"),
    in_make_test=False,
    idle=lambda: command("julia", "-e", "f() = println(); f(); readline()"),
    hot=lambda: command("julia", STOCK / "hot.jl"),
    hot_name=r"julia_hot_\d+",
    killed=lambda: command("julia", "-e", "last() = @ccall raise(9::Cint)::Cint; last()"),
    last_name=r"julia_last_\d+")
