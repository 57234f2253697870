# SPDX-License-Identifier: MIT
from .row import Debian, Runtime, command

RUNTIME = Runtime(
    "luajit", "LuaJIT",
    builds=[Debian(12, "luajit")],
    version=lambda: command("luajit", "-v"),
    remedy=None, listed=False, advice="LuaJIT, which cannot be captured",
    idle=lambda: command("luajit", "-e", "print() io.flush() io.read()"),
    compiles=False, hot=None, hot_name=None)
