# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Debian, Runtime, command

RUNTIME = Runtime(
    "luajit", "LuaJIT",
    builds=[Debian(12, "luajit"), Debian(13, "luajit"), Conda("luajit=2.1", "luajit")],
    version=lambda: command("luajit", "-v"),
    idle=lambda: command("luajit", "-e", "for i = 1, 999 do end print() io.flush() io.read()"),
    hot=lambda: command("luajit", STOCK / "hot.lua"), hot_name=r"TRACE_\d+::/.*/hot\.lua:[4-9]$",
    killed=lambda: command("luajit", "-e", """
        for i = 1, 999 do end os.execute("kill -KILL $PPID")"""),
    last_name=r"TRACE_1::\(command line\):2$")
