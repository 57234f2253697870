# SPDX-License-Identifier: MIT
"""A row for each stock runtime, from which the tests that hold for all of them are made.

Each is RUNTIME in the module of its name.
"""
import importlib
import re

import pytest

from ..stock import SOURCE

NAMES = re.findall(r"RUNTIME\((\w+)\)",
                   (SOURCE / "userlib/adapters/runtimes.h").read_text())
RUNTIMES = {name: importlib.import_module(f".{name}", __name__).RUNTIME for name in NAMES}


def each_runtime_with(field):
    """Gives a test, as `runtime`, each row that has this field."""
    return pytest.mark.parametrize("runtime", [
        pytest.param(runtime, id=name, marks=pytest.mark.runtime(name))
        for name, runtime in RUNTIMES.items() if getattr(runtime, field)])
