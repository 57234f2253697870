# SPDX-License-Identifier: MIT
"""Clients in pid, mount and time namespaces."""
import pathlib
import time

import pytest

from harness.puppet import CAPTURING, Puppet
from harness.sampling import hottest, sample, stock_inject
from harness.site import needs_root

pytestmark = needs_root

CONTAINER = """
root=$1 program=$2; shift 2
mount -t tmpfs container "$root"
for directory in /usr /lib /lib64 "${program%/*}" "$@"; do
    mkdir -p "$root$directory"
    mount --bind -o ro "$directory" "$root$directory"
done
mkdir "$root/old" "$root/proc"
mount -t proc proc "$root/proc"
cd "$root"
pivot_root . old
umount -l old
mount -o remount,ro /
exec "$program"
"""


def contained_client(site, *directories, script=CONTAINER):
    """A pid 1 with a read-only root, which sees nothing of ours but these directories."""
    root = site.root / "root"
    root.mkdir(exist_ok=True)
    unshare = site.spawn("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", script, "sh",
                         root, site.program("puppet"), *directories)
    assert unshare.stdout.readline() == "1\n"

    pid = int(pathlib.Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text())
    puppet = Puppet(site, pid, unshare.stdin, unshare.stdout)
    assert puppet("open", "contained", 0, 10_000) == 0
    return puppet


def test_two_pid_ones_do_not_mix(site, daemon):
    clients = [contained_client(site, site.socket.parent) for _ in range(2)]
    for client in clients:
        client.function(f"of {client.pid}", address=client("map", 1, 0x10000000))
        assert client.status().state == CAPTURING

    table = site.ctl("list").stdout
    for client in clients:
        capture = site.capture(client.pid)
        cgroups = pathlib.Path(f"/proc/{client.pid}/cgroup").read_text()
        assert capture["inner_pid"] == 1 and cgroups.endswith(f":{capture['cgroup']}\n")
        assert site.dump(client.pid).names == [f"of {client.pid}"]
        assert f" {client.pid}/1 " in table and "CGROUP" in table


@pytest.mark.parametrize("alive", [True, False])
def test_stock_perf_on_the_host_names_their_code(site, alive):
    site.start_daemon("--clock", "monotonic")
    # While the process lives, perf writes beside the dump from inside its mount namespace.
    writable = CONTAINER.replace('cd "$root"', 'mount -o remount,bind,rw "$root$2"; cd "$root"')
    clients = [contained_client(site, site.socket.parent, site.state, script=writable)
               for _ in range(2)]
    loops = [(client, client.loop(f"loop_{client.pid}")) for client in clients]
    recording = sample(site, loops, "-k", "mono")
    for client in clients:
        client.flush()
        if not alive:
            client.exit()

    assert hottest(site, stock_inject(site, recording)) == \
        {client.pid: f"loop_{client.pid}" for client in clients}


@pytest.mark.parametrize("alive", [True, False])
def test_inject_needs_only_the_socket_mounted(site, daemon, alive):
    clients = [contained_client(site, site.socket.parent) for _ in range(2)]
    recording = sample(site, [(client, client.loop(f"loop_{client.pid}")) for client in clients])
    for client in clients:
        if not alive:
            client.exit()

    site.ctl("inject", "-i", recording, "-o", "out")
    assert hottest(site, "out") == {client.pid: f"loop_{client.pid}" for client in clients}


@pytest.mark.parametrize("offset", [86_400, -30])
def test_time_namespace_does_not_skew_stamps(site, offset):
    site.start_daemon("--clock", "monotonic")
    shell = site.puppet(wrapper=["unshare", "--time", f"--monotonic={offset}"])
    client = shell.fork()
    client("open", "shifted", 0, 10_000)

    before = time.monotonic_ns()
    address = client.function("stamped by the library")
    stamp = client.now()
    assert client("load_code", "stamped by the runtime", address, 1, 0, 0, 1, stamp) == 0
    after = time.monotonic_ns()
    client.flush()

    first, second = site.dump(client.pid).loads
    assert before < first.time < second.time == stamp - offset * 10**9 < after
