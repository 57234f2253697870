# SPDX-License-Identifier: MIT
"""Who may read a capture, and that nobody may alter one. The uids are real, without accounts."""
import json
import os
import pathlib
import shutil
import sys

import pytest

from harness import wire
from harness.site import as_user, needs_root, wait_until

pytestmark = needs_root

OWNER, STRANGER, READER, GROUP = 60001, 60002, 60003, 60100
USERS = {
    "owner": as_user(OWNER),
    "stranger": as_user(STRANGER),
    "member": as_user(READER, GROUP),
    "member by gid": ["setpriv", f"--reuid={READER}", f"--regid={GROUP}", "--clear-groups"],
    "root": [],
}
READERS = {"owner", "member", "member by gid", "root"}

# Prints the attempts that worked.
ATTEMPTS = """
import json, mmap, os, sys

def worked(attempt):
    try:
        eval(attempt)
    except OSError:
        return False
    return True

path = sys.argv[1]
print(json.dumps([attempt for attempt in sys.argv[2:] if worked(attempt)]))
"""
READ = "open(path, 'rb').read()"
ALTER = [
    "os.open(path, os.O_WRONLY)",
    "os.truncate(path, 0)",
    "os.chmod(path, 0o777)",
    "os.chown(path, os.getuid(), -1)",
    "os.utime(path)",
    "os.setxattr(path, 'user.note', b'x')",
    "os.rename(path, path + '.moved')",
    "os.remove(path)",
    "os.mkdir(path + '/new')",
]


def attempt(site, user, path, *attempts, **options):
    return json.loads(site.run(*USERS[user], sys.executable, "-c", ATTEMPTS, path, *attempts,
                               **options).stdout)


def start_daemon(site, groups=f"jitdump:x:{GROUP}:\n", setup="true"):
    """It alone sees these groups."""
    (site.root / "group").write_text(groups)
    script = f'mount --bind {site.root}/group /etc/group && {setup} && exec "$@"'
    return site.start_daemon("--track", "off", wrapper=[
        "unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh"])


def owners_client(site, dumpable=True):
    client = site.puppet(wrapper=USERS["owner"])
    assert client("dumpable", int(dumpable)) == 0
    assert client("open", "puppet", 0, 10_000) == 0
    client.function("secret")
    client.flush()
    return client


def assert_readers(site, capture, readers):
    dump = pathlib.Path(capture["dump"])
    for user, wrapper in USERS.items():
        allowed = user in readers
        for path in dump, dump.with_name("sidecar"):
            assert attempt(site, user, path, READ) == [READ] * allowed, user
        assert bool(attempt(site, user, dump.parents[1], "os.listdir(path)")) == allowed, user
        assert (capture["id"] in site.ctl("list", "--json", wrapper=wrapper).stdout) == allowed
        for name in capture["id"], capture["pid"], dump:
            shown = site.ctl("info", name, wrapper=wrapper, status=0 if allowed else 1).stdout
            assert (capture["id"] in shown) == allowed, user


@pytest.mark.parametrize("exited", [False, True])
def test_the_owner_and_the_group_read(site, exited):
    start_daemon(site)
    client = owners_client(site)
    if exited:
        client.exit()
    assert_readers(site, site.capture(client.pid), READERS)


def test_without_the_group_only_the_owner_reads(site):
    start_daemon(site, groups="")
    assert_readers(site, site.capture(owners_client(site).pid), {"owner", "root"})


def test_non_dumpable_process_is_for_root_alone(site):
    start_daemon(site)
    assert_readers(site, site.capture(owners_client(site, dumpable=False).pid), {"root"})


def test_control_socket_names_only_what_the_caller_may_read(site):
    """It names the captures whose losses a full disk keeps out of their files."""
    site.state.mkdir()
    daemon = start_daemon(site, setup=f"mount -t tmpfs -o size=1m,mode=755 tmpfs {site.state}")
    public, private = owners_client(site), owners_client(site, dumpable=False)
    with open(f"/proc/{daemon.pid}/root{site.state}/filler", "wb", buffering=0) as filler:
        filler.write(bytes(1 << 20))
    for client in (public, private) * 2:
        # The last page of a sidecar has room for some commits, and then perhaps for one count.
        site.ctl("status")
        address = client("map", 16)
        for _ in range(200):
            client("load", "lost", address, 16)
            client("flush", 60_000)

    def unwritten(user):
        ask = ("import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
               "s.connect(sys.argv[1]); s.send(b'status'); print(s.recv(65536).decode())")
        reply = site.run(*USERS[user], sys.executable, "-c", ask, site.control).stdout
        return {pid for pid in (public.pid, private.pid) if f'"{pid}-' in reply}

    wait_until(lambda: unwritten("root") == {public.pid, private.pid})
    for user in USERS.keys() - {"root"}:
        assert unwritten(user) == ({public.pid} if user in READERS else set()), user


def test_nobody_alters_a_capture(site):
    start_daemon(site)
    client = owners_client(site)
    dump = pathlib.Path(site.capture(client.pid)["dump"])
    for user in USERS.keys() - {"root"}:
        for path in dump, dump.with_name("sidecar"), *dump.parents[:3]:
            assert attempt(site, user, path, *ALTER) == [], (user, path)
    assert site.dump(client.pid).names == ["secret"]

    # The attempts do work where they are allowed.
    own = site.root / "own"
    own.mkdir()
    shutil.copy(dump, own)
    for path in own, own / dump.name:
        os.chown(path, OWNER, OWNER)
    assert attempt(site, "owner", own / dump.name, *ALTER[:5]) == ALTER[:5]


def test_nobody_alters_a_capture_through_the_marker(site):
    start_daemon(site)
    with wire.Connection(site.socket) as client:
        (marker,) = client.greet().markers
        client.send_record(wire.load(b"secret", 0x1000, b"x"))
        client.flush()

    fd, before = marker.fileno(), marker.read()
    read = f"os.pread({fd}, 1, 0)"
    through_descriptor = [
        f"os.write({fd}, b'x')",
        f"os.ftruncate({fd}, 0)",
        f"os.posix_fallocate({fd}, 0, 1 << 20)",
        f"os.fchmod({fd}, 0o666)",
        f"mmap.mmap({fd}, 0, mmap.MAP_SHARED, mmap.PROT_WRITE)",
    ]
    assert attempt(site, "owner", f"/proc/self/fd/{fd}", read, *through_descriptor, *ALTER,
                   pass_fds=[fd]) == [read]
    assert site.dump(os.getpid()).path.read_bytes() == before


def test_naming_anothers_capture_as_parent_inherits_nothing(site):
    start_daemon(site)
    parent = site.capture(owners_client(site).pid)["id"]
    for image in 0, 1:
        with wire.Connection(site.socket) as client:
            assert client.greet(parent=parent, image=image).flags == 0
            client.flush()
    assert site.dump(os.getpid()).names == []
    assert site.json("info", os.getpid())["parent"] is None
