# SPDX-License-Identifier: MIT
"""The RPMs' scriptlets, under systemd. The guest has no rpm, and borrows this machine's."""
import re
import shutil

import pytest

from harness.flood import ACCEPTED
from harness.site import BUILD
from harness.stock import output_of
from service import LUA_JIT, Load, Process, Service

DISK = "/opt/rpm"
# Its database knows none of Debian's packages.
RPM = f"RPM_CONFIGDIR={DISK}/config LD_LIBRARY_PATH={DISK} {DISK}/rpm --dbpath /rpm --nodeps"
UNITS = "jitdumpd.service jitdumpd.socket jitdumpd-control.socket"
ALICE = 1002


@pytest.fixture(scope="module")
def service(guest, tmp_path_factory):
    tree, rpm = tmp_path_factory.mktemp("rpm"), shutil.which("rpm")
    shutil.copytree("/usr/lib/rpm", tree / "config", ignore_dangling_symlinks=True)
    for file in rpm, *re.findall(r"=> (\S+)", output_of("ldd", rpm)), *BUILD.glob("rpm/*.rpm"):
        shutil.copy(file, tree)
    guest.mount(tree, DISK)
    guest.run(f"{RPM} --install {DISK}/*.rpm; systemctl enable --now jitdumpd")
    return Service(guest)


def test_the_service_captures_a_users_program(guest, service):
    jit = Process(guest, ALICE, f"jitdumpctl run -- {LUA_JIT}")
    jit.await_lines(1)
    jit.finish()

    assert service.status()["tracker"]["active"] and service.status()["problems"] == []
    assert [it["runtime"] for it in service.captures(ALICE) if it["loads"]] == ["luajit"]


def test_an_upgrade_restarts_it_and_loses_nothing(guest, service):
    load = Load(guest, ALICE)
    guest.wait_until(lambda: service.status()["records_stored"] > 100)
    pid = service.pid()
    guest.run(f"{RPM} --reinstall {DISK}/*.rpm")
    service.await_successor(pid)
    load.finish()

    assert set(load.outcomes()) == {ACCEPTED} and service.failures() == []
    load.check(service.dump(service.capture(load.pid)))


def test_removal_stops_it_and_keeps_the_captures(guest, service):
    dumps = [it["dump"] for it in service.captures() if it["dump"]]
    guest.run(f"{RPM} --erase jitdumpd libjitdump libjitdump-devel")

    assert not guest.succeeds(f"systemctl is-active {UNITS}")
    assert guest.run("find /etc/systemd/system -name 'jitdumpd*'") == ""
    assert dumps and all(guest.succeeds(f"test -s {dump}") for dump in dumps)
