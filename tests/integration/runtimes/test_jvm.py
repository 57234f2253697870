# SPDX-License-Identifier: MIT
"""The JVM agent, in a real JVM."""
import contextlib
import pathlib
import re
import subprocess

import pytest

from harness.site import PLAIN_BUILD, TIMEOUT, PreloadSite, temporary_site, wait_until
from harness.stock import SOURCE, Perf, output_of, require

PROGRAMS = SOURCE / "tests/programs"
CHAIN = [f"HotChain.{name}(long, int)" for name in ("inner", "middle", "outer")]
PRIMITIVES = "Guest.primitives(boolean, byte, char, short, int, long, float, double)"
PASSING = "Guest$Passing.applyAsInt(int)"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    require("javac")
    directory = tmp_path_factory.mktemp("classes")
    output_of("javac", "-d", directory, PROGRAMS / "HotChain.java", PROGRAMS / "Guest.java")
    return directory


@contextlib.contextmanager
def site_with_agent():
    if not (PLAIN_BUILD / "lib/jitdump/libjitdump-jvm.so").exists():
        pytest.skip("the agent was not built")
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        yield site


@pytest.fixture
def site():
    with site_with_agent() as site:
        yield site


@pytest.fixture(scope="module")
def perf(classes):
    with site_with_agent() as site:
        perf = Perf(site)
        separate = [f"-XX:CompileCommand=dontinline,{name.partition('(')[0]}" for name in CHAIN]
        site.ctl("record", "-g", "-e", "cpu-clock", "-F", "500", "--",
                 "java", *separate, "-cp", classes, "HotChain")
        yield perf


@pytest.mark.runtime("jvm")
def test_hot_method_is_first(perf):
    assert next(iter(perf.report("symbol"))) == CHAIN[0]


def test_call_graph_has_three_compiled_frames(perf):
    samples = perf.run("script", "-F", "ip,sym").strip().split("\n\n")
    stacks = [re.findall(r"^\s*[0-9a-f]+ (.*)$", sample, re.MULTILINE) for sample in samples]
    # Nearly every sample has the inlined method as one more frame on top.
    stacks = [stack[1:] if stack[:1] == ["HotChain.mix(long)"] else stack for stack in stacks]
    hot = [stack[:3] for stack in stacks if stack[:1] == CHAIN[:1]]

    assert hot.count(CHAIN) > 0.9 * len(hot)


@pytest.mark.runtime("jvm")
def test_hot_line_is_that_of_the_inlined_method(perf):
    source = (PROGRAMS / "HotChain.java").read_text().splitlines()
    [line] = [number for number, text in enumerate(source, 1) if text.endswith("the hot line")]

    assert next(iter(perf.report("srcline"))) == f"HotChain.java:{line}"


class Guest:
    """A JVM that compiles nothing but the methods of Guest.java, and so goes idle."""

    def __init__(self, site, process):
        self.site = site
        self.process = process
        assert process.stdout.readline() == "ready\n"

    def tell(self, word):
        print(word, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == word + "\n"

    def await_capture(self, env, condition, meanwhile=lambda: None):
        def look():
            meanwhile()
            return [capture for capture in self.site.json("list", env=env)
                    if capture["pid"] == self.process.pid and capture["dump"]
                    and condition(capture)]

        return wait_until(look, TIMEOUT / 4)[0]

    def await_name(self, env, name):
        return self.await_capture(env, lambda capture: loads_of(capture, name))


def dump_of(capture):
    return pathlib.Path(capture["dump"]).read_bytes()


def loads_of(capture, name):
    return dump_of(capture).count(b"\0" + name.encode() + b"\0")


@pytest.fixture
def start_guest(site, classes):
    @contextlib.contextmanager
    def start(socket, agents=1):
        command = ["java", *[f"-agentpath:{site.agent}"] * agents, "-Xcheck:jni", "-Xbatch",
                   "-XX:TieredStopAtLevel=1", "-XX:-Inline", "-XX:CompileCommand=quiet",
                   "-XX:CompileCommand=compileonly,Guest*.*", "-XX:+EnableDynamicAgentLoading",
                   "-cp", classes, "Guest"]
        with subprocess.Popen(command, env={**site.env, "JITDUMP_SOCKET": str(socket)}, text=True,
                              cwd=site.work, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as process:
            try:
                yield Guest(site, process)
                assert process.communicate(timeout=TIMEOUT) == ("", None)
                assert process.returncode == 0
            finally:
                process.kill()

    return start


def test_names_are_as_a_programmer_writes_them(site, start_guest):
    with site.private_daemon() as env, start_guest(env["JITDUMP_SOCKET"]) as guest:
        for name in (PRIMITIVES,
                     "Guest.references(int[][], java.lang.String[], java.util.Map$Entry)",
                     "Guest.größe数\U0001d465()",
                     "Guest$Nested.<init>()",
                     "Interpreter"):
            capture = guest.await_name(env, name)
        guest.await_capture(env, lambda capture: re.search(
            rb"\0Guest\$\$Lambda[$\d]*/0x[0-9a-f]+\.applyAsInt\(int\)\0", dump_of(capture)))

    assert (capture["runtime"], capture["lost"]) == ("jvm", 0)


def test_unloaded_method_loses_its_name(site, start_guest):
    with site.private_daemon() as env, start_guest(env["JITDUMP_SOCKET"]) as guest:
        guest.tell("load")
        loaded = guest.await_name(env, PASSING)
        guest.await_capture(env, lambda capture: capture["loads"] - capture["functions"] >
                            loaded["loads"] - loaded["functions"],
                            meanwhile=lambda: guest.tell("collect"))


def test_late_daemon_gets_the_code_of_an_idle_jvm(site, start_guest):
    socket = site.work / "late"
    with start_guest(socket) as guest, site.private_daemon() as env:
        socket.symlink_to(env["JITDUMP_SOCKET"])
        capture = guest.await_name(env, PRIMITIVES)
        assert loads_of(capture, "Interpreter") == loads_of(capture, "call_stub") == 1
        assert capture["functions"] == capture["loads"], "a buffer hides the stubs in it"

        guest.tell("load")
        guest.await_name(env, PASSING)


@pytest.mark.parametrize("agents_at_launch", [0, 2])
def test_loading_twice_reports_once(site, start_guest, agents_at_launch):
    with site.private_daemon() as env, \
            start_guest(env["JITDUMP_SOCKET"], agents_at_launch) as guest:
        for _ in range(2):
            assert "return code: 0" in output_of("jcmd", guest.process.pid, "JVMTI.agent_load",
                                                 f'"{site.agent}"')
        guest.tell("load")
        capture = guest.await_name(env, PASSING)

        assert [loads_of(capture, name) for name in (PRIMITIVES, PASSING)] == [1, 1]


@pytest.mark.parametrize("socket", ["absent", "x" * 200], ids=["no daemon", "bad path"])
def test_jvm_runs_on_in_silence(start_guest, socket):
    with start_guest(socket) as guest:
        guest.tell("load")
        guest.tell("collect")
