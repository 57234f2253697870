# SPDX-License-Identifier: MIT
import functools

from ..runtimes import assemblies
from ..stock import output_of
from .row import STOCK, Conda, Debian, Runtime, command


@functools.cache
def assembly():
    path = f"{assemblies().name}/OnMono.exe"
    output_of(*command("mcs", "-optimize", f"-out:{path}", STOCK / "OnMono.cs"))
    return path


def mono(*arguments):
    return command("mono", assembly(), *arguments)


RUNTIME = Runtime(
    "mono", "Mono",
    builds=[Debian(12, "mono-runtime mono-mcs"), Conda("mono=6.12", "mono mcs")],
    version=lambda: command("mono", "--version"),
    idle=lambda: mono("idle"),
    hot=lambda: mono("hot"), hot_name=r"OnMono:Spin \(int\)$",
    killed=lambda: mono("die"), last_name=r"OnMono:Die \(\)$")
