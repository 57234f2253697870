# SPDX-License-Identifier: MIT
"""Prints how much of each stock runtime's trace perf decodes rightly, as a Markdown table."""
import argparse
import contextlib
import itertools
import math
import pathlib
import sys

from harness.decoding import POLLER_STOPPED, SteppedRun
from harness.site import Site, temporary_site
from harness.traced import PHASES, RUNTIMES, WORKLOADS, by_phase, workload_command

TITLES = {"dotnet": ".NET", "jvm": "JVM", "javascript": "JavaScript", "wasm": "WebAssembly"}
# A title, and the flags of `jitdumpctl run` and of the stepper.
COLUMNS = {
    "without": ("Without `--exact-code`", [], []),
    "with": ("With it", ["--exact-code"], []),
    "slowed": ("With polling slowed as much as the program", ["--exact-code"], POLLER_STOPPED),
}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in ("runtime", RUNTIMES), ("workload", WORKLOADS), ("column", COLUMNS):
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--steps", type=int, default=40_000, help="at most, in each stretch")
    parser.add_argument("--time-period", type=int, default=1, metavar="BRANCHES",
                        help="from one time packet to the next")
    parser.add_argument("--keep", type=pathlib.Path, metavar="DIRECTORY",
                        help="for the steps, recordings and captures; it must be new")
    parser.add_argument("--verbose", action="store_true",
                        help="tell of each stretch, and where perf reads other bytes than ran")
    return parser.parse_args()


def new_site(keep, name):
    if not keep:
        return temporary_site()
    root = keep.resolve() / name
    root.mkdir(parents=True)
    return contextlib.closing(Site(root))


def measure(options, runtime, workload, column):
    name = f"{runtime}-{workload}-{column}"
    _, run_flags, stepper_flags = COLUMNS[column]
    with new_site(options.keep, name) as site:
        run = SteppedRun(site, workload_command(runtime, workload), run_flags,
                         ["-n", options.steps, *stepper_flags], timeout=3600)
        control = run.decode_ideal(run.trace())
        if not control.total.is_exact:
            sys.exit(f"{name}: the very bytes that ran do not decode\n{control.report()}")
        decoding = run.decode_injected(run.trace(time_period=options.time_period))
        print(f"{name}:", decoding.report() if options.verbose else decoding.total, file=sys.stderr)
        return by_phase(decoding)


def cell(score):
    """Rounded against the product, so that 100.0 and 0.0 are exact."""
    right = math.floor(1000 * score.right / score.executed)
    invented = math.ceil(1000 * score.invented / score.executed)
    return f"{right / 10:.1f} ({invented / 10:.1f})"


def main():
    options = parse_options()
    rows = [["Runtime", "Workload", *(COLUMNS[column][0] for column in options.column)]]
    rows.append(["---"] * len(rows[0]))
    missed = []

    for runtime, workload in itertools.product(options.runtime, options.workload):
        scores = {column: measure(options, runtime, workload, column) for column in options.column}
        rows.append([TITLES[runtime], workload,
                     *(" / ".join(map(cell, phases.values())) for phases in scores.values())])
        missed += [f"{runtime} {workload} {phase}"
                   for phase, score in scores.get("with", {}).items() if not score.meets_target]

    print(f"Percent of instructions decoded rightly (and invented): {' / '.join(PHASES)}\n")
    for row in rows:
        print("|", " | ".join(row), "|")
    if missed:
        sys.exit(f"Short of the target with --exact-code: {', '.join(missed)}")


if __name__ == "__main__":
    main()
