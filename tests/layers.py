# SPDX-License-Identifier: MIT
"""Usage: layers.py OBJECT_DIRECTORY

Checks that folders and modules depend on each other one way. A module is a .c file with its .h. It
uses another if it includes its header, or if its object needs a symbol that the other defines.

Each folder has a row in the table of docs/internals/architecture.md. It may use the folders and
headers that the row's last cell names, and whatever those folders may use. A name is looked for in
the folder itself, and then in each folder above it.
"""
import collections
import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PAGE = Path("docs/internals/architecture.md")
ROOTS = [Path("daemon"), Path("userlib"), Path("bpf")]
ROW = re.compile(r"^\| `(\S+/)` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')
LIBC = ctypes.CDLL("libc.so.6")


class Use(NamedTuple):
    user: Path
    used: Path
    evidence: str


def reachable(graph, start):
    """Maps each node that is one or more steps from `start` to a shortest path there."""
    paths, queue = {}, collections.deque([[start]])
    while queue:
        path = queue.popleft()
        for node in sorted(set(graph.get(path[-1], ())) - set(paths)):
            paths[node] = [*path, node]
            queue.append(paths[node])
    return paths


def find_cycles(graph):
    """Yields each set of nodes that all reach each other, with the shortest cycle through each."""
    paths = {node: reachable(graph, node) for node in graph}
    knots = {frozenset(other for other in paths[node] if node in paths.get(other, ()))
             for node in graph if node in paths[node]}
    for knot in sorted(map(sorted, knots)):
        cycles = {frozenset(paths[node][node]): paths[node][node] for node in reversed(knot)}
        yield knot, sorted(cycles.values(), key=lambda cycle: (len(cycle), cycle))


def read_table():
    """Maps each folder to the folders and headers that its row names."""
    def find(folder, name):
        paths = (base / name for base in [folder, *folder.parents])
        return next((path for path in paths if path.exists() and path != folder), Path(name))

    return {Path(folder): {find(Path(folder), name) for name in re.findall(r"`(.+?)`", uses)}
            for folder, uses in ROW.findall(PAGE.read_text())}


def check_table(table, sources):
    folders = {source.parent for source in sources}
    for folder in sorted(folders - set(table)):
        yield f"{PAGE}: {folder}/ has no row"
    for name in sorted(set(table).union(*table.values()) - folders - set(sources)):
        yield f"{PAGE}: {name} is neither a header nor a folder of sources"
    for _, cycles in find_cycles(table):
        yield f"{PAGE}: the table has a cycle: {' -> '.join(map(str, cycles[0]))}"


def includes(source):
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            paths = [Path(os.path.normpath(base / match[1])) for base in [source.parent, *ROOTS]]
            if match[1].endswith(".skel.h"):  # the build makes it of a BPF program
                paths = [Path("bpf", match[1].replace(".skel.h", ".bpf.c"))]
            if header := next(filter(Path.is_file, paths), None):
                yield Use(source, header, f"{source}:{number} includes {match[1]}")


def symbols(objects, source):
    """The global symbols that its object defines, and those that it needs."""
    path = objects / ("plain" if "adapters" in source.parts else "") / source.with_suffix(".o")
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", path], text=True)
    kinds = dict(line.split()[:2] for line in listing.splitlines())
    needed = {name for name, kind in kinds.items() if kind in "Uwv"}
    return set(kinds) - needed, needed


def links(objects, sources):
    tables = {source: symbols(objects, source) for source in sources if source.suffix == ".c"}
    definers = collections.defaultdict(list)
    for source, (defined, _) in tables.items():
        for name in defined:
            # Whoever calls a function that an adapter interposes means the C library's.
            if not hasattr(LIBC, name):
                definers[name].append(source)

    for source, (_, needed) in tables.items():
        for name in sorted(needed & set(definers)):
            # Two programs may each have a function of this name.
            nearest = max(definers[name], key=lambda path: len(set(path.parents) &
                                                               set(source.parents)))
            yield Use(source, nearest, f"{source} uses {name} of {nearest.name}")


def check_folders(table, uses):
    allowed = {folder: {folder, *reachable(table, folder)} for folder in table}
    for user, used, evidence in uses:
        if user.parent in table and not {used, used.parent} & allowed[user.parent]:
            yield f"{evidence}, but {PAGE} does not let {user.parent}/ use {used.parent}/"


def check_modules(uses):
    graph = collections.defaultdict(dict)
    for use in uses:
        user, used = use.user.with_suffix(""), use.used.with_suffix("")
        if user != used:
            graph[user].setdefault(used, use.evidence)

    for knot, cycles in find_cycles(graph):
        yield f"These {len(knot)} modules depend on each other: {' '.join(map(str, knot))}"
        for cycle in cycles:
            yield "    " + " -> ".join(module.name for module in cycle)
            yield from (f"        {graph[user][used]}" for user, used in zip(cycle, cycle[1:]))


def main(objects):
    table = read_table()
    sources = sorted(source for root in ROOTS for source in root.rglob("*.[ch]"))
    uses = [*(use for source in sources for use in includes(source)), *links(objects, sources)]
    findings = [*check_table(table, sources), *check_folders(table, uses), *check_modules(uses)]
    return "\n".join(findings) or 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
