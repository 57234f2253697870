# SPDX-License-Identifier: MIT
"""PHP's workers share one JIT buffer, so each runs code that another has compiled."""
import concurrent.futures
import contextlib
import os
import re
import signal
import socket
import struct
import threading
import urllib.request

import pytest

from harness.runtimes import jit_samples
from harness.site import NOBODY, TIMEOUT, needs_root, wait_until
from harness.stock import find_tool, output_of, require, require_perf
from harness.stock_runtimes.php import php

pytestmark = pytest.mark.runtime("php")

WORKERS = 3
SCRIPT = """<?php function %s($n) {
    for ($i = $sum = 0; $i < $n; $i++) $sum = ($sum * %d + $i) & 65535;
    return $sum;
}
echo getmypid(), " ", %s(6000000);"""


@pytest.fixture(autouse=True)
def scripts(site):
    require("php")
    site.install_adapters()
    for name, factor in ("first", 31), ("second", 37):
        (site.root / f"{name}.php").write_text(SCRIPT % (name, factor, name))
    (site.root / "reset.php").write_text("<?php echo getmypid(), ' ', opcache_reset();")


def find_fpm():
    """The one that belongs to the php on PATH. conda-forge's builds have none."""
    name = "php-fpm" + output_of("php", "-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;")
    return find_tool(name, f"usr/sbin/{name}")


class Fpm:
    def __init__(self, site, *settings):
        self.site, self.address = site, str(site.root / "fpm.socket")
        (site.root / "fpm.conf").write_text("\n".join([
            "[global]", f"error_log = {site.root}/fpm.log", "[www]", f"listen = {self.address}",
            "pm = static", f"pm.max_children = {WORKERS}", *settings]))
        self.command = [find_fpm(), "-nFR", "-y", "fpm.conf", "-dzend_extension=opcache",
                        *php()[1:]]

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(TIMEOUT)
        return connection if connection.connect_ex(self.address) == 0 else connection.close()

    def get(self, script):
        """One FastCGI request."""
        def record(kind, body=b""):
            return struct.pack(">BBHHH", 1, kind, 1, len(body), 0) + body

        variables = {"REQUEST_METHOD": "GET", "SCRIPT_FILENAME": f"{self.site.root}/{script}"}
        pairs = b"".join(bytes([len(name), len(value)]) + (name + value).encode()
                         for name, value in variables.items())
        with wait_until(self.connect) as connection, connection.makefile("rb") as answer:
            connection.sendall(record(1, struct.pack(">H6x", 1)) + record(4, pairs) + record(4) +
                               record(5))
            return re.search(rb"\r\n\r\n(\d+ \d+)", answer.read())[1].decode()


class BuiltIn:
    """It gets one request at a time.

    In PHP 8.0, a worker that loses the race for a connection blocks in accept(), and with it any
    request that it has accepted but not yet read.
    """

    def __init__(self, site):
        self.turn = threading.Lock()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        self.command = ["env", f"PHP_CLI_SERVER_WORKERS={WORKERS}",
                        *php("-qS", "%s:%d" % self.address)]

    def listens(self):
        with socket.socket() as connection:
            return connection.connect_ex(self.address) == 0

    def get(self, script):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with self.turn:
            wait_until(self.listens)
            with opener.open("http://%s:%d/%s" % (*self.address, script), None, TIMEOUT) as answer:
                return answer.read().decode()


@contextlib.contextmanager
def serving(site, server, *verb):
    """Yields the master's pid. The server has a process group of its own, which is ended."""
    process = site.start_ctl(*verb, "--", "setsid", "-w", "sh", "-c", 'echo $$; exec "$@"', "sh",
                             *server.command)
    master = int(process.stdout.readline())
    try:
        yield master
    finally:
        os.killpg(master, signal.SIGINT)
        process.communicate(timeout=TIMEOUT)


def request(server, script, count=12):
    """Returns the pids that have answered."""
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as clients:
        answers = [it.split() for it in clients.map(server.get, [script] * count)]
    assert len({result for _, result in answers}) == 1
    return {int(pid) for pid, _ in answers}


def check_named(site, server, workers):
    require_perf()
    pids = set()
    with serving(site, server, "record", "-e", "cpu-clock"):
        wait_until(lambda: pids.update(request(server, "first.php")) or len(pids) >= workers)
    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert "$first$" in samples.hottest
    assert not any(it["lost"] for it in site.json("list"))


@pytest.fixture(params=["tracked", pytest.param("untracked", marks=pytest.mark.matrix)])
def daemon(request, site):
    if request.param == "tracked":
        return site.start_tracking()
    return site.start_daemon("--track", "off")


@pytest.mark.matrix
def test_fpm(site, daemon):
    check_named(site, Fpm(site), WORKERS)


@pytest.mark.matrix
@pytest.mark.parametrize("requests", [1, 3])
def test_fpm_with_recycled_workers(site, daemon, requests):
    check_named(site, Fpm(site, f"pm.max_requests = {requests}"), 2 * WORKERS)


@needs_root
def test_fpm_with_recycled_workers_of_another_user(site, daemon):
    check_named(site, Fpm(site, f"user = {NOBODY}", f"group = {NOBODY}", "pm.max_requests = 2"),
                2 * WORKERS)
    readable = b"".join(it.read_bytes() for it in site.state.glob("user-0/*/*"))
    assert b"JIT$$" in readable and b"$first$" not in readable


@needs_root
@pytest.mark.matrix
def test_fpm_of_another_user_with_a_private_daemon(site):
    check_named(site, Fpm(site, f"user = {NOBODY}", f"group = {NOBODY}", "pm.max_requests = 2"),
                2 * WORKERS)


@pytest.mark.matrix
def test_the_built_in_server(site, daemon):
    check_named(site, BuiltIn(site), 2)


@pytest.mark.parametrize("kind", [Fpm, pytest.param(BuiltIn, marks=pytest.mark.matrix)])
def test_a_restart_of_opcache_leaves_no_old_name_in_any_worker(site, daemon, kind):
    def traces(pid):
        lines = site.ctl("export", pid, "--format", "perf-map").stdout.splitlines()
        return {int(line.split()[0], 16): line.split()[2] for line in lines if "TRACE" in line}

    server, pids = kind(site), set()
    with serving(site, server, "run"):
        wait_until(lambda: pids.update(request(server, "first.php", 6)) or len(pids) >= 2)
        old = traces(min(pids))
        server.get("reset.php")
        author = int(server.get("second.php").split()[0])
        server.get("second.php")
        new = traces(author)
        assert "$first$" in old[min(old)] and "$second$" in new[min(old)]
        assert all(traces(pid) == new for pid in pids)
