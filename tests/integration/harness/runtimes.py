# SPDX-License-Identifier: MIT
"""The runtimes that Debian lacks, and how much of a runtime's recording has names."""
import collections
import dataclasses
import functools
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest

from .stock import SOURCE, output_of, require

PROGRAMS = SOURCE / "tests/programs"
# Filled by tests/runtimes.sh. It never joins PATH, where its python3 would hide the system's.
PREFIX = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache",
                      "jitdumpd/runtimes")
DOTNET_OLDEST = 8

MAPPING = re.compile(r"PERF_RECORD_MMAP2? (\d+)/\d+: \[(\w+)\((\w+)\) @ .*?\]: \S+ (.*)")
FORK = re.compile(r"PERF_RECORD_FORK\((\d+):\d+\):\((\d+):\d+\)")
EXEC = re.compile(r"PERF_RECORD_COMM exec: .*:(\d+)/\d+")
SAMPLE = re.compile(r"\s*(-?\d+) +([0-9a-f]+) (.*) \((/.*|\[.*|\S+)\)")
NOT_A_FILE = re.compile(r"//anon|/memfd:|/dev/zero|/SYSV|/anon_hugepage|\[(anon|heap|stack)")


@functools.cache
def new_python():
    """The path of a CPython that can write a jitdump."""
    probe = ("import sys, sysconfig; sys.exit(sys.version_info < (3, 13) or "
             "not sysconfig.get_config_var('PY_HAVE_PERF_TRAMPOLINE'))")
    for path in map(shutil.which, ["python3", "python3.14", "python3.13", PREFIX / "bin/python3"]):
        if path and subprocess.run([path, "-c", probe], capture_output=True).returncode == 0:
            return pathlib.Path(path)
    pytest.skip("needs CPython 3.13 or later, which tests/runtimes.sh installs")


def newest_sdk(launcher):
    return max((int(sdk.name.split(".")[0]) for sdk in launcher.parent.glob("sdk/*.*")), default=0)


@functools.cache
def dotnet():
    """The path of a `dotnet` that has the SDK."""
    for path in filter(None, map(shutil.which, ["dotnet", PREFIX / "lib/dotnet/dotnet"])):
        path = pathlib.Path(path).resolve()
        if newest_sdk(path) >= DOTNET_OLDEST:
            return path
    pytest.skip("needs the .NET SDK, which tests/runtimes.sh installs")


def is_dotnet_8():
    return newest_sdk(dotnet()) == 8


@functools.cache
def assemblies():
    """Lasts for the test session, and is open to every user."""
    directory = tempfile.TemporaryDirectory(prefix="jitdump-test-")
    os.chmod(directory.name, 0o755)
    return directory


@functools.cache
def csharp(name, directory=PROGRAMS, flags=()):
    """Compiles NAME.cs, and returns the command that runs it.

    The compiler is called directly, since `dotnet build` is slow and wants the network.
    """
    root, major = dotnet().parent, newest_sdk(dotnet())
    compiler = max(root.glob(f"sdk/{major}.*/Roslyn/bincore/csc.dll"))
    references = max(root.glob(f"packs/Microsoft.NETCore.App.Ref/{major}.*/ref/net*"))
    assembly = pathlib.Path(assemblies().name, f"{name}.dll")

    output_of(dotnet(), compiler, "-nologo", "-noconfig", "-optimize", "-unsafe", "-warnaserror",
              f"-out:{assembly}", *(f"-reference:{path}" for path in references.glob("*.dll")),
              *flags, directory / f"{name}.cs",
              env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_EnableDiagnostics": "0",
                   "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_TieredPGO": "0"})
    assembly.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": f"{major}.0.0"},
        "configProperties": {"System.Globalization.Invariant": True},
    }}))
    return str(dotnet()), str(assembly)


@functools.cache
def java(name, directory=PROGRAMS):
    """Compiles NAME.java, and returns the command that runs it."""
    require("java", "javac")
    output_of("javac", "-J-XX:TieredStopAtLevel=1", "-d", assemblies().name,
              directory / f"{name}.java")
    return "java", "-cp", assemblies().name, name


def left_in_tmp(site, pid):
    """Its dump and its perf map. One that is older than the site is of another that had the pid."""
    began = site.program("jitdumpd").stat().st_mtime
    paths = pathlib.Path(f"/tmp/jit-{pid}.dump"), pathlib.Path(f"/tmp/perf-{pid}.map")
    return [path for path in paths if path.exists() and path.stat().st_mtime >= began]


@dataclasses.dataclass
class JitSamples:
    total: int = 0
    names: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    @property
    def named(self):
        return self.names.total()

    @property
    def hottest(self):
        return self.names.most_common(1)[0][0]

    def assert_named(self, at_least=100):
        """That there are enough samples to judge by, and that 99% of them have a name."""
        assert self.total >= at_least, self
        assert self.named >= 0.99 * self.total, self


def in_jit_memory(address, mappings):
    in_kernel = address >> 63
    return not in_kernel and not next((is_file for start, end, is_file in reversed(mappings)
                                       if start <= address < end), False)


def jit_samples(site, recording):
    """Counts the samples of an injected recording that lie in JIT memory, and their names.

    JIT memory is all of user space where the kernel reported no file, whatever was injected over
    it. A name counts only if it was injected: one from a perf map does not.
    """
    script = site.run("perf", "script", "-f", "-i", recording, "-F", "pid,ip,sym,dso", "-G",
                      "--no-inline", "--show-mmap-events", "--show-task-events").stdout
    injected = f"/{pathlib.Path(recording).name}.jit/"
    mappings = collections.defaultdict(list)
    samples = JitSamples()

    for line in script.splitlines():
        if match := MAPPING.search(line):
            pid, start, size, path = match.groups()
            if injected not in path:
                start = int(start, 16)
                mappings[pid].append((start, start + int(size, 16), not NOT_A_FILE.match(path)))
        elif match := FORK.search(line):
            mappings[match[1]] = list(mappings[match[2]])
        elif match := EXEC.search(line):
            mappings[match[1]] = []
        elif "PERF_RECORD_" not in line:
            pid, address, symbol, path = SAMPLE.fullmatch(line).groups()
            if in_jit_memory(int(address, 16), mappings[pid]):
                samples.total += 1
                if injected in path and symbol != "[unknown]":
                    samples.names[symbol] += 1
    return samples
