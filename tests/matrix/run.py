# SPDX-License-Identifier: MIT
"""Runs each stock runtime's tests on each of its builds, and prints the manual's table."""
import argparse
import concurrent.futures
import os
import pathlib
import re
import shlex
import subprocess
import sys
import tempfile
from xml.etree import ElementTree

from builds import command_with, install
from harness.stock import SOURCE
from harness.stock_runtimes import RUNTIMES

COLUMNS = "Runtime", "Version", "From", "JIT samples", "Named", "Tests passed"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RUNTIME", help=", ".join(RUNTIMES))
    parser.add_argument("--build", default="", help="only builds whose entry has this text")
    parser.add_argument("--pytest", default="", help="more arguments for pytest")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RUNTIMES):
        parser.error(f"no such runtime: {', '.join(unknown)}")
    return arguments


def run_tests(runtime, installed, flags):
    """Returns whether all passed, pytest's output and its report."""
    with tempfile.TemporaryDirectory(prefix="jitdump-matrix-", dir="/tmp") as name:
        directory = pathlib.Path(name)
        directory.chmod(0o755)
        report = directory / "report.xml"
        result = subprocess.run(
            command_with(installed, directory, "/usr/bin/python3", "-B", "-m", "pytest", "-q",
                         "tests/integration/runtimes", "--runtime", runtime.name,
                         "--junit-xml", report, "-o", "junit_family=xunit1", *flags),
            cwd=SOURCE, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        cases = ElementTree.parse(report).findall(".//testcase") if report.exists() else []
        return result.returncode == 0, result.stdout, cases


def test_build(runtime, installed, flags):
    """Returns whether it is supported, and its row."""
    passed, output, cases = run_tests(runtime, installed, flags)
    facts = {it.get("name"): it.get("value") for case in cases for it in case.iter("property")}
    outcomes = [{child.tag for child in case} for case in cases]
    good = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    ran = sum("skipped" not in tags for tags in outcomes)

    # A build that could not be run skips its tests, and so tells no version.
    supported = passed and "version" in facts and ("named" in facts or not runtime.compiles)
    if not supported or flags:
        print(f"{runtime.title} from {installed.source}:\n{output}", file=sys.stderr)
    version = re.search(r"\d+(\.\d+)*", facts.get("version", ""))
    samples, named = int(facts.get("samples", 0)), int(facts.get("named", 0))
    return supported, (runtime.title, version[0] if version else "?", installed.source,
                       f"{samples:,}" if samples else "",
                       f"{named * 1000 // samples / 10}%" if samples else "", f"{good} of {ran}")


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    arguments = parse_arguments()
    jobs = [(runtime, install(build), shlex.split(arguments.pytest))
            for runtime in map(RUNTIMES.get, arguments.names or RUNTIMES)
            for build in runtime.builds if arguments.build in repr(build)]
    if not jobs:
        sys.exit(f"no build has {arguments.build!r} in its entry")

    print_row(COLUMNS)
    print("|---" * len(COLUMNS) + "|")
    failures = 0
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        for supported, row in pool.map(lambda job: test_build(*job), jobs):
            print_row(row)
            failures += not supported
    if failures:
        sys.exit(f"{failures} of {len(jobs)} builds are not supported")


if __name__ == "__main__":
    main()
