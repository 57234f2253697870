# SPDX-License-Identifier: MIT
"""A PostgreSQL server, whose backends compile and free code for each query."""
import contextlib
import os
import pathlib
import re
import signal
import subprocess

import pytest

from harness.runtimes import jit_samples
from harness.site import NOBODY, TIMEOUT, wait_until
from harness.stock import find_tool, require_perf
from harness.stock_runtimes.postgresql import SUM, UNPRIVILEGED, cluster, program

pytestmark = pytest.mark.runtime("postgresql")


class Server:
    """It listens only on a socket in the site."""

    def __init__(self, site, settings):
        self.site = site
        self.home = site.root / "home"
        self.home.mkdir()
        if UNPRIVILEGED:
            os.chown(self.home, NOBODY, NOBODY)
        site.ctl("run", "--", *UNPRIVILEGED, program("pg_ctl"), "start", "-D", cluster(),
                 "-l", self.home / "log", "-o", f"-k {self.home} {settings}",
                 env={"HOME": self.home})
        self.pid = int((cluster() / "postmaster.pid").read_text().split()[0])

    def stop(self):
        os.kill(self.pid, signal.SIGINT)
        wait_until(lambda: not (cluster() / "postmaster.pid").exists())

    def connect(self):
        """Returns a function that gives the first line of a statement's answer."""
        psql = self.site.spawn(find_tool("psql", "usr/lib/postgresql/*/bin/psql"), "-XAt",
                               "-v", "ON_ERROR_STOP=1", "-h", self.home, "postgres", "test")

        def ask(statement):
            print(statement, ";", file=psql.stdin, flush=True)
            return psql.stdout.readline().strip()
        return ask


@contextlib.contextmanager
def serving(site, settings="", daemon_flags=()):
    site.install_adapters()
    site.start_daemon(*daemon_flags)
    server = Server(site, settings)
    try:
        yield server
    finally:
        server.stop()


def captured(site):
    return [it for it in site.json("list") if it["dump"]]


def test_old_and_new_backends_and_their_workers_are_recorded(site):
    require_perf()
    parallel = " ".join(f"-c {name}=0" for name in (
        "parallel_setup_cost", "min_parallel_table_scan_size", "parallel_leader_participation"))
    # Of two workers on one query, the later may find no rows left.
    with serving(site, f"{parallel} -c max_parallel_workers=1") as server:
        old = server.connect()
        old("create unlogged table numbers as select generate_series(1, 500000) n")
        old("analyze numbers")
        record = site.start_ctl("record", "-e", "cpu-clock", "-F", "2000", "-p", server.pid,
                                "--duration", TIMEOUT, stderr=subprocess.PIPE)
        while "recording for" not in record.stderr.readline():
            assert record.poll() is None

        new = server.connect()
        assert old("set max_parallel_workers_per_gather = 0") == "SET"
        (total,) = {ask(f"select {SUM} from numbers") for ask in (new, old, new)}
        assert total.isdigit()
        backends = {int(ask("select pg_backend_pid()")) for ask in (old, new)}
        old("drop table numbers")
        record.send_signal(signal.SIGINT)
        record.communicate(timeout=TIMEOUT)

    jit_samples(site, site.root / "perf.data").assert_named()
    script = site.run("perf", "script", "-f", "-i", "perf.data", "-F", "pid,ip,sym").stdout
    named = set(map(int, re.findall(r"(\d+) +\w+ evalexpr_", script)))
    assert named & backends and len(named - backends) == 2
    assert {it["runtime"] for it in captured(site)} == {"postgresql"}
    assert [path.name for path in server.home.iterdir()] == ["log"]
    assert not [*cluster().rglob(".debug"), *cluster().rglob("jit-*")]


def test_a_querys_names_end_with_it_even_without_the_tracker(site):
    with serving(site, daemon_flags=("--track", "off")) as server:
        ask = server.connect()
        pid = int(ask("select pg_backend_pid()"))

        def live_modules():
            perf_map = site.ctl("export", pid, "--format", "perf-map").stdout
            return set(re.findall(r"evalexpr_(\d+)_", perf_map))

        seen = []
        for expression in SUM, "sum(n)":
            ask("begin")
            ask(f"declare sums cursor for select {expression} from generate_series(1, 9) n")
            assert ask("fetch sums").isdigit()
            seen.append(live_modules())
            assert ask("commit") == "COMMIT"
            assert live_modules() == set()
        assert all(seen) and not seen[0] & seen[1]
        assert not site.json("info", pid)["lost_unknown"]


@pytest.mark.matrix
@pytest.mark.parametrize("value", ["off", "on"])
def test_the_users_setting_keeps_its_value(site, value):
    with serving(site, "-c jit_profiling_support=on" * (value == "on")) as server:
        ask = server.connect()
        pid = int(ask("select pg_backend_pid() from generate_series(1, 1) n where n > 0"))
        assert ask("show jit_profiling_support") == value
        names = site.dump(pid).names
        assert names and len(names) == len(set(names))
        assert not list(server.home.glob(".debug/jit/*"))


def test_doctor_misses_no_capture_of_an_auxiliary_process(site):
    def findings(pid, status=0):
        return {it["id"] for it in site.json("doctor", pid, status=status)["findings"] if it["pid"]}

    with serving(site, "-c cluster_name=15/main", daemon_flags=("--track", "off")) as server:
        assert server.connect()("show jit") == "on"
        children = pathlib.Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text()
        others = set(children.split())
        (backend,) = [pid for pid in others
                      if b"postgres [local]" in pathlib.Path(f"/proc/{pid}/cmdline").read_bytes()]
        others.remove(backend)
        assert len(others) >= 3 and all(findings(pid) == {"helper"} for pid in others)
        assert findings(backend, status=1) == {"capture-missing"}
