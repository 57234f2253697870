# SPDX-License-Identifier: MIT
"""Installing a build of a runtime, and running a command that finds it first on PATH."""
import dataclasses
import fcntl
import os
import pathlib
import re
import subprocess
import sys

from harness.runtimes import PREFIX
from harness.site import BUILD
from harness.stock import SOURCE
from harness.stock_runtimes.row import Conda

THIS_RELEASE = 12


@dataclasses.dataclass
class Installed:
    source: str
    programs: list
    wrapper: tuple = ()
    build: pathlib.Path = BUILD  # ours, that runs there


def run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr, cwd=SOURCE)


def install_conda(build):
    prefix = PREFIX.parent / "conda" / re.sub(r"[^\w.]+", "-", build.packages)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # micromamba writes this once all is installed, and refuses what an interruption left.
        history = prefix / "conda-meta/history"
        if not (history.exists() and history.stat().st_size):
            run("rm", "-rf", prefix)
            run("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge",
                *build.packages.split())
    return Installed("conda-forge", [prefix / (path if "/" in path else f"bin/{path}")
                                     for path in build.programs.split()])


def install_debian(build):
    installed = Installed(f"Debian {build.release}", [*map(pathlib.Path, build.programs.split())])
    if build.release == THIS_RELEASE:
        run("tests/packages.sh", "add", *build.packages.split())
        return installed

    installed.wrapper = (SOURCE / "tests/matrix/debian.sh", str(build.release), build.packages)
    installed.build = SOURCE / f"build/debian-{build.release}"
    run(*installed.wrapper, "make", "-s", f"-j{os.cpu_count()}", "MAKEFLAGS=",
        f"BUILD={installed.build.relative_to(SOURCE)}", "all", "test-programs")
    return installed


def install(build):
    return install_conda(build) if isinstance(build, Conda) else install_debian(build)


def command_with(installed, directory, *command):
    """`directory` gets a link to each program, so that its neighbours hide nothing on PATH."""
    for program in installed.programs:
        (directory / program.name).symlink_to(program)
    path = "/usr/sbin:/usr/bin" if installed.wrapper else os.environ["PATH"]
    return [*installed.wrapper, "env", f"PATH={directory}:{path}",
            f"JITDUMP_BUILD={installed.build}", *command]
