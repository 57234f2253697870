# SPDX-License-Identifier: MIT
"""bin/jitdumpctl has `run` alone, and becomes another program for the other verbs."""
import json
import re
import socket

import pytest

from harness.site import BUILD, TIMEOUT, WHOLE_CTL
from harness.stock import output_of


@pytest.mark.plain
def test_run_loads_only_what_it_needs():
    dynamic = output_of("readelf", "-d", BUILD / "bin/jitdumpctl")

    assert re.findall(r"NEEDED.*\[(lib[^.]+)", dynamic) == ["libjson-c", "libc"]


def test_a_link_to_it_finds_the_rest(site):
    (site.root / "link").symlink_to(site.program("jitdumpctl"))

    assert json.loads(site.run(site.root / "link", "list", "--json").stdout) == []


def test_a_missing_part_is_named(site):
    site.program("jitdumpctl")
    (site.prefix / WHOLE_CTL).unlink()

    assert f"{WHOLE_CTL}: No such file" in site.ctl("list", status=1).stderr


def test_by_a_bare_name_the_other_runs_nothing_from_the_working_directory(site):
    site.program("jitdumpctl")
    (site.work / "jitdumpd").write_text("#!/bin/sh\n: >ran\n")
    (site.work / "jitdumpd").chmod(0o755)

    result = site.run("jitdumpctl", "run", "--", "true", executable=site.prefix / WHOLE_CTL,
                      status=1)
    assert not (site.work / "ran").exists()
    assert "libexec/jitdump/jitdumpd: No such file" in result.stderr


@pytest.mark.parametrize("reply", [{}, {"error": "Argument list too long"}],
                         ids=["version 0.6", "refusal"])
def test_run_asks_for_a_status_that_track_did_not_bring(site, reply):
    status = {"socket": "/elsewhere/socket", "caught_up": True}
    site.control.parent.mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.settimeout(TIMEOUT)
        listener.bind(str(site.control))
        listener.listen()
        run = site.start_ctl("run", "--", "printenv", "JITDUMP_SOCKET")
        for request, answer in (b"track", reply), (b"status", status), (b"status", status):
            with listener.accept()[0] as connection:
                assert connection.recv(64) == request
                connection.send(json.dumps(answer).encode())
    assert run.communicate(timeout=TIMEOUT)[0] == "/elsewhere/socket\n" and run.returncode == 0
