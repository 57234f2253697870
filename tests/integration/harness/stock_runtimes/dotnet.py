# SPDX-License-Identifier: MIT
from ..runtimes import csharp, dotnet
from .row import STOCK, Conda, Runtime

RUNTIME = Runtime(
    "dotnet", ".NET",
    builds=[Conda(f"dotnet-sdk={major}", "lib/dotnet/dotnet") for major in (8, 10)],
    version=lambda: [dotnet(), "--list-runtimes"],
    remedy="jitdumpctl attach {pid}",
    idle=lambda: csharp("Idle"),
    hot=lambda: csharp("Hot", STOCK), hot_name=r".* Hot::Spin\(",
    killed=lambda: csharp("Killed"), last_name=r".* Killed::Last\(")
