# SPDX-License-Identifier: MIT
"""`make demo`, for those who may use perf and those who may not."""
import re
import shutil

import pytest

from harness.site import BUILD, ORDINARY_USER, PreloadSite, temporary_site
from harness.stock import SOURCE, output_of, require, require_perf

pytestmark = pytest.mark.plain

LISTED = re.compile(r"^\S+ +\d+ +jvm +exited ", re.MULTILINE)


@pytest.fixture
def site():
    require("javac")
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        yield site


def run_demo(site, *wrapper, **options):
    demo = shutil.copytree(SOURCE / "tests/demo", site.root / "demo")
    before = set(site.prefix.iterdir())
    output = output_of(*wrapper, demo / "demo.sh", site.prefix, cwd=site.work,
                       env={**site.env, "TMPDIR": str(site.work)}, **options)

    assert LISTED.search(output), output
    assert set(site.prefix.iterdir()) == before
    assert not any(site.work.iterdir())
    return output


def test_demo_shows_a_profile_with_java_names(site):
    require_perf()

    report = run_demo(site).rpartition("\n$ ")[2]
    assert report.startswith("jitdumpctl report")
    assert re.search(r"\d% +Tier4.* Logs\.checksum\(long\[\]\)", report), report


def test_demo_shows_names_where_perf_and_bpf_are_refused(site):
    refuse = shutil.copy(BUILD / "tests/refuse-tracing", site.root)
    output = run_demo(site, refuse, **ORDINARY_USER)

    assert "    Logs.checksum(long[])\n" in output
    assert "perf cannot record here" in output and "CAP_BPF" in output


def test_user_who_may_not_install_is_told_what_to(site):
    script = shutil.copy(SOURCE / "tests/packages.sh", site.root)
    (site.root / "packages.txt").write_text("demo wanted-package\nlint other-package\n")
    output = output_of("setpriv", "--no-new-privs", script, "install", "demo", **ORDINARY_USER)

    assert output.endswith(" wanted-package\n") and "other-package" not in output
