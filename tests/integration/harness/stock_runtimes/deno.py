# SPDX-License-Identifier: MIT
from .node import TURBOFAN
from .row import STOCK, Conda, Runtime, command


def deno(*arguments):
    return command("deno", *arguments)


RUNTIME = Runtime(
    "deno", "Deno",
    builds=[Conda(f"deno={version}", "deno") for version in ("1.46", "2.8")],
    in_make_test=False,
    version=lambda: deno("--version"),
    idle=lambda: deno("eval", "console.log(); await Deno.stdin.read(new Uint8Array(1))"),
    hot=lambda: deno("run", STOCK / "hot.js"),
    hot_name=TURBOFAN + "hot ",
    # Deno's own parser knows nothing of V8's %.
    killed=lambda: deno("eval", "--v8-flags=--allow-natives-syntax", """(0, eval)(`
        function last() {} %PrepareFunctionForOptimization(last); last();
        %OptimizeFunctionOnNextCall(last); last(); Deno.kill(Deno.pid, 'SIGKILL')`)"""),
    last_name=TURBOFAN + "last")
