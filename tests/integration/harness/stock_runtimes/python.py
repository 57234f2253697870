# SPDX-License-Identifier: MIT
from ..runtimes import new_python
from .row import STOCK, Conda, Runtime

IDLE_PY = "import sys; print(flush=True); sys.stdin.readline()"

RUNTIME = Runtime(
    "python", "CPython",
    builds=[Conda(f"python={version}", "python3") for version in ("3.13", "3.15")],
    version=lambda: [new_python(), "--version"],
    compiles=False, listed=False, flags=("--call-stacks",), advice="--call-stacks",
    remedy="jitdumpctl run --call-stacks -- {command}",
    idle=lambda: [str(new_python()), "-c", IDLE_PY],
    hot=lambda: [new_python(), STOCK / "hot.py"], hot_name="py::hot:",
    killed=lambda: [new_python(), "-c", "import os\ndef last(): os.kill(os.getpid(), 9)\nlast()"],
    last_name="py::last:")
