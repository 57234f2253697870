# SPDX-License-Identifier: MIT
"""The main job on arm64, with pages of 4 and of 16 KiB."""
import contextlib
import os
import pathlib
import re
import subprocess

import pytest

from harness.flood import ACCEPTED
from harness.runtimes import PROGRAMS
from harness.site import BUILD
from harness.stacks import MAX_STACK, judge, parse_stack
from harness.stock import output_of
from machine import FILES, Arm64Machine
from service import LUA_JIT, Client, Load, Process, Service

PAGE_SIZES = {"6.1": 4096, "6.12": 16384}
ALICE = 1002
EM_AARCH64 = 183
MMAP, SHMGET, SHMAT, SHMDT = 222, 194, 196, 197
MAYMOVE_FIXED, RW, RWX, PRIVATE_FIXED, SHM_EXEC = 3, 3, 7, 0x12, 0o100000
TAG = 0x2a << 56
# Under emulation, the kernel's symbols and perf's cache would take most of the time.
SAMPLING = "-e cpu-clock:u -F 199 --no-bpf-event --no-buildid-cache"
CHAIN = ["outer", "middle", "inner", "leaf"]


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    built = tmp_path_factory.mktemp("programs")
    output_of("javac", "--release", "17", "-d", built, PROGRAMS / "HotChain.java")
    for name in "omit", "no-omit":
        output_of("aarch64-linux-gnu-gcc", "-O2", f"-f{name}-frame-pointer", "-o", built / name,
                  PROGRAMS / "stacks/chain.c")
    return [*built.iterdir(), BUILD / "bin", BUILD / "lib", BUILD / "libexec",
            *(BUILD / "tests").iterdir(), PROGRAMS / "stock/hot.lua", PROGRAMS / "stock/hot.js",
            PROGRAMS / "stacks/chain.js"]


@pytest.fixture(scope="session")
def guest(files, tmp_path_factory):
    kernel = os.environ["JITDUMP_GUEST_KERNEL"]
    image = subprocess.check_output([pathlib.Path(__file__).with_name("image-arm64.sh")], text=True)
    with contextlib.closing(Arm64Machine(pathlib.Path(image.strip()), kernel, files,
                                         tmp_path_factory.mktemp("guest"))) as guest:
        guest.await_boot()
        guest.unpack_files()
        guest.run(f"mkdir -p /usr/local/bin; ln -s {FILES}/bin/* /usr/local/bin")
        guest.page = int(guest.run("getconf PAGESIZE"))
        assert (guest.run("uname -m"), guest.page) == ("aarch64", PAGE_SIZES[kernel])
        yield guest


@pytest.fixture(scope="session")
def service(guest):
    guest.start("jitdumpd --track host 2>/run/daemon.log")
    guest.wait_until(lambda: guest.succeeds("jitdumpctl status"))
    return Service(guest)


def test_the_daemon_has_its_tracker_and_the_counter(service):
    status = service.status()
    assert status["tracker"]["active"] and status["tracker"]["mode"] == "host", status
    assert status["clock"] == "tsc" and status["counter"]["perf_converts"], status
    assert status["problems"] == []


def test_host_tracking_finds_a_jit_and_nothing_else(guest, service):
    ordinary = Process(guest, ALICE, "bash -c 'echo 1; read'")
    jit = Process(guest, ALICE, LUA_JIT)
    ordinary.await_lines(1)
    jit.await_lines(1)

    assert ordinary.pid not in [capture["pid"] for capture in service.captures()]
    spans = re.findall(r"^(\w+)-(\w+) ..x. 0+ 00:00 0 *$", guest.run(f"cat /proc/{jit.pid}/maps"),
                       re.MULTILINE)
    assert spans and [(int(start, 16), int(end, 16) - int(start, 16)) for start, end in spans] == [
        (int(region["address"], 16), region["size"])
        for region in service.capture(jit.pid)["regions"]]

    ordinary.finish()
    jit.finish()
    assert service.capture(jit.pid)["state"] == "exited"


@pytest.mark.parametrize("call, succeeds", [
    ("unmap {code} 1", True),
    ("unmap {tagged} {page}", True),
    ("unmap {code} 4611686018427387904", False),
    ("map {page} {code}", True),
    (f"syscall {MMAP} {{code}} {{page}} {RWX} {PRIVATE_FIXED} 0 0", False),
    (f"remap {{data}} {{page}} {{page}} {MAYMOVE_FIXED} {{code}}", True),
    (f"remap {{tagged}} {{page}} {{page}} {MAYMOVE_FIXED} {{data}}", True),
], ids=["munmap", "tagged munmap", "failed munmap", "mmap", "failed mmap", "mremap onto",
        "tagged mremap away"])
def test_a_call_ends_the_names_of_its_page(guest, service, call, succeeds):
    client = Client(guest, ALICE)
    code, page = client.memory, guest.page
    assert client(f"load ended {code + page - 16} 16") == client(f"load kept {code + page} 16") == 0
    client.flush()
    order = call.format(code=code, tagged=code | TAG, data=code + 2 * page, page=page)
    assert (client(order) != -1) == succeeds
    capture = service.capture(client.pid)
    assert (capture["functions"], capture["unknown"]) == (2 - succeeds, 0)
    client.finish()


def test_regions_follow_a_tagged_mprotect_and_shared_memory(guest, service):
    def regions():
        return {int(region["address"], 16): region["kind"]
                for region in service.capture(client.pid)["regions"]}

    client = Client(guest, ALICE)
    assert regions() == {client.memory: "anonymous"}
    assert client(f"protect {client.memory | TAG} 65536 {RW}") == 0
    assert regions() == {}

    segment = client(f"syscall {SHMGET} 0 {guest.page} {0o700}")
    address = client(f"syscall {SHMAT} {segment} 0 {SHM_EXEC}")
    assert regions() == {address: "shared"}
    assert client(f"load f {address} 16") == client(f"syscall {SHMDT} {address}") == 0
    assert service.capture(client.pid)["functions"] == 0
    client.finish()


def test_a_dump_has_the_virtual_counter_and_large_code(guest, service):
    client = Client(guest, ALICE)
    size = 1 << 20
    address = client(f"map {size}")
    assert client(f"fill {address} {size} 7") == client(f"load large {address} {size}") == 0
    before, after = map(int, client.await_lines(client.n_lines)[-1].split()[1:3])
    client.flush()

    dump = service.dump(service.capture(client.pid))
    (load,) = dump.loads
    assert (dump.machine, dump.flags) == (EM_AARCH64, 1)
    assert before <= load.time <= after and load.code == b"\7" * size
    client.finish()


class Burst(Load):
    THREADS, PAUSE_US = 4, 0
    loads = 5000


def test_threads_lose_nothing(guest, service):
    load = Burst(guest, ALICE)
    assert load.await_lines(1) == ["sent"]
    load.finish()
    assert set(load.outcomes()) == {ACCEPTED}
    load.check(service.dump(service.capture(load.pid)))


def record(guest, words):
    """Returns the report's functions, the hottest first."""
    summary = guest.run(f"cd /root; jitdumpctl record {SAMPLING} {words} 2>&1")
    for named, total in re.findall(r"(\d+) of (\d+) samples in JIT code have a name", summary):
        assert int(named) >= 0.98 * int(total), summary
    return guest.json("jitdumpctl report --json -i /root/perf.data")["functions"]


def hottest_compiled(functions):
    return next(it["name"] for it in functions if it["tiers"][0]["kind"] == "compiled")


def disassemble(guest, name):
    """The text of the hottest version's instructions, each of which must be one."""
    versions = guest.json(f"jitdumpctl disasm --json /root/perf.data '{name}'")
    hottest = max(versions, key=lambda version: version["self_samples"])
    sampled = [it for it in hottest["instructions"] if it["self_samples"]]
    assert hottest["architecture"] == "arm64" and hottest["loops"]
    assert sampled and all(it["kind"] != "data" and len(it["bytes"]) == 8 for it in sampled)
    return "\n".join(it["text"] for it in hottest["instructions"])


@pytest.mark.parametrize("clock, flags", [("tsc", 1), ("monotonic", 0)])
def test_functions_that_share_an_address(guest, service, clock, flags):
    functions = record(guest, f"--clock {clock} -- {FILES}/shared-address")
    samples = {it["name"]: it["self"] for it in functions}
    assert samples["three_quarters"] > samples["one_quarter"] > 0
    assert service.dump(service.captures()[-1]).flags == flags
    assert "0x3333" in disassemble(guest, "three_quarters")


def test_stock_perf_reads_a_dump_of_the_counter(guest, service):
    report = guest.run(f"cd /root; perf record {SAMPLING} -o raw {FILES}/shared-address; "
                       "perf inject --jit -i raw -o named; perf report -i named --stdio -s symbol")
    assert "one_quarter" in report and "three_quarters" in report


def test_luajit(guest, service):
    hottest = hottest_compiled(record(guest, f"--clock tsc -- luajit {FILES}/hot.lua"))
    assert re.fullmatch(r"TRACE_\d+::.*hot\.lua:\d+", hottest)
    assert re.search("mul|madd", disassemble(guest, hottest))


def test_node(guest, service):
    functions = record(guest, f"--clock tsc -- node --no-turbo-inlining {FILES}/hot.js")
    hottest = hottest_compiled(functions)
    assert re.search(r"hot .*hot\.js:2", hottest)
    assert re.search("mul|madd|lsl #5", disassemble(guest, hottest))


def read_stacks(guest):
    script = guest.run(f"perf script -i /root/perf.data --max-stack {MAX_STACK} -F tid,ip,sym,dso "
                       "--no-inline")
    return [parse_stack(text) for text in script.split("\n\n") if text.strip()]


@pytest.mark.parametrize("program", ["omit", "no-omit"])
def test_native_stacks(guest, service, program):
    record(guest, f"-g -- {FILES}/{program} 1500")
    judge(read_stacks(guest), ["main", *CHAIN]).assert_right(0.9)


@pytest.mark.parametrize("flags", ["--no-opt", "--no-turbo-inlining"])
def test_node_stacks(guest, service, flags):
    record(guest, f"-g -- node {flags} {FILES}/chain.js 2000")
    chain = [rf"\w+:.{name} .*chain\.js.*" for name in ["cold", "drive", *CHAIN]]
    judge(read_stacks(guest), [*chain, "Builtin(:|s_)JsonStringify"]).assert_right(0.8)


def test_jvm(guest, service):
    flags = " ".join(f"-XX:CompileCommand=dontinline,HotChain::{name}" for name in CHAIN)
    functions = record(guest, f"-g -- java {flags} -cp {FILES} HotChain 1000")
    assert {it["name"].partition("(")[0] for it in functions[:2]} == {"HotChain.inner",
                                                                      "HotChain.mix"}
    assert "mul" in disassemble(guest, "HotChain.inner*")
    chain = [rf"HotChain\.{name}\(.*" for name in ["main", "outer", "middle", "inner", "mix"]]
    compiled = [stack for stack in read_stacks(guest) if "Interpreter" not in stack.names]
    judge(compiled, chain).assert_right(0.9)
