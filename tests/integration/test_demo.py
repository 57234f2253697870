# SPDX-License-Identifier: MIT
"""`make demo`, for those who may use perf and those who may not."""
import os
import re
import shutil

import pytest

from harness.stock import SOURCE, output_of, require, require_perf
from harness.tool import BUILD, NOBODY, installed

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
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
    output = run_demo(tool, refuse, **user)

    assert "    Demo.countPrimes(int)\n" in output
    assert "perf cannot record here" in output and "CAP_BPF" in output
