# SPDX-License-Identifier: MIT
"""The configuration file, and reloading it."""
import pathlib
import re
import signal
import socket

import pytest

from harness.site import TIMEOUT, needs_root, wait_until

SHIPPED = pathlib.Path(__file__).parents[3] / "systemd/jitdumpd.conf"


def configure(site, content):
    path = site.root / "jitdumpd.conf"
    path.write_bytes(content)
    return path


def reload(daemon):
    count = daemon.log.count("reloaded")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.log.count("reloaded") > count)


def test_shipped_file_lists_every_setting_with_a_valid_value(site):
    lines = re.findall(r"^#?([a-z-]+ = \S+)$", SHIPPED.read_text(), re.MULTILINE)
    flags = set(re.findall(r"^  --([a-z-]+) ", site.run(site.program("jitdumpd"), "--help").stdout,
                           re.MULTILINE))
    assert {line.split()[0] for line in lines} == flags - {"config", "probe-clock", "transient"}

    site.start_daemon("--config", configure(site, "\n".join(lines).encode()), "--track", "off",
                      "--socket", site.socket, "--control", site.control, "--state-dir", site.state)
    assert site.json("status")["tracker"]["mode"] == "off"


@pytest.mark.parametrize("content", [
    b"track = off\nclock = tsc\n",
    b"\xef\xbb\xbf# saved on Windows\r\ntrack=off\r\n\r\nclock=tsc",
    b"track = off\n  clock\t=\ttsc  \n",
    b"track = 'off' ; for now\nclock = \"tsc\" # for PT\n",
    b"#" + b"long " * 200 + b"\ntrack: off\nclock: tsc\n",
])
def test_file_as_people_save_it(site, content):
    site.start_daemon("--config", configure(site, content))
    status = site.json("status")
    assert (status["tracker"]["mode"], status["clock"]) == ("off", "tsc")


@pytest.mark.parametrize("content, cause", [
    (b"\n# note\nclock = fast\n", ":3: clock is auto, monotonic or tsc, not 'fast'"),
    (b"clok = tsc\n", ":1: clok is not a setting"),
    (b"quiet = no\nclock tsc", ":2: expected `name = value`"),
    (b"[daemon]\nclock = tsc\n", ":1: expected `name = value`"),
    (b"max-age =\n", ":1: max-age is 0, or a number"),
    (b"clock = tsc\n\nclock = auto\n", ":3: clock is already set on line 1"),
    (b"state-dir = /" + b"x" * 300, ":1: a line of more than"),
    ("clock = tsc\n".encode("utf-16"), ":1: a NUL or a lone carriage return"),
    (b"# old Mac\rclock = tsc\r", ":1: a NUL or a lone carriage return"),
    (b"clock = \x1b[2J\n", "not '\\x1b[2J'"),
])
def test_wrong_line_is_named(site, content, cause):
    path = configure(site, content)
    (line,) = site.run(site.program("jitdumpd"), "--config", path, status=1).stderr.splitlines()
    assert str(path) in line and cause in line


def test_unreadable_file(site):
    for path, cause in (site.root / "absent", "No such file"), (site.root, "Is a directory"):
        assert cause in site.run(site.program("jitdumpd"), "--config", path, status=1).stderr


def test_reload_applies_all_or_nothing(site):
    path = configure(site, b"clock = monotonic\n")
    daemon = site.start_daemon("--config", path)
    old = site.client()

    configure(site, b"clock = tsc\nmax-use = lots\n")
    reload(daemon)
    status = site.json("status")
    assert status["clock"] == "monotonic" and "old settings stay" in status["problems"][0]
    assert f"{path}:2: max-use" in daemon.log
    assert "config-wrong" in site.ctl("doctor", status=1).stdout

    configure(site, b"clock = tsc\nmax-user-connections = 2\ntrack = off\n")
    reload(daemon)
    new, refused = site.client(), site.client()
    assert [site.capture(client.pid)["clock"] for client in (old, new)] == ["monotonic", "tsc"]
    assert "limit of 2 connections" in refused.status().message
    assert "track stays clients until the daemon is restarted" in daemon.log
    assert site.json("status")["problems"] == []


def test_flags_override_the_file_also_after_a_reload(site):
    daemon = site.start_daemon("--clock", "tsc", "--config", configure(site, b"clock=monotonic"))
    reload(daemon)
    assert site.json("status")["clock"] == "tsc"


@needs_root
def test_privileged_probe_answers_for_a_daemon_that_is_refused(site):
    def perf_converts(*wrapper):
        daemon = site.start_daemon(wrapper=wrapper)
        answer = site.json("status")["counter"]["perf_converts"]
        daemon.stop()
        return answer

    truth, refusing = perf_converts(), site.program("refuse-tracing")
    assert perf_converts(refusing) is None
    site.run(site.program("jitdumpd"), "--probe-clock")
    assert perf_converts(refusing) is truth is not None


def test_the_watchdog_does_not_time_the_start(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(str(site.root / "notify"))
        notify.settimeout(TIMEOUT)
        site.spawn(site.program("jitdumpd"),
                   env={"NOTIFY_SOCKET": notify.getsockname(), "WATCHDOG_USEC": "30000000"})

        assert [notify.recv(4096) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
