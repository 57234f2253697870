# SPDX-License-Identifier: MIT
"""What the JVM agent reads in HotSpot's own structures, against the code and against jcmd."""
import collections
import os
import pathlib
import re
import shutil
import struct
import subprocess

import pytest

from harness.site import PLAIN_BUILD, TIMEOUT, wait_until
from harness.stacks import needs_unwinder
from harness.stock import SOURCE, output_of, require

pytestmark = needs_unwinder

PROGRAM = SOURCE / "tests/programs/Fickle.java"
ANSWER, STEP, REPEAT = "Fickle$Late.answer()", "Fickle.step(int)", "Fickle.repeat(int)"
UNKNOWN, COMPILED, STUB, INTERPRETER, BYTECODE = range(1, 6)
LOAD, FRAME = 7, 5
Frame = collections.namedtuple("Frame", "address size kind bytes complete verified_entry osr_entry "
                                        "deopt deopt_mh original_pc method")
# More JDKs to test with, as their home directories with colons between.
JDKS = [None, *filter(None, os.environ.get("JITDUMP_TEST_JDKS", "").split(":"))]


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    require("javac", "jar")
    directory = tmp_path_factory.mktemp("classes")
    output_of("javac", "--release", "11", "-d", directory / "classes", PROGRAM)
    (directory / "manifest").write_text("Premain-Class: Fickle\nCan-Retransform-Classes: true\n")
    output_of("jar", "cfm", directory / "fickle.jar", directory / "manifest",
              "-C", directory / "classes", ".")
    return directory / "fickle.jar"


@pytest.fixture(params=JDKS)
def home(request):
    require("java")
    return pathlib.Path(request.param or pathlib.Path(shutil.which("java")).resolve().parents[1])


class Jvm:
    def __init__(self, site, process):
        self.site, self.process, self.pid = site, process, process.pid
        self.tell("ping")

    def tell(self, *words):
        for word in words:
            print(word, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == word + "\n"

    def frames(self, kind=None, holding=b""):
        """From the sidecar, as no verb shows them."""
        data = (pathlib.Path(self.site.capture(self.pid)["path"]) / "sidecar").read_bytes()
        (at,), frames = struct.unpack_from("<I", data, 12), []
        while at + 8 <= len(data):
            size, entry = struct.unpack_from("<IH", data, at)
            if size == 0 or at + size > len(data):
                break
            section = at + 40
            while entry == LOAD and section < at + size and holding in data[at:at + size]:
                what, length = struct.unpack_from("<II", data, section)
                if what == FRAME:
                    frames.append(Frame(*struct.unpack_from("<Q12xI", data, at + 16),
                                        *struct.unpack_from("<7IiQ", data, section + 8)))
                section += 8 + length
            at += (size + 7) & ~7
        return [frame for frame in frames if kind in (None, frame.kind)]

    def bytecodes(self, part):
        return self.frames(BYTECODE, part.encode())

    def read(self, address, size):
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)


@pytest.fixture
def start(site, daemon, jar):
    if not (PLAIN_BUILD / "lib/jitdump/libjitdump-jvm.so").exists():
        pytest.skip("the agent was not built")
    site.install_adapters()
    started = []

    def start(home, *flags, run=None):
        wrapper = [] if run is None else [site.program("jitdumpctl"), "run", *run, "--"]
        process = site.spawn(*wrapper, "sh", "-c", 'echo $$; exec "$@"', "sh", home / "bin/java",
                             "-Xbatch", "-Xcheck:jni", "-XX:-Inline", "-XX:+UseSerialGC",
                             "-XX:+EnableDynamicAgentLoading", *flags, "-cp", jar, "Fickle",
                             stderr=subprocess.STDOUT)
        pid = int(process.stdout.readline())
        started.append(Jvm(site, process))
        started[-1].pid = pid
        return started[-1]

    yield start
    for jvm in started:
        assert jvm.process.communicate(timeout=TIMEOUT)[0] == "" and jvm.process.returncode == 0


def test_frames_agree_with_the_code(site, start, home):
    jvm = start(home)
    jvm.tell("warm", "load")
    site.ctl("attach", jvm.pid)
    frames = {frame.address: frame for frame in jvm.frames()}
    names = {method["name"]: frames[int(method["address"], 16)]
             for method in site.json("methods", jvm.pid)}

    assert {frame.kind for frame in frames.values()} == {COMPILED, STUB, INTERPRETER}
    assert jvm.frames(INTERPRETER) == [names["Interpreter"]]
    assert names["SafepointBlob"].bytes > 16 * 8

    # The entry of the others is overwritten.
    entrant = [version for version in site.json("disasm", jvm.pid, "Fickle.*", "--all-versions")
               if not version["not_entrant"]]
    assert {STEP, REPEAT} <= {version["name"] for version in entrant}
    for version in entrant:
        frame = frames[int(version["address"], 16)]
        texts = {row["offset"]: row["text"] for row in version["instructions"]}
        assert {frame.verified_entry, frame.complete, frame.osr_entry} <= set(texts)
        assert frame.complete < frame.deopt < frame.size and 0 <= frame.original_pc < frame.bytes
        grown = [int(text.split()[-1], 16) for offset, text in texts.items()
                 if offset < frame.complete and text.startswith("sub rsp, ")]
        pushed = any(text == "push rbp" for offset, text in texts.items()
                     if offset < frame.complete)
        assert frame.bytes == grown[-1] + 8 * pushed + 8


def test_compiles_agree_with_jcmd(site, start, home):
    jvm = start(home)
    jvm.tell("warm", "turn")
    site.ctl("attach", jvm.pid)
    listed = re.findall(r"^(\d+) (\d) (\d) Fickle\.(\w+)\S+ \[\w+, (\w+) -",
                        output_of(home / "bin/jcmd", jvm.pid, "Compiler.codelist"), re.MULTILINE)
    versions = site.json("disasm", jvm.pid, "Fickle.*", "--all-versions")

    assert {(int(number), f"Tier{tier}", state != "0", int(address, 16))
            for number, tier, state, _, address in listed} == \
        {(version["compile_id"], version["opt_level"][:5], version["not_entrant"],
          int(version["address"], 16)) for version in versions}
    assert {(method["compile_id"], method["opt_level"], method["method_index"])
            for method in site.json("methods", jvm.pid, "--name", "Fickle.*")} == \
        {(version["compile_id"], version["opt_level"], 0) for version in versions}
    assert {version["name"] for version in versions
            if version["osr"] and version["opt_level"].endswith("OSR")} == {REPEAT}

    (running,) = [row for row in listed if row[2:4] == ("0", "step")]
    shown = site.ctl("disasm", jvm.pid, STEP)
    assert f"; Tier4, compile id {running[0]}\n" in shown.stdout
    assert "showing 1 of" in shown.stderr and "need not" not in shown.stderr


@pytest.mark.parametrize("way", ["launch", "attach", "attach again", "attach under run"])
def test_bytecodes_are_named_only_for_call_stacks(site, start, home, way):
    jvm = start(home, run={"launch": ["--call-stacks"], "attach under run": []}.get(way))
    jvm.tell("warm")
    if way in ("attach again", "attach under run"):
        site.ctl("attach", jvm.pid)
        wait_until(lambda: STEP in site.dump(jvm.pid).names)
        assert not jvm.frames(BYTECODE)
    assert site.json("attach", "--call-stacks", jvm.pid)["attached"] == (way != "launch")

    def find_step():
        methods = {frame.method: frame for frame in jvm.frames(BYTECODE)}
        compiled = {frame.address: frame for frame in jvm.frames(COMPILED)}
        return [(row["name"], methods[compiled[int(row["address"], 16)].method])
                for row in site.json("methods", jvm.pid, "--name", "Fickle.step")]

    name, step = wait_until(find_step)[0]
    assert site.lookup(jvm.pid, step.address) == name
    assert jvm.read(step.address + step.size - 3, 3) == b"\x04\x60\xac"  # iconst_1, iadd, ireturn
    natives = [frame for frame in jvm.frames(BYTECODE) if frame.address == frame.method]
    assert natives and {frame.size for frame in natives} == {8}

    jvm.tell("load")
    (answer,) = wait_until(lambda: jvm.bytecodes(ANSWER))
    found = site.json("lookup", jvm.pid, hex(answer.address + answer.size - 1))
    assert found["name"] == ANSWER
    assert PROGRAM.read_text().splitlines()[found["line"] - 1].endswith("the last line")
    assert set(jvm.bytecodes("Fickle$$Lambda")) & set(jvm.bytecodes(".getAsInt()"))


def test_redefined_class_is_reported_again(site, start, home, jar):
    jvm = start(home, f"-javaagent:{jar}", run=["--call-stacks"])
    jvm.tell("load")
    (before,) = wait_until(lambda: jvm.bytecodes(ANSWER))

    jvm.tell("redefine")
    (after,) = wait_until(lambda: set(jvm.bytecodes(ANSWER)) - {before})
    assert site.lookup(jvm.pid, after.address) == ANSWER
    assert after.method != before.method and jvm.read(after.address, 2) == bytes([0x10, 21])


def test_refused_attach_leaves_a_captured_jvm_worth_a_profile(site, start, home):
    jvm = start(home, "-XX:+DisableAttachMechanism", run=[])

    assert "interpreted frames" in site.ctl("attach", "--call-stacks", jvm.pid).stderr
    assert not jvm.frames(BYTECODE)


def test_unknown_layout_is_not_guessed(site, start, home):
    changed = site.root / "jdk"
    output_of("cp", "-rs", home.resolve(), changed)
    for name in "bin/java", "lib/server/libjvm.so":
        (changed / name).unlink()
        (changed / name).write_bytes((home / name).read_bytes().replace(b"_orig_pc_offset\0",
                                                                        b"_orig_pc_offsex\0"))
        (changed / name).chmod(0o755)
    jvm = start(changed)
    jvm.tell("warm")
    site.ctl("attach", "--call-stacks", jvm.pid)

    assert {frame[2:] for frame in jvm.frames()} == {(UNKNOWN, *[0] * 8)}
    assert {(method["opt_level"], method["compile_id"])
            for method in site.json("methods", jvm.pid, "--name", STEP)} == {(None, None)}
