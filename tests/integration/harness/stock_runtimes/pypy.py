# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Debian, Runtime, command

WARM = "for i in range(9999): pass\n"

RUNTIME = Runtime(
    "pypy", "PyPy",
    builds=[Debian(12, "pypy3"), Conda("pypy3.9", "pypy3"), Debian(13, "pypy3")],
    version=lambda: command("pypy3", "-c",
                            "import sys; print(*sys.pypy_version_info[:3], sep='.')"),
    advice="PYPYLOG",
    idle=lambda: command("pypy3", "-c", "import os; [0 for i in range(9999)]; "
                         "print(flush=True); os.read(0, 1)"),
    hot=lambda: command("pypy3", STOCK / "hot_pypy.py"),
    hot_name=r"hot /.*/hot_pypy\.py:\d+ \[loop",
    killed=lambda: command("pypy3", "-c", f"import os\n{WARM}os.kill(os.getpid(), 9)"),
    last_name=r"<module> <string>:2 \[loop \d+\]$")
