# SPDX-License-Identifier: MIT
from .node import IDLE_JS
from .row import STOCK, Conda, Runtime, command


def bun(*arguments):
    return command("bun", "--no-install", *arguments)


RUNTIME = Runtime(
    "bun", "Bun",
    builds=[Conda("bun=1.3", "bun")],
    in_make_test=False,
    version=lambda: command("bun", "--version"),
    idle=lambda: bun("-e", IDLE_JS),
    hot=lambda: bun(STOCK / "hot.js"),
    hot_name="JSC-FTL: hot#")
