# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Runtime, command

IDLE_JS = "console.log(); process.stdin.resume()"
TURBOFAN = r"(JS|LazyCompile):o?\*'?"

RUNTIME = Runtime(
    "node", "Node",
    builds=[Conda(f"nodejs={major}", "node") for major in (18, 26)],
    version=lambda: command("node", "--version"),
    idle=lambda: command("node", "-e", IDLE_JS, "it's", "", "$HOME"),
    hot=lambda: command("node", STOCK / "hot.js"),
    hot_name=TURBOFAN + "hot ", hot_lines={"hot.js:4", "hot.js:5"},
    killed=lambda: command("node", "--allow-natives-syntax", "-e", """
        function last() {} %PrepareFunctionForOptimization(last); last();
        %OptimizeFunctionOnNextCall(last); last(); process.kill(process.pid, 'SIGKILL')"""),
    last_name=TURBOFAN + "last")
