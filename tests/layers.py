# SPDX-License-Identifier: MIT
"""Checks that each folder includes only what the table in docs/architecture.md allows it."""

import os
import re
import sys
from pathlib import Path

PAGE = Path("docs/architecture.md")
ROOTS = [Path("daemon"), Path("userlib"), Path("bpf")]
ROW = re.compile(r"^\| `(\S+/)` \|.*\|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def read_rules():
    """Maps each folder to the folders and headers that it may use."""
    return {
        Path(folder): {Path(used) for used in re.findall(r"`(.+?)`", uses)}
        for folder, uses in ROW.findall(PAGE.read_text())
    }


def resolve(source, name):
    """The file of ours that an include names, or None."""
    if name.endswith(".skel.h"):
        return Path("bpf", name)  # made by the build
    paths = (Path(os.path.normpath(base / name)) for base in [source.parent, *ROOTS])
    return next((path for path in paths if path.is_file()), None)


def folder_of(path, rules):
    return next((parent for parent in path.parents if parent in rules), None)


def find_breaches(source, rules):
    folder = folder_of(source, rules)
    if not folder:
        yield f"{source}: its folder has no row in {PAGE}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        include = INCLUDE.match(line)
        header = include and resolve(source, include[1])
        if header and not {header, folder_of(header, rules)} & {folder, *rules[folder]}:
            yield f"{source}:{number}: {PAGE} does not let {folder}/ use {header}"


def main():
    rules = read_rules()
    sources = sorted(source for root in ROOTS for source in root.rglob("*.[ch]"))
    breaches = [breach for source in sources for breach in find_breaches(source, rules)]
    sys.exit("\n".join(breaches) or 0)


if __name__ == "__main__":
    main()
