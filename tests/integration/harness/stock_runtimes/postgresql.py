# SPDX-License-Identifier: MIT
import functools
import os
import pathlib
import shutil

from ..runtimes import assemblies
from ..site import NOBODY, as_user
from ..stock import find_tool, output_of
from .row import RESTART, Debian, Runtime

# It refuses to run as root.
UNPRIVILEGED = as_user(NOBODY) if os.geteuid() == 0 else []
SETTINGS = {"jit": "on", "jit_above_cost": 0, "fsync": "off", "listen_addresses": "''",
            "shared_buffers": "8MB", "autovacuum": "off"}
# An expression that takes longer than fetching its row does.
SUM = "sum(" + " + ".join(f"(n # {number})" for number in range(40)) + ")"


@functools.cache
def program(name):
    """An unpacked server may lie where only root can read, so that one is copied."""
    found = find_tool("postgres", "usr/lib/postgresql/*/bin/postgres").resolve()
    usr, version = found.parents[4], found.parents[1].name
    if usr == pathlib.Path("/usr"):
        return found.with_name(name)

    copy = pathlib.Path(assemblies().name, "usr")
    for part in f"lib/postgresql/{version}", f"share/postgresql/{version}":
        if not (copy / part).exists():
            shutil.copytree(usr / part, copy / part, symlinks=True,
                            ignore=shutil.ignore_patterns("bitcode", "man"))
    return copy / f"lib/postgresql/{version}/bin/{name}"


@functools.cache
def cluster():
    """Its data directory. One server at a time may use it."""
    data = pathlib.Path(assemblies().name, "cluster")
    data.mkdir()
    if UNPRIVILEGED:
        os.chown(data, NOBODY, NOBODY)
    output_of(*UNPRIVILEGED, program("initdb"), "--no-sync", "--no-locale", "--auth=trust",
              "--username=test", data, cwd=data)
    with open(data / "postgresql.conf", "a") as settings:
        settings.writelines(f"{name} = {value}\n" for name, value in SETTINGS.items())
    return data


def single_backend():
    return [*UNPRIVILEGED, str(program("postgres")), "--single", "-D", str(cluster()),
            "-c", "log_min_messages=fatal", "postgres"]


def hot():
    query = pathlib.Path(assemblies().name, "hot.sql")
    query.write_text(f"select {SUM} from (select generate_series(1, 3000000) n) numbers\n")
    return ["sh", "-c", 'exec "$@" <"$0"', query, *single_backend()]


RUNTIME = Runtime(
    "postgresql", "PostgreSQL",
    builds=[Debian(12, "postgresql-client-15"), Debian(13, "postgresql-17")],
    version=lambda: [program("postgres"), "--version"],
    advice="jit_above_cost", remedy=RESTART + "COMMAND", listed=False,
    # Its greeting begins with an empty line.
    idle=single_backend,
    hot=hot, hot_name=r"evalexpr_\d+_\d+")
