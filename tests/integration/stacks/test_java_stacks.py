# SPDX-License-Identifier: MIT
"""`record -g` on HotSpot, against the chains that Chains.java has by construction."""
import collections
import copy
import os
import pathlib
import re
import shutil

import pytest

from harness.runtimes import PROGRAMS
from harness.sampling import let_run, record_running
from harness.site import PLAIN_BUILD, TIMEOUT
from harness.stacks import judge, needs_unwinder, read_stacks, record
from harness.stock import ROOM_FOR_STACKS, output_of, require, require_perf

pytestmark = [needs_unwinder, pytest.mark.slow]

# More JDKs to test with, as their home directories with colons between.
JDKS = [None, *filter(None, os.environ.get("JITDUMP_TEST_JDKS", "").split(":"))]
SOURCE = PROGRAMS / "stacks/Chains.java"
# More bytecode than the 325 bytes up to which a hot method is inlined.
PADDING = "if (never) kept = new long[] {%s};" % ", ".join(["7"] * 50)
FREQUENCY = 999
SECONDS = 3  # of CPU time, so that a busy machine gives as many samples


def java(*names):
    return [rf"Chains[.$]{name}\(.*" for name in names]


def scene(name, *tails):
    return [java("main", name) + tail for tail in [java("goesOn"), *tails]]


# Stubs and native functions are in the chains too, or the loss of their caller would not show.
SCENES = {
    "calls": scene("calls", java("callsOuter", "callsMiddle", "callsInner", "callsLeaf")),
    "stubs": scene("stubs", java("stubsMiddle") + [
        r".*jlong_disjoint_arraycopy.*|.*libmSin.*"]),
    "megamorphic": scene("megamorphic", java("megamorphicMiddle") + [
        r"Chains\$[A-D]\.by.*|[iv]table stub"]),
    "natives": scene("natives", *(
        java("nativesMiddle", "down") + ["Java_Chains_down", *tail]
        for tail in (["native_spin"], java("up", "spin")))),
    "deoptimised": scene("deoptimised", *(
        java("deoptimisedOuter", "deoptimisedInlined", "deoptimisedInner", "changeTarget", last)
        for last in ("spin", "goesOn"))),
    "exceptions": scene("exceptions",
                        java("exceptionsOuter", "exceptionsMiddle", "exceptionsInner")),
    "deep": scene("deep", java(*["descend"] * 200, "spin")),
    "handles": scene("handles", java("handlesMiddle", "handlesInner")),
    "runtime": scene("runtime", java("runtimeMiddle") + [r"java\.lang\.Throwable\.<init>\(\)"]),
}
# What a warm JVM must have been seen in, for a scene to have tested what it is there for.
WITNESSES = {
    "stubs": r".*disjoint_arraycopy.*",
    "megamorphic": "itable stub",
    "natives": java("up")[0],
    "exceptions": "ExceptionBlob",
    "deep": java("spin")[0],
    "runtime": "JVM_FillInStackTrace",
}


class Jdk:
    def __init__(self, home, directory):
        self.home, self.directory = home, directory
        source = SOURCE.read_text().replace("/* padded */", PADDING)
        (directory / "Chains.java").write_text(source)
        output_of(home / "bin/javac", directory / "Chains.java")
        output_of("cc", "-O2", "-shared", "-fPIC", f"-I{home}/include", f"-I{home}/include/linux",
                  "-o", directory / "libchains.so", PROGRAMS / "stacks/chains-jni.c")

    @property
    def version(self):
        return int(re.search(r"javac (\d+)", output_of(self.home / "bin/javac", "-version"))[1])

    def command(self, flags, milliseconds, scenes):
        """With the environment for it, which is no flag."""
        return ["env", f"LD_LIBRARY_PATH={self.directory}", self.home / "bin/java", *flags,
                "-cp", self.directory, "Chains", milliseconds, *scenes]


@pytest.fixture(scope="module", params=JDKS, ids=lambda home: home or "default")
def jdk(request, tmp_path_factory):
    require("javac", "cc")
    if not (PLAIN_BUILD / "lib/jitdump/libjitdump-jvm.so").exists():
        pytest.skip("the agent was not built")
    home = request.param or pathlib.Path(shutil.which("javac")).resolve().parents[1]
    return Jdk(pathlib.Path(home), tmp_path_factory.mktemp("chains"))


@pytest.fixture(autouse=True)
def adapters(site):
    site.install_adapters()


def record_attached(site, jdk, *flags, warm_up=2):
    require_perf()
    jvm = site.spawn(*jdk.command(flags, 0, SCENES))
    let_run(jvm.pid, warm_up)
    record_running(site, jvm.pid, SECONDS, "-g", "-F", FREQUENCY, *ROOM_FOR_STACKS.split())
    jvm.communicate("\n", timeout=TIMEOUT)
    assert jvm.returncode == 0
    return read_stacks(site)


def record_launched(site, jdk, *flags, scenes=SCENES, seconds=SECONDS):
    record(site, "--", *jdk.command(flags, seconds * 1000, scenes), frequency=FREQUENCY)
    return read_stacks(site)


def has(stack, pattern):
    return any(re.fullmatch(pattern, name) for name in set(stack.names))


def by_scene(stacks):
    """The main thread's. One that shows no scene, as a truncated one may, goes with the last."""
    (main,) = {stack.tid for stack in stacks if has(stack, *java("main"))}
    roots = {f"Chains.{name}()": name for name in SCENES}
    scenes, name = collections.defaultdict(list), None
    stacks = [stack for stack in stacks if stack.tid == main]
    while not has(stacks[-1], *java("main")):
        stacks.pop()
    for stack in stacks:
        name = next((roots[frame] for frame in stack.names if frame in roots), name)
        if name:
            scenes[name].append(stack)
    return scenes


def check(stacks, share, scenes=SCENES):
    """The share holds for all together. Each scene has too few samples to be held to as much."""
    found, right, total = by_scene(stacks), 0, 0
    assert set(found) == set(scenes)
    for name, stacks in found.items():
        verdict = judge([stack for stack in stacks if "Interpreter" not in stack.names],
                        *SCENES[name])
        print(f"{name}, of {len(stacks)}: {verdict}")
        assert not verdict.wrong, f"{name}: {verdict}"
        assert len(verdict.right) >= max(50, (share - 0.05) * len(stacks)), f"{name}: {verdict}"
        right += len(verdict.right)
        total += len(stacks)
    print(f"{right} of {total} are right: {right / total:.2%}")
    assert right >= share * total
    return found


def test_attached_with_no_flag(site, jdk):
    scenes = check(record_attached(site, jdk), 0.98)
    for name, pattern in WITNESSES.items():
        assert any(has(stack, pattern) for stack in scenes[name]), name


def test_launched(site, jdk):
    check(record_launched(site, jdk), 0.95)


def test_interpreted(site, jdk):
    check(record_attached(site, jdk, "-Xint", warm_up=0.5), 0.95)


@pytest.mark.parametrize("interpreted", ["Middle", "Inner"])
def test_interpreted_and_compiled_in_turn(site, jdk, interpreted):
    """With frame pointers, a compiled frame's rbp looks much like an interpreted one's."""
    scenes = ["calls", "stubs", "natives", "exceptions", "handles"]
    flags = ["-XX:CompileCommand=quiet", f"-XX:CompileCommand=exclude,Chains::*{interpreted}",
             *["-XX:+PreserveFramePointer", "-XX:TieredStopAtLevel=3"] * (interpreted == "Inner")]
    check(record_launched(site, jdk, *flags, scenes=scenes, seconds=2), 0.95, scenes)


def test_deoptimised_frame_keeps_its_inlined_callers(site, jdk):
    stacks = record_launched(site, jdk, "-Xbatch", scenes=["deoptimised"])
    (stacks,) = check(stacks, 0.95, ["deoptimised"]).values()

    # An inlined call's frame lies in another file than the code.
    def is_inlined(stack):
        index = stack.names.index("Chains.deoptimisedInlined(boolean)")
        return stack.frames[index].object != stack.frames[index - 1].object

    assert sum(is_inlined(stack) for stack in stacks if has(stack, *java("spin"))) >= 20


def test_interpreted_frames_have_their_lines(site, jdk):
    record(site, "--", *jdk.command(["-Xint"], 800, ["calls"]), frequency=FREQUENCY)
    calls = {(caller, callee.name) for stack in read_stacks(site)
             for caller, callee in zip(stack.frames, stack.frames[1:])
             if callee.name.startswith("Chains.calls")}
    assert len(calls) == 7
    # perf would take a minute to find the lines of the JVM's own frames too.
    for caller, name in calls:
        (start,) = re.findall(rf"(?m)^(\w+) . {re.escape(caller.name)}$",
                              output_of("nm", caller.object))
        place = output_of("addr2line", "-e", caller.object, hex(int(start, 16) + caller.offset))
        line = int(re.search(r"Chains\.java:(\d+)", place)[1])
        assert re.match(r"Chains\.(\w+\()", name)[1] in SOURCE.read_text().splitlines()[line - 1]


def test_unknown_jvm_is_not_unwound(site, jdk):
    changed = copy.copy(jdk)
    changed.home = site.root / "jdk"
    output_of("cp", "-rs", jdk.home.resolve(), changed.home)
    for name in "bin/java", "lib/server/libjvm.so":
        (changed.home / name).unlink()
        (changed.home / name).write_bytes(
            (jdk.home / name).read_bytes().replace(b"_orig_pc_offset\0", b"_orig_pc_offsex\0"))
        (changed.home / name).chmod(0o755)

    result = record(site, "--", *changed.command([], 800, ["deep"]), frequency=FREQUENCY)
    assert "in a JVM whose frames are not known" in result.stderr
    stacks = [stack for stack in read_stacks(site) if has(stack, r"Chains\..*|Interpreter")]
    assert len(stacks) >= 50
    assert {stack.marker for stack in stacks} == {"[truncated: unknown JVM]"}
    assert not any("Chains.descend(int)" in stack.names[1:] for stack in stacks)


def virtual_threads(site, jdk, base, *flags):
    if jdk.version < 21:
        pytest.skip("needs virtual threads")
    stacks = record_launched(site, jdk, "-Djdk.virtualThreadScheduler.parallelism=1", *flags,
                             scenes=["virtual"], seconds=2)
    task = base + java(r"Task\.run")
    # Without a carrier each has a thread of its own, but they run one after another.
    stacks = [stack._replace(tid=0) for stack in stacks
              if has(stack, *java(r"(Task\.run|virtual\w+)"))]
    return judge(stacks, task + java("goesOn"), task + java("virtualOuter", "spin"),
                 task + java("virtualOuter", "virtualMiddle", "spin"),
                 task + java("virtualOuter", "virtualMiddle") +
                 [r"java\.lang\.Thread\.yield\(\)"])


def test_virtual_threads_are_whole_or_marked(site, jdk):
    verdict = virtual_threads(site, jdk, [r".*\.ForkJoinWorkerThread\.run\(\)",
                                          r".*\.Continuation\.enter\(.*"])
    verdict.assert_right(0.2)
    assert sum(stack.marker == "[truncated: virtual thread]"
               for stack in verdict.truncated) >= 0.95 * len(verdict.truncated) > 0


def test_remedy_for_virtual_threads(site, jdk):
    virtual_threads(site, jdk, [r".*BoundVirtualThread\.run\(\)"],
                    "-XX:+UnlockExperimentalVMOptions", "-XX:-VMContinuations").assert_right(0.95)


# Debian 12's JDK has none, and CI allows no test to be skipped.
test_virtual_threads_are_whole_or_marked.__test__ = any(JDKS)
test_remedy_for_virtual_threads.__test__ = any(JDKS)
