# SPDX-License-Identifier: MIT
"""Dart's perf map is switched on unseen."""
import pathlib

import pytest

from harness.stock_runtimes.row import STOCK, command

pytestmark = [pytest.mark.matrix, pytest.mark.runtime("dart")]


@pytest.fixture
def site(site, daemon):
    site.install_adapters()
    return site


def captured(site):
    (pid,) = {it["pid"] for it in site.json("list") if it["runtime"] == "dart"}
    return pid, pathlib.Path(f"/tmp/perf-{pid}.map")


@pytest.mark.parametrize("verb", [[], ["run"]])
def test_the_program_sees_no_flag(site, verb):
    dart = command("dart", *verb, STOCK / "cases.dart", "arguments")
    site.env["CI"] = "true"  # which keeps Dart's tools from sending analytics
    assert site.ctl("run", "--", *dart).stdout == site.run(*dart).stdout

    pid, perf_map = captured(site)
    assert any(name.endswith("main") for name in site.dump(pid).names) and not perf_map.exists()


def test_the_users_map_is_kept_and_captured(site):
    site.ctl("run", "--", *command("dart", "--generate-perf-events-symbols", STOCK / "cases.dart",
                                   "arguments"))
    pid, perf_map = captured(site)
    lines = perf_map.read_text()
    perf_map.unlink()
    assert lines.splitlines()[-1].split(" ", 2)[2] in site.dump(pid).names
