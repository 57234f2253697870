# SPDX-License-Identifier: MIT
"""bin/jitdumpctl has `run` alone, and becomes another program for the other verbs."""
import re

import pytest

from harness.site import BUILD, WHOLE_CTL
from harness.stock import output_of


@pytest.mark.plain
def test_run_loads_only_what_it_needs():
    dynamic = output_of("readelf", "-d", BUILD / "bin/jitdumpctl")

    assert re.findall(r"NEEDED.*\[(lib[^.]+)", dynamic) == ["libjson-c", "libc"]


def test_a_link_to_it_finds_the_rest(site):
    (site.root / "link").symlink_to(site.program("jitdumpctl"))

    assert site.run(site.root / "link", "list", "--json").stdout.split() == ["[", "]"]


def test_a_missing_part_is_named(site):
    site.program("jitdumpctl")
    (site.prefix / WHOLE_CTL).unlink()

    assert f"{WHOLE_CTL}: No such file" in site.ctl("list", status=1).stderr
