# SPDX-License-Identifier: MIT
"""Runs the benchmarks. The exit status is 1 if a target was missed at full scale."""
import argparse
import importlib
import pathlib
import sys

HERE = pathlib.Path(__file__).parent
sys.path += [str(HERE.parent / name) for name in ("integration", "guest")]

from harness.site import temporary_site  # noqa: E402


def main():
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=known, help="run just this benchmark")
    parser.add_argument("--case", action="append", help="of `runtimes`, run just this program")
    parser.add_argument("--rounds", type=int, default=3,
                        help="how often to run each case; the noisier ones take a multiple")
    parser.add_argument("--quick", action="store_true",
                        help="a small scale, which checks the benchmark and not the targets")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    missed = False
    for name in options.only or known:
        print(f"{name}{' (quick: the targets are for full scale)' * options.quick}", flush=True)
        with temporary_site() as site:
            for result in importlib.import_module(f"bench_{name}").run(site, options):
                print(result, flush=True)
                missed |= result.verdict == "missed"
    return int(missed and not options.quick)


if __name__ == "__main__":
    sys.exit(main())
