# SPDX-License-Identifier: MIT
"""`make demo`, for those who may use perf and those who may not."""
import os
import re
import shutil

import pytest

from harness.stock import SOURCE, output_of, require, require_perf
from harness.tool import BUILD, NOBODY, installed

ORDINARY_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
LISTED = re.compile(r"^\S+ +\d+ +jvm +exited ", re.MULTILINE)


@pytest.fixture
def tool():
    require("javac")
    with installed() as tool:
        tool.install_agent()
        yield tool


def run_demo(tool, *wrapper, **options):
    demo = shutil.copytree(SOURCE / "tests/demo", tool.root / "demo")
    before = set(tool.prefix.iterdir())
    output = output_of(*wrapper, demo / "demo.sh", tool.prefix, cwd=tool.work,
                       env={**tool.env, "TMPDIR": str(tool.work)}, **options)

    assert LISTED.search(output), output
    assert set(tool.prefix.iterdir()) == before
    assert not any(tool.work.iterdir())
    return output


def test_demo_shows_a_profile_with_java_names(tool):
    require_perf()

    assert re.search(r"\d% +\[\.\] Demo\.collatzSteps\(long\)", run_demo(tool))


def test_demo_shows_names_where_perf_and_bpf_are_refused(tool):
    refuse = shutil.copy(BUILD / "tests/refuse-tracing", tool.root)
    output = run_demo(tool, refuse, **ORDINARY_USER)

    assert "    Demo.countPrimes(int)\n" in output
    assert "perf cannot record here" in output and "CAP_BPF" in output


def test_user_who_may_not_install_is_told_what_to(tool):
    script = shutil.copy(SOURCE / "tests/packages.sh", tool.root)
    (tool.root / "packages.txt").write_text("demo wanted-package\nlint other-package\n")
    output = output_of("setpriv", "--no-new-privs", script, "install", "demo", **ORDINARY_USER)

    assert output.endswith(" wanted-package\n") and "other-package" not in output
