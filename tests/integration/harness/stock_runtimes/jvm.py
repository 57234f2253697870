# SPDX-License-Identifier: MIT
from ..runtimes import java
from .row import STOCK, Conda, Debian, Runtime, command

RUNTIME = Runtime(
    "jvm", "JVM",
    builds=[Conda("openjdk=8", "java javac"), Debian(12, "openjdk-17-jdk-headless"),
            Conda("openjdk=25", "java javac")],
    version=lambda: command("java", "-version"),
    remedy="jitdumpctl attach {pid}",
    idle=lambda: java("Idle", STOCK),
    hot=lambda: java("Hot", STOCK), hot_name=r".*Hot\.hot\(")
