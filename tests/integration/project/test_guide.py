# SPDX-License-Identifier: MIT
"""The guide's commands print what it shows, and the manual's links lead somewhere.

tests/guest runs the guide's section about the service.
"""
import os
import platform
import re
import shutil
import signal
import subprocess

import pytest

from harness import guide
from harness.decoding import SteppedRun
from harness.site import BUILD, PreloadSite, temporary_site, wait_until
from harness.stock import SOURCE, make, require, require_perf

pytestmark = pytest.mark.plain

# Each goes on with the files of the one before.
JAVA_TASKS = ["Profile a command", "Profile a running service", "Find why a function is slow",
              "Compare two runs"]
TRACE_TASK, RUNTIME_TASK = "Trace with Intel PT", "Add it to a runtime"
GUEST_TASK = "Run it on a fleet"
PAGES = [SOURCE / "README.md", *SOURCE.glob("docs/**/*.md")]

# Has the stepper begin when the function has been reported.
MARK_AFTER_LOAD = """
#include <signal.h>
#include <jitdump.h>
#define jitdump_load(...) (jitdump_load(__VA_ARGS__), raise(SIGUSR2))
"""


class Terminal:
    """One shell, whose output is in a file."""

    def __init__(self, site):
        self.screen, self.statuses = site.root / "screen", site.root / "statuses"
        self.statuses.touch()
        with self.screen.open("a") as screen:
            self.shell = site.spawn("bash", stdout=screen, stderr=subprocess.STDOUT,
                                    start_new_session=True, bufsize=1)

    def type(self, step):
        os.truncate(self.screen, 0)
        os.truncate(self.statuses, 0)
        self.shell.stdin.write(f"{{ {step.command}\n}} </dev/null; echo $? >>{self.statuses}\n")
        assert wait_until(self.statuses.read_text) == "0\n", self.screen.read_text()

        if step.command.endswith("&"):
            wait_until(lambda: not step.missing_from(self.screen.read_text()))
        step.check(self.screen.read_text())

    def follow(self, title):
        for step in guide.steps(title):
            self.type(step)


@pytest.fixture
def site():
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        shutil.copytree(SOURCE / "tests/demo", site.work, dirs_exist_ok=True)
        site.env["PATH"] = f"{site.prefix}/bin:{site.env['PATH']}"
        yield site


@pytest.fixture
def terminal(site):
    if platform.machine() != "x86_64":
        pytest.skip("the guide shows x86-64")
    require_perf()
    terminal = Terminal(site)
    yield terminal
    os.killpg(terminal.shell.pid, signal.SIGKILL)


@pytest.fixture
def library(site):
    require("cc", "pkg-config")
    make("install-library", BUILD=BUILD, PREFIX=site.prefix)
    site.env.update(PKG_CONFIG_PATH=f"{site.prefix}/lib/pkgconfig",
                    LD_LIBRARY_PATH=f"{site.prefix}/lib")


@pytest.mark.slow
def test_the_tasks_on_a_java_program(terminal):
    require("javac")
    for title in JAVA_TASKS:
        terminal.follow(title)


def test_adding_it_to_a_runtime(library, terminal):
    terminal.follow(RUNTIME_TASK)


def test_reading_a_trace(site, library, terminal):
    (site.work / "mark.h").write_text(MARK_AFTER_LOAD)
    site.run("sh", "-c", "cc -include mark.h tiny-jit.c $(pkg-config --cflags --libs jitdump)")
    run = SteppedRun(site, ["./a.out"], stepper_flags=["-n", 200])
    site.ctl("inject", "-i", run.trace().write(site.work / "raw.data"), "-o", "perf.data")

    terminal.follow(TRACE_TASK)


def test_no_task_is_left_untested():
    shown = {title for title, text in guide.sections().items() if guide.blocks(text, "console")}
    assert shown == {*JAVA_TASKS, TRACE_TASK, RUNTIME_TASK, GUEST_TASK}


@pytest.mark.parametrize("language, name", [("java", "Logs.java"), ("c", "tiny-jit.c")])
def test_the_source_that_is_shown_is_the_examples(language, name):
    (excerpt,) = guide.blocks("".join(guide.sections().values()), language)
    source = (SOURCE / "tests/demo" / name).read_text()
    assert " ".join(excerpt.split()) in " ".join(source.split())


@pytest.mark.parametrize("output, missing", [
    ("a warning\n 7.25%  0x7fe0  idiv rbx\nmore\nsum(n) 1.1M", None),
    ("sum(n) 12M\n50.0% 0x10 idiv r10", "sum(n) 3M"),
    ("50.0% 0x10 imul r10\nsum(n) 3M", "50.0% 0x10 idiv r10"),
    ("50.0% 0x10 idiv r10\nsum(n)", "sum(n) 3M"),
])
def test_only_numbers_and_registers_may_vary(output, missing):
    step = guide.Step("", ["50.0% 0x10 idiv r10", "...", "sum(n) 3M"])
    assert step.missing_from(output) == missing


def test_the_protocols_example_reports_a_function(site):
    (client,) = guide.blocks((SOURCE / "docs/reference/protocol.md").read_text(), "python")
    site.ctl("run", "--", "/usr/bin/python3", "-c", client)

    (capture,) = site.json("list")
    (function,) = site.json("disasm", capture["id"], "answer()")
    assert [row["text"] for row in function["instructions"]] == ["mov eax, 0x2a", "ret"]


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    broken, listed = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page == PAGES[0]:
                listed.add(target)

    assert broken == []
    assert {page.resolve() for page in PAGES[1:] if page.parent.name != "man"} <= listed
