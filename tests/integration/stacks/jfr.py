# SPDX-License-Identifier: MIT
"""Has `record -g` and JFR record one run of javac on the JDK's own sources, and compares them."""
import argparse
import collections
import pathlib
import re
import sys
import zipfile

from harness import site as sites
from harness.runtimes import PROGRAMS
from harness.stacks import read_stacks, record

MAIN = "com.sun.tools.javac.Main.main"
HOTTEST = 20
POINTS = 3
SETTINGS = """<?xml version="1.0" encoding="UTF-8"?>
<configuration version="2.0">
  <event name="jdk.ExecutionSample">
    <setting name="enabled">true</setting>
    <setting name="period">10 ms</setting>
  </event>
</configuration>
"""
COMPILER = "com.sun.tools.javac.main.JavaCompiler."
# The methods that run between javac's events for each phase.
PHASES = {"PARSE": ["parse"], "ANALYZE": ["attribute", "flow"], "GENERATE": ["generate"]}
METHOD = re.compile(r"([\w$.]+\.[\w$<>]+)\(")


def methods(names):
    """Overloads count as one, since the two spell parameters differently."""
    return [match[1] for match in map(METHOD.match, names) if match]


def javac(site, home, modules):
    with zipfile.ZipFile(home / "lib/src.zip") as archive:
        names = [name for name in archive.namelist() if name.split("/")[0] in modules]
        archive.extractall(site.work / "src", names)
    (site.work / "samples.jfc").write_text(SETTINGS)
    site.run(home / "bin/javac", "-d", "plugin", PROGRAMS / "stacks/Phases.java")
    (site.work / "plugin/META-INF/services").mkdir(parents=True)
    (site.work / "plugin/META-INF/services/com.sun.source.util.Plugin").write_text("Phases\n")
    return [home / "bin/javac", "-processorpath", "plugin", "-Xplugin:Phases",
            "-J-XX:FlightRecorderOptions=stackdepth=2048",
            "-J-XX:StartFlightRecording=filename=run.jfr,settings=./samples.jfc", "-nowarn",
            "-proc:none", "-d", "classes", "--module-source-path", "src", "-m", ",".join(modules)]


def jfr_chains(site, home):
    """From the outermost method on."""
    text = site.run(home / "bin/jfr", "print", "--events", "jdk.ExecutionSample",
                    "--stack-depth", 2048, "run.jfr").stdout
    chains = (methods(row.strip() for row in reversed(event.splitlines()))
              for event in text.split("jdk.ExecutionSample {"))
    return [chain for chain in chains if MAIN in chain]


def main_stacks(site):
    """From the first sample in javac's main method to the last, so with the truncated ones."""
    stacks = read_stacks(site)
    inside = [index for index, stack in enumerate(stacks) if MAIN in methods(stack.names[:20])]
    return [stack for stack in stacks[inside[0]:inside[-1] + 1]
            if stack.tid == stacks[inside[0]].tid]


def shares(chains):
    counts = collections.Counter(name for chain in chains for name in set(chain))
    return collections.Counter({name: 100 * n / len(chains) for name, n in counts.items()})


def print_table(title, names, columns):
    """Returns the greatest difference between the first two columns."""
    print(f"\n| {title} | JFR | `record -g`, in Java code | `record -g`, all |\n|---|---|---|---|")
    for name in names:
        print(f"| `{name}` |", *(f"{column[name]:.1f}% |" for column in columns))
    worst = [max(abs(columns[0][name] - column[name]) for name in names) for column in columns[1:]]
    print("| Greatest difference from JFR | |", *(f"{points:.1f} |" for points in worst))
    return worst[0]


def print_phases(output, *profiles):
    """Returns each profile's greatest difference from the thread's own CPU clock."""
    times = {name: int(time) for name, time in re.findall(r"phase (\w+) (\d+)", output)}
    profiles = [[chain for chain in chains if COMPILER + "compile" in chain] for chains in profiles]
    worst = [0] * len(profiles)
    print("\n| Phase | CPU clock | JFR | `record -g`, all |\n|---|---|---|---|")
    for phase, names in PHASES.items():
        truth = 100 * times[phase] / times["COMPILATION"]
        found = [100 * sum(any(COMPILER + name in chain for name in names) for chain in chains) /
                 len(chains) for chains in profiles]
        print(f"| {phase.lower()} |", *(f"{share:.1f}% |" for share in [truth, *found]))
        worst = [max(points, abs(share - truth)) for points, share in zip(worst, found)]
    return worst


def compare(site, home, modules):
    """Whether the two agree, or else the clock sides with ours."""
    output = record(site, "--", *javac(site, home, modules), frequency=199).stdout
    theirs, stacks = jfr_chains(site, home), main_stacks(site)
    whole = [stack for stack in stacks if not stack.marker]
    named = [stack for stack in whole if "Interpreter" not in stack.names]
    print(f"JFR has {len(theirs)} samples of the main thread, and record -g has {len(stacks)}: "
          f"{len(whole) / len(stacks):.2%} whole, {len(named) / len(stacks):.2%} also named")
    for marker, n in collections.Counter(stack.marker for stack in stacks if stack.marker).items():
        print(f"  {n} end in {marker}")

    # JFR takes no sample while a thread is in a stub, in the VM or in native code.
    in_java = [methods(stack.names) for stack in whole if METHOD.match(stack.names[-1])]
    ours = [methods(stack.names) for stack in whole]
    columns = [shares(theirs), shares(in_java), shares(ours)]
    by_self = collections.Counter(chain[-1] for chain in theirs + in_java)
    apart = max(print_table(title, [name for name, _ in ranking.most_common(HOTTEST)], columns)
                for title, ranking in [("Hottest with their callees", columns[0] + columns[1]),
                                       ("Hottest by themselves", by_self)])
    their_error, our_error = print_phases(output, theirs, ours)
    return apart <= POINTS or our_error < min(their_error, POINTS / 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=pathlib.Path, help="of a JDK that has lib/src.zip")
    parser.add_argument("--modules", default="java.base,java.xml,jdk.compiler")
    options = parser.parse_args()
    if not (options.home / "lib/src.zip").exists():
        parser.error(f"{options.home} has no lib/src.zip")

    sites.TIMEOUT = 1800
    with sites.temporary_site() as site:
        site.install_adapters()
        if not compare(site, options.home, options.modules.split(",")):
            sys.exit(f"Some shares differ by more than {POINTS} points, "
                     "and the clock does not side with record -g.")


if __name__ == "__main__":
    main()
