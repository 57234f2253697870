# SPDX-License-Identifier: MIT
import contextlib
import os
import pathlib
import subprocess

import pytest

from harness.site import BUILD
from machine import Machine
from service import LUA_JIT, Process, Service

PROGRAMS = "flood", "puppet", "shared-address"


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    image = subprocess.check_output([pathlib.Path(__file__).with_name("image.sh")], text=True)
    kernel = os.environ["JITDUMP_GUEST_KERNEL"]
    packages = [path for path in BUILD.glob("deb/*.deb") if "-dbgsym_" not in path.name]
    files = [*packages, *(BUILD / "tests" / name for name in PROGRAMS)]

    with contextlib.closing(Machine(pathlib.Path(image.strip()), kernel, files,
                                    tmp_path_factory.mktemp("guest"))) as guest:
        guest.await_boot()
        guest.unpack_files()
        assert guest.run("uname -r").startswith(f"{kernel}.")
        yield guest


@pytest.fixture(scope="session")
def early_jit(guest):
    """Has had its JIT memory since before the service was installed."""
    process = Process(guest, 1001, LUA_JIT)
    process.await_lines(1)
    return process


@pytest.fixture(scope="session")
def service(guest, early_jit):
    service = Service(guest)
    service.install()
    return service


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and "guest" in item.funcargs:
        with contextlib.suppress(AssertionError, OSError):
            journal = item.funcargs["guest"].run("journalctl -b -u 'jitdumpd*' -n 40")
            report.sections.append(("The guest's journal", journal))
