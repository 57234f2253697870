# SPDX-License-Identifier: MIT
"""The workloads of tests/programs/traced, and the stretches of them that are stepped."""
import collections
import pathlib

from .decoding import Score
from .runtimes import PROGRAMS, assemblies, csharp, java
from .stock import output_of, require
from .stock_runtimes.row import command

TRACED = PROGRAMS / "traced"
WORKLOADS = ["shop", "calculator"]

# A phase, its first request, and the one after its last; the stepper may let go sooner. The very
# first requests are left out, as they run little but compilers and loaders. Request 42 of each 256
# throws, and 300 and 2000 bring new types to old call sites.
STRETCHES = [
    ("cold", 3, 20),
    ("warming", 40, 60),
    ("warming", 299, 400),
    ("warming", 1999, 2100),
    ("warming", 2400, 2600),
    *(("hot", 256 * n + 43, 256 * (n + 1) + 43) for n in (500, 2000, 2001)),
]
PHASES = list(dict.fromkeys(phase for phase, _, _ in STRETCHES))


def wasm_module(workload):
    require("clang", "wasm-ld")
    module = pathlib.Path(assemblies().name, f"{workload}.wasm")
    output_of("clang", "--target=wasm32", "-O1", "-fno-inline", "-nostdlib", "-o", module,
              "-Wl,--no-entry,--export=serve,--allow-undefined", TRACED / f"{workload}.c")
    return module


RUNTIMES = {
    "dotnet": lambda workload: [*csharp("Traced", TRACED), workload],
    "jvm": lambda workload: [*java("Traced", TRACED), workload],
    "javascript": lambda workload: command("node", TRACED / "traced.js", workload),
    "wasm": lambda workload: command("node", TRACED / "traced.js", wasm_module(workload)),
}


def workload_command(runtime, workload):
    return [*RUNTIMES[runtime](workload), *(mark for _, *marks in STRETCHES for mark in marks)]


def by_phase(decoding):
    assert list(decoding.stretches) == list(range(len(STRETCHES)))
    scores = collections.defaultdict(Score)
    for (phase, _, _), score in zip(STRETCHES, decoding.stretches.values()):
        scores[phase] += score
    return scores
