# SPDX-License-Identifier: MIT
"""A wrong set-up leaves the runtime unharmed, and is named once with its remedy."""
import errno

import pytest

from harness.puppet import CAPTURING, NO_DAEMON, NO_MARKER, REFUSED
from harness.site import as_user, needs_root, wait_until


@pytest.mark.parametrize("path, error, remedy", [
    ("absent", errno.ENOENT, "start jitdumpd"),
    ("bin", errno.ECONNREFUSED, "JITDUMP_SOCKET"),
    ("x" * 200, errno.ENAMETOOLONG, "at most 107 bytes"),
])
def test_no_daemon_at_the_path(site, path, error, remedy):
    client = site.client(env={"JITDUMP_SOCKET": f"{site.root}/{path}"})
    assert client("load", "f", client("map", 1), 1) == -errno.ENOTCONN
    assert client("poll") == 0

    status = client.status()
    assert (status.state, status.error) == (NO_DAEMON, -error)
    assert str(site.root) in status.message and remedy in status.message


def test_small_file_size_limit_raises_no_signal(site, daemon):
    client = site.client(wrapper=["prlimit", "--fsize=4096"])
    assert client("load", "f", client("map", 1), 1) == -errno.ENOTCONN
    assert "resource limits" in client.status().message


@needs_root
def test_noexec_state_directory(site):
    site.state.mkdir()
    script = 'mount --bind -o noexec "$JITDUMP_STATE_DIR" "$JITDUMP_STATE_DIR" && exec "$0"'
    daemon = site.start_daemon(wrapper=["unshare", "--mount", "sh", "-c", script])

    for _ in range(2):
        client = site.client()
        client.function("stored")
        client.flush()
        assert client.status().state == NO_MARKER and "noexec" in client.status().message
        assert site.dump(client.pid).names == ["stored"]
    assert daemon.log.count("noexec") == 1
    assert "remount it with exec" in site.ctl("status").stdout


@needs_root
def test_unwritable_state_directory(site):
    site.root.chmod(0o777)
    site.state.mkdir()
    result = site.run(*as_user(54321), site.program("jitdumpd"), status=1)
    (line,) = result.stderr.splitlines()
    assert f"{site.state}: Permission denied" in line and "--state-dir" in line

    site.state.chmod(0o777)
    daemon = site.start_daemon("--track", "off", wrapper=as_user(54321))
    site.state.chmod(0o555)
    for _ in range(2):
        client = site.client()
        assert client("load", "f", client("map", 1), 1) == -errno.ENOTCONN
        assert client.status().state == REFUSED
        assert f"{site.state}: Permission denied" in client.status().message
    assert daemon.log.count("Permission denied") == 1

    site.state.chmod(0o777)
    wait_until(lambda: client("poll"))
    assert client.status().state == CAPTURING


def test_second_daemon_leaves_the_first_alone(site, daemon):
    assert "stop the jitdumpd that is there" in site.run(site.program("jitdumpd"), status=1).stderr
    assert site.client().status().state == CAPTURING


def test_daemon_replaces_no_file_with_its_socket(site):
    site.socket.parent.mkdir()
    site.socket.write_text("precious")
    site.run(site.program("jitdumpd"), status=1)
    assert site.socket.read_text() == "precious"


@pytest.mark.parametrize("arguments, cause", [
    ("--clock raw", "auto, monotonic or tsc, not 'raw'"),
    ("--track all", "off, clients or host, not 'all'"),
    ("now", "unexpected argument 'now'"),
    ("--bogus", "--bogus"),
])
def test_wrong_usage(site, arguments, cause):
    assert cause in site.run(site.program("jitdumpd"), *arguments.split(), status=2).stderr


def test_a_capture_knows_that_another_daemon_had_its_client_meanwhile(site, daemon):
    client = site.client()
    address = client.function("old")
    client.flush()
    daemon.stop()

    other = site.start_daemon("--state-dir", site.root / "other")
    wait_until(lambda: client("poll"))
    client.function("new", address=address)
    client.flush()
    other.stop()

    site.start_daemon()
    wait_until(lambda: client("poll"))
    client.flush()
    capture = site.capture(client.pid)
    assert capture["functions"] == 0 and capture["unknown"] >= 16

    client.function("new", address=address)
    client.flush()
    capture = site.capture(client.pid)
    assert capture["functions"] == 1
