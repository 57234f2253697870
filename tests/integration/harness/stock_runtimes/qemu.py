# SPDX-License-Identifier: MIT
import functools
import pathlib
import shutil

from ..runtimes import assemblies
from ..stock import output_of, require
from .row import STOCK, Conda, Runtime, command


def qemu(*arguments):
    """conda-forge's has a name of its own."""
    return command("qemu-execve-aarch64" if shutil.which("qemu-execve-aarch64") else "qemu-aarch64",
                   *arguments)


@functools.cache
def guest(linking="-static"):
    require("aarch64-linux-gnu-gcc")
    program = pathlib.Path(assemblies().name, f"guest{linking}")
    output_of("aarch64-linux-gnu-gcc", "-O1", "-g", linking, "-o", program, STOCK / "guest.c")
    return program


RUNTIME = Runtime(
    "qemu", "QEMU's user mode",
    builds=[Conda(f"qemu-execve-aarch64={version}", "qemu-execve-aarch64")
            for version in ("10.1", "10.2")],
    # Its name has a number too.
    version=lambda: ["sh", "-c", '"$@" | cut -d" " -f2-', "sh", *qemu("--version")],
    in_make_test=False, advice="-jitdump",
    idle=lambda: qemu(guest(), "idle"),
    hot=lambda: qemu(guest(), "hot"),
    # QEMU knows the guest's symbols only if it was built with libdw.
    hot_name="hot|guest-0x",
    killed=lambda: qemu(guest(), "killed"), last_name="main|guest-0x")
