# SPDX-License-Identifier: MIT
"""`jitdumpctl remove`: what goes, what stays, and who may ask."""
import json
import os
import pathlib
import shutil
import socket

import pytest

from harness.site import as_user, needs_root, wait_until

OWNER, STRANGER, READER, GROUP = 60001, 60002, 60003, 60100


def start(site, *flags, **options):
    return site.start_daemon("--track", "off", *flags, **options)


def finished(site, dumpable=True, **options):
    client = site.puppet(**options)
    assert client("dumpable", int(dumpable)) == 0 and client("open", "puppet", 0, 10_000) == 0
    client.function("f")
    client.exit()
    return site.capture(client.pid)


def listed(site, **options):
    return [capture["id"] for capture in site.json("list", **options)]


def on_disk(site):
    return {path.name for path in site.state.glob("*/*")}


def ask(site, request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.connect(str(site.control))
        control.send(request.encode())
        return json.loads(control.recv(1 << 16))


def test_by_id_pid_and_path(site):
    start(site)
    first, second, third, spared = (finished(site) for _ in range(4))
    use = site.json("status")["disk"]["use"]

    removed = site.json("remove", first["id"], second["pid"], third["dump"], first["path"])
    assert removed == [{"id": capture["id"], "freed_bytes": use // 4, "kept_for_children": False}
                       for capture in (first, second, third)]
    assert on_disk(site) == {spared["id"]}
    disk = ask(site, "status")["disk"]
    assert (disk["use"], disk["removed_captures"]) == (use // 4, 0)


def test_refusals_do_not_stop_the_rest(site):
    start(site)
    running, done, original = site.client(), finished(site), finished(site)
    copy = shutil.copytree(original["path"], site.root / "elsewhere/user-0" / original["id"])

    result = site.ctl("remove", running.pid, "1-00000000", "nothing", copy, site.state, done["id"],
                      status=1)
    for cause in ("still being written", "no capture has the id 1-00000000", "cannot find nothing",
                  f"{copy} is not a capture in", f"{site.state} is not a capture in"):
        assert cause in result.stderr
    assert done["id"] in result.stdout and copy.exists()
    assert on_disk(site) == {original["id"], site.capture(running.pid)["id"]}
    site.ctl("remove", status=2)


def test_malformed_requests(site):
    start(site)
    name = finished(site)["id"]
    for request in "remove", "remove ", f"remove {name} ../x", "remove" + f" {name}" * 501:
        assert "error" in ask(site, request)
    assert listed(site) == [name]
    assert len(ask(site, "remove" + "".join(f" 999999999-{n:08x}" for n in range(500)))) == 500


def test_imported_and_damaged_captures(site):
    start(site)
    capture = finished(site)
    imported = site.ctl("import", shutil.copy(capture["dump"], site.root)).stdout.strip()
    if os.geteuid() == 0:
        pathlib.Path(capture["path"], "sidecar").write_bytes(b"damaged" * 100)
    site.ctl("remove", imported, capture["id"])
    assert on_disk(site) == set()


@needs_root
def test_for_the_owner_and_root_alone(site):
    (site.root / "group").write_text(f"jitdump:x:{GROUP}:\n")
    daemon = start(site, wrapper=["unshare", "--mount", "--propagation", "private", "sh", "-c",
                                  f'mount --bind {site.root}/group /etc/group && exec "$@"', "sh"])
    owner, reader = as_user(OWNER), as_user(READER, GROUP)
    public, other, private = (finished(site, dumpable, wrapper=owner)["id"]
                              for dumpable in (True, True, False))

    def refusal(user, name):
        return site.ctl("remove", name, wrapper=user, status=1).stderr

    def outcome(user, name):
        script = ("import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
                  "s.connect(sys.argv[1]); s.send(sys.argv[2].encode());"
                  "print(s.recv(999).decode())")
        return json.loads(site.run(*user, "/usr/bin/python3", "-c", script, site.control,
                                   f"remove {name}").stdout)[name]

    assert public in listed(site, wrapper=reader)
    assert "only its process's user and root" in refusal(reader, public)
    for user, name in (as_user(STRANGER), public), (owner, private), (reader, private):
        assert "no capture has the id" in refusal(user, name)
        assert outcome(user, name) == {"outcome": "absent", "bytes": 0}
    assert on_disk(site) == {public, other, private}

    site.ctl("remove", public, wrapper=owner)
    site.ctl("remove", private)
    daemon.stop()
    assert "start it, or ask root" in refusal(owner, other)
    assert on_disk(site) == {other}


def test_without_a_daemon_nothing_else_goes(site):
    daemon = start(site)
    unwanted, ancient = finished(site), finished(site)
    running = site.client()
    spared = {ancient["id"], site.capture(running.pid)["id"]}
    daemon.kill()
    os.utime(pathlib.Path(ancient["path"], "sidecar"), (1, 1))

    assert "still being written" in site.ctl("remove", running.pid, unwanted["id"], status=1).stderr
    assert on_disk(site) == spared


def test_in_the_users_directory_beside_the_daemons(site):
    start(site)
    capture = finished(site)
    home = site.root / ".local/state/jitdump"
    imported = site.ctl("import", shutil.copy(capture["dump"], site.root),
                        env={"JITDUMP_STATE_DIR": str(home)}).stdout.strip()
    assert list(home.glob("*/*"))
    site.ctl("remove", imported, capture["id"], env={"JITDUMP_STATE_DIR": None})
    assert not on_disk(site) and not list(home.glob("*/*"))


@needs_root
@pytest.mark.parametrize("restart", [False, True])
def test_children_keep_their_names(site, restart):
    daemon = site.start_tracking()
    parent = site.client()
    address = parent.function("inherited")
    parent.flush()
    done, lasting = parent.fork(), parent.fork()
    done.exit()
    parent.exit()
    name = site.capture(parent.pid)["id"]

    assert site.json("remove", name) == [{"id": name, "freed_bytes": 0, "kept_for_children": True}]
    if restart:
        daemon.stop()
        site.start_tracking()
        site.ctl("vacuum")
    assert name not in listed(site)
    for verb in "info", "remove":
        assert "no capture" in site.ctl(verb, name, status=1).stderr
    assert [site.lookup(child.pid, address) for child in (done, lasting)] == ["inherited"] * 2

    site.ctl("remove", done.pid)
    assert name in on_disk(site)
    lasting.function("own")
    wait_until(lambda: name not in on_disk(site))
    assert site.lookup(lasting.pid, address) == "inherited"
    lasting.exit()


@needs_root
def test_parent_and_child_together(site):
    site.start_tracking()
    parent = site.client()
    parent.function("inherited")
    parent.flush()
    child = parent.fork()
    child.exit()
    parent.exit()
    assert [row["kept_for_children"] for row in site.json("remove", parent.pid, child.pid)] == \
        [False, False]
    assert on_disk(site) == set()
