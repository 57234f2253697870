# SPDX-License-Identifier: MIT
import functools
import shutil
import subprocess

import pytest

from .row import STOCK, Conda, Debian, Runtime


@functools.cache
def python():
    """The first that has numba."""
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('numba'))"
    for path in filter(None, map(shutil.which, ["python3", "/usr/bin/python3"])):
        if subprocess.run([path, "-c", probe]).returncode == 0:
            return path
    pytest.skip("numba is not installed")


def script(text):
    return [python(), "-c", f"import numba, os\n{text}"]


RUNTIME = Runtime(
    "numba", "numba",
    builds=[Debian(12, "python3-numba", "/usr/bin/python3"), Conda("numba=0.68", "python3")],
    version=lambda: script("print(numba.__version__)"),
    in_make_test=False, advice="VS_PROFILER",
    idle=lambda: [python(), "-c",
                  "import numba, os; numba.njit(lambda: 1)(); print(flush=True); os.read(0, 1)"],
    hot=lambda: [python(), STOCK / "hot_numba.py"],
    hot_name=r"(_ZN8)?__main__(3|::)hot",
    killed=lambda: script("@numba.njit\ndef last(): pass\nlast(); os.kill(os.getpid(), 9)"),
    last_name="_ZN8__main__4last")
