# SPDX-License-Identifier: MIT
from .row import RESTART, STOCK, Conda, Runtime, command

RUNTIME = Runtime(
    "dart", "Dart",
    builds=[Conda(f"dart-sdk={version}", "dart") for version in ("2.17", "3.12")],
    version=lambda: command("dart", "--version"),
    in_make_test=False, remedy=RESTART + "COMMAND",
    idle=lambda: command("dart", STOCK / "cases.dart", "idle"),
    hot=lambda: command("dart", STOCK / "hot.dart"),
    hot_name=r"\*.*hot$",
    killed=lambda: command("dart", STOCK / "cases.dart", "killed"),
    last_name=r".*last$")
