# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Debian, Runtime, command

RUNTIME = Runtime(
    "jvm", "JVM",
    builds=[Conda("openjdk=11", "lib/jvm/bin/java"), Debian(12, "openjdk-17-jdk-headless"),
            Conda("openjdk=25", "lib/jvm/bin/java")],
    version=lambda: command("java", "--version"),
    remedy="jitdumpctl attach {pid}",
    idle=lambda: command("java", STOCK / "Idle.java"),
    hot=lambda: command("java", STOCK / "Hot.java"), hot_name=r".*Hot\.hot\(")
