# SPDX-License-Identifier: MIT
"""`jitdumpctl disasm`, against binutils: on what they assemble, and on what real JITs emit."""
import collections
import os
import platform
import random
import re
import struct

import pytest

from harness import records, wire
from harness.runtimes import PROGRAMS, csharp
from harness.stock import output_of, require

Target = collections.namedtuple("Target", "machine tools flags emulation prologue objdump")
X86, ARM = "x86_64-linux-gnu-", "arm-linux-gnueabihf-"
INTEL, ARMV7 = ".intel_syntax noprefix", ".syntax unified; .arch armv7-a; .fpu neon"
TARGETS = {
    "x86-64": Target(62, X86, ["--64"], "elf_x86_64", INTEL, ["-mi386:x86-64"]),
    "x86": Target(3, X86, ["--32"], "elf_i386", INTEL, ["-mi386"]),
    "arm64": Target(183, "aarch64-linux-gnu-", [], "aarch64linux", "", ["-maarch64"]),
    "arm": Target(40, ARM, [], "armelf_linux_eabi", ARMV7, ["-marm"]),
    "thumb": Target(40, ARM, [], "armelf_linux_eabi", ARMV7 + "; .thumb",
                    ["-marm", "-Mforce-thumb"]),
}
NATIVE = {"x86_64": "x86-64", "aarch64": "arm64"}[platform.machine()]
BASE = 0x7f3a5c001000


def assemble(site, isa, source, address=BASE, **symbols):
    target = TARGETS[isa]
    require(target.tools + "as")
    text, unlinked, linked, code = (site.root / f"code.{end}" for end in ("s", "o", "elf", "bin"))
    text.write_text(f"{target.prologue}\n{source}\n")
    output_of(target.tools + "as", *target.flags, "-o", unlinked, text)
    output_of(target.tools + "ld", "-m", target.emulation, f"-Ttext={address:#x}", "-e0",
              *(f"--defsym={name}={value:#x}" for name, value in symbols.items()),
              "-o", linked, unlinked)
    output_of(target.tools + "objcopy", "-Obinary", "-j.text", linked, code)
    return code.read_bytes()


def objdump_sizes(site, isa, code):
    """The size of each instruction, by its offset."""
    target, path = TARGETS[isa], site.root / "objdump.bin"
    path.write_bytes(code)
    text = output_of(target.tools + "objdump", "-Dz", "-bbinary", "--insn-width=16",
                     *target.objdump, path)
    return {int(offset, 16): len(data.replace(" ", "")) // 2
            for offset, data in re.findall(r"^ *(\w+):\t([0-9a-f ]+)\t", text, re.M)}


def dump(site, *parts, isa="x86-64"):
    path = site.root / "code.dump"
    records.write(path, records.header(machine=TARGETS[isa].machine), *parts)
    return path


def load(name, address, code=b"\xc3" * 16, time=1000):
    return records.load(address + time, address, name.encode(), code, time)


def listing(site, source, address=BASE):
    path = dump(site, load("f", address, assemble(site, "x86-64", source, address)))
    return site.json("disasm", path, "f")[0]


def texts(function):
    return [instruction["text"] for instruction in function["instructions"]]


def sizes(function):
    return {row["offset"]: len(row["bytes"]) // 2 for row in function["instructions"]}


def test_the_example_in_the_manual_is_what_is_printed(site):
    address = BASE + 0x1a
    path = dump(site, load("next", BASE + 0x1000), records.lines(address, (0, 3, b"sum.c")),
                load("sum", address, bytes.fromhex("31c0e8df0f00004801d0ffcb75f4c3"), 81250))
    manual = (PROGRAMS.parents[1] / "docs/reference/inspect.md").read_text()
    assert f"```\n{site.ctl('disasm', path, 'sum').stdout}```" in manual


# Each has a loop, a call, an address outside the JIT's code, a pointer and a small constant.
MOVABLE = {
    "x86-64": """1: call callee; dec ecx; jnz 1b; call outside; lea rax, [rip+callee+4]
        mov rdx, [rip+outside]; movabs rbx, offset heap; mov esi, 0x1234; mov rax, fs:[0x28]
        movabs rdi, 0x500000000; lea r8, [rip+3f]; jmp [r8+rax*8]
        2: call [rip+4f]; ret; .balign 8, 0xcc; 3: .quad 2b; 4: .quad heap""",
    "x86": """1: call callee; dec ecx; jnz 1b; call outside; mov eax, [heap]; push offset heap
        mov eax, [ebx+heap]; mov esi, 0x1234; and eax, 0x7fffffff; jmp [3f+eax*4]
        2: ret; .balign 4, 0xcc; 3: .long 2b""",
    "arm64": """1: bl callee; subs w0, w0, 1; b.ne 1b; bl outside; adrp x1, outside
        add x1, x1, :lo12:outside; adrp x2, outside; ldr x2, [x2, :lo12:outside]
        movz x3, :abs_g2:heap; movk x3, :abs_g1_nc:heap; movk x3, :abs_g0_nc:heap
        mov w4, 0x1234; adr x5, 2f; ldr x6, 3f; tbz x0, 3, 2f; cbz x0, 2f; 2: ret
        .balign 8; 3: .quad heap""",
    "arm": """1: bl callee; subs r0, 1; bne 1b; bl outside; movw r1, :lower16:heap
        movt r1, :upper16:heap; movw r4, 0x1234; ldr r2, 3f; cmp r0, 1; popeq {r4, pc}
        pop {r4, pc}; .balign 4; 3: .long heap""",
}
MOVABLE["thumb"] = MOVABLE["arm"].replace("popeq", "it eq; popeq")


def movable(site, isa, shift):
    wide = "64" in isa
    address = (BASE if wide else 0x76001000) + 0x12340 * shift
    callee = address + 0x800 + 0x1230 * shift
    code = assemble(site, isa, MOVABLE[isa], address, callee=callee,
                    outside=address - 0x101000 + 0x5678 * shift,
                    heap=(0x55aa12345678 if wide else 0x52345678) + 0x11111118 * shift)
    thumb = isa == "thumb"
    return address, code, dump(site, load("callee", callee + thumb),
                               load("f", address + thumb, code), isa=isa)


@pytest.mark.parametrize("isa", TARGETS)
def test_each_machine_agrees_with_binutils(site, isa):
    address, code, path = movable(site, isa, 0)
    (function,) = site.json("disasm", path, hex(address))
    rows = function["instructions"]
    decoded = {row["offset"]: len(row["bytes"]) // 2 for row in rows if row["kind"] != "data"}

    assert function["architecture"] == isa
    assert "".join(row["bytes"] for row in rows) == code.hex()
    assert decoded.items() <= objdump_sizes(site, isa, code).items()
    assert [row["kind"] for row in rows[:4]] == ["call", "plain", "branch", "call"]
    assert rows[0]["function"] == "callee" and rows[2]["text"].endswith(" L0")
    assert rows[-1]["kind"] == "data" and sum(decoded.values()) >= len(code) - 16
    assert [(loop["offset"], loop["size"]) for loop in function["loops"]] == \
        [(0, rows[3]["offset"])]
    assert f"\n0x{address:0{16 if '64' in isa else 8}x}  " in site.ctl("disasm", path, "f").stdout


@pytest.mark.parametrize("isa", TARGETS)
def test_diffable_text_is_the_same_anywhere(site, isa):
    here, there = (site.ctl("disasm", movable(site, isa, shift)[2], "f", "--diffable").stdout
                   for shift in (0, 1))
    assert here == there
    assert "<callee>" in here and "<address>" in here and "0x1234\n" in here
    assert all(constant in here for constant in re.findall(r"0x(?!cc)\w+", MOVABLE[isa]))


def test_thumb_at_an_even_address_needs_the_flag(site):
    path = dump(site, load("f", 0x8000, assemble(site, "thumb", "adds r0, 1; bx lr", 0x8000)),
                isa="thumb")
    assert texts(site.json("disasm", path, "f", "--thumb")[0]) == ["adds r0, #1", "bx lr"]
    assert site.json("disasm", path, "f")[0]["architecture"] == "arm"


def test_avx512_agrees_with_objdump(site):
    forms = ["vaddps zmm1{k1}{z}, zmm2, [rax+rbx*4+0x1000]", "vaddpd zmm31, zmm30, zmm29, {rz-sae}",
             "vpternlogd zmm0, zmm1, dword bcst [rip+0x4000], 0x96", "kmovq k1, rax",
             "vpgatherdd zmm3{k2}, [rax+zmm4*4+64]", "vpcompressb [rdi]{k1}, zmm17",
             "vpdpbusd zmm1, zmm2, zmm3", "vgf2p8affineqb zmm1, zmm2, zmm3, 1", "kortestd k1, k2",
             "vpermt2b ymm20, ymm21, [rsi-32]", "vcvtne2ps2bf16 zmm1, zmm2, zmm3",
             "vaddph zmm1, zmm2, zmm3", "vpcmpub k1{k2}, zmm1, zmm2, 3", "vpopcntq zmm1, zmm2"]
    function = listing(site, "\n".join(forms))
    code = bytes.fromhex("".join(row["bytes"] for row in function["instructions"]))
    assert sizes(function) == objdump_sizes(site, "x86-64", code)
    assert [text.split()[0] for text in texts(function)] == [form.split()[0] for form in forms]


@pytest.mark.parametrize("runtime", ["node", "jvm", "dotnet"])
def test_real_code_agrees_with_objdump(site, daemon, runtime):
    """Data is cut out, since objdump would take it for instructions and lose its step."""
    command, pattern = {
        "node": lambda: (["node", "-e", "for (let i = 0; i < 3e5; i++) `${i}`.split('1')"],
                         "JS:*"),
        "jvm": lambda: (["java", "-Xcomp", "-XX:TieredStopAtLevel=1", "-version"], "*java.lang.S*"),
        "dotnet": lambda: (csharp("Tiers"), "*"),
    }[runtime]()
    require(command[0])
    site.install_adapters()
    site.ctl("run", "--", *command)
    capture = max(site.json("list"), key=lambda capture: os.path.getsize(capture["dump"]))

    code, ours, functions = bytearray(), {}, site.json("disasm", capture["id"], pattern)
    for function in functions:
        for row in function["instructions"]:
            if row["kind"] != "data":
                ours[len(code)] = len(row["bytes"]) // 2
                code += bytes.fromhex(row["bytes"])
    assert len(ours) > 1000
    assert ours == objdump_sizes(site, NATIVE, code)
    assert len(code) > 0.9 * sum(function["size"] for function in functions)


def test_two_runs_of_node_give_the_same_diffable_text(site):
    require("node")
    script = """function f(i) { switch (i % 7) { case 0: return 3; case 1: return i
        case 2: return 1; case 3: return 9; case 4: return 2; case 5: return 7 } }
        for (let i = 0; i < 1e6; i++) f(i)"""
    # The seed places V8's heap, which chance may put below 2^32. Chance also decides whether short
    # calls go to the builtins or to a nameless copy of them.
    for seed in 1, 2:
        site.run("node", "--perf-prof", "--no-concurrent-recompilation", "--no-turbo-inlining",
                 "--no-use-osr", "--no-short-builtin-calls", f"--random-seed={seed}", "-e", script,
                 cwd=site.root)
    paths = list(site.root.glob("jit-*.dump"))
    first, second = (site.ctl("disasm", path, "JS:[*]f *", "--diffable").stdout for path in paths)
    assert first == second and first.count(".quad L") == 6
    assert len({site.ctl("disasm", path, "JS:[*]f *").stdout for path in paths}) == 2


def test_a_table_after_a_call_that_never_returns(site):
    function = listing(site, "1: nop; 2: call rax; nop dword ptr [rax]; .quad 1b, 2b")
    assert texts(function) == ["nop", "call rax", "nop dword ptr [rax]",
                               f".quad 0x{BASE:016x} <L0>", f".quad 0x{BASE + 1:016x} <L1>"]


def test_data_does_not_derail_what_branches_reach(site):
    function = listing(site, """jz 1f; call rax; .byte 0x48, 0xb8
        1: mov eax, 1; jmp 2f; .byte 0xe8; 2: movsd xmm0, [rip+3f]; ret
        3: .double 1.1; .byte 6, 7""")
    assert texts(function) == [
        "jz L3", "call rax", ".byte 0x48, 0xb8", "mov eax, 0x1", "jmp L5", ".byte 0xe8",
        "movsd xmm0, qword ptr [L6]", "ret", ".quad 0x3ff199999999999a", ".byte 0x06, 0x07"]


def test_loops_are_cycles_and_have_their_alignment(site):
    function = listing(site, """jo 4f; 1: jmp 3f; 2: .fill 20, 1, 0x90; 3: dec eax; jnz 2b
        dec ebx; jnz 1b; 5: ret; 4: call rax; jmp 5b""", BASE + 44)
    assert [[loop[key] for key in ("offset", "size", "start_mod_32", "start_mod_64", "chunks_32",
                                   "chunks_64")] for loop in function["loops"]] == \
        [[2, 30, 14, 46, 2, 2], [4, 24, 16, 48, 2, 2]]


@pytest.mark.parametrize("start, mark", [(29, None), (30, "ends"), (31, "crosses"), (32, None)])
def test_jumps_at_a_boundary_are_marked(site, start, mark):
    path = dump(site, load("f", BASE + start, b"\x74\x00" + b"\x90" * 40))
    rows = site.json("disasm", path, "f")[0]["instructions"]
    assert [row["jump_boundary"] for row in rows] == [mark] + [None] * 40
    text = site.ctl("disasm", path, "f").stdout
    assert re.findall(r"; (\w+) (?:on )?a 32-byte", text) == [mark] * bool(mark)
    assert re.findall(r"[-=] (\d+)-byte boundary", text) == ["32", "64"][start >= 32:]


def test_calls_name_what_was_there_at_the_time(site):
    call = b"\xe8" + struct.pack("<i", 0x1008 - 5)
    path = dump(site, load("f", BASE, call), load("old", BASE + 0x1000, time=2000),
                load("new", BASE + 0x1008, time=3000), load("newest", BASE + 0x1008, time=4000))

    def callee(*options):
        return texts(site.json("disasm", path, "f", "--diffable", *options)[0])[0]

    assert [callee("--time", f"monotonic:{time}") for time in (1999, 2000, 3999, 4000)] == \
        ["call <address>", "call <old+0x8>", "call <new>", "call <newest>"]
    assert callee() == "call <newest>"


def test_callees_are_found_among_many_that_overlap(site):
    chance = random.Random(1)
    places = [(BASE + 0x1000 + chance.choice([0, 1 << 20, 1 << 30]) + 8 * chance.randrange(40),
               chance.randrange(1, 40)) for _ in range(300)]
    targets = [address + chance.randrange(16) for address, _ in places]
    calls = b"".join(b"\xe8" + struct.pack("<i", target - BASE - 5 * (i + 1))
                     for i, target in enumerate(targets))
    loads = [load(f"g{i}", address, bytes(size), 2000 + i)
             for i, (address, size) in enumerate(places)]
    path = dump(site, load("f", BASE, calls), *chance.sample(loads, len(loads)))

    live = {}
    for i, (address, size) in enumerate(places):
        live = {name: span for name, span in live.items()
                if span.stop <= address or span.start >= address + size}
        live[f"g{i}"] = range(address, address + size)
        if i % 30 == 0:
            (function,) = site.json("disasm", path, "f", "--time", f"monotonic:{2000 + i}")
            assert [row["function"] for row in function["instructions"]] == \
                [next((name for name in live if target in live[name]), None) for target in targets]


def test_a_large_callee_is_found_above_many_dead_ones(site):
    count, large = 30_000, BASE + (1 << 20)
    calls = b"".join(b"\xe8" + struct.pack("<i", large + 16 * count - BASE - 5 * (i + 1))
                     for i in range(count))
    path = dump(site, *(load("dead", large + 16 * i, b"\xc3", 1000 + i) for i in range(count)),
                load("large", large, bytes(16 * count + 1), 50_000), load("f", BASE, calls, 60_000))
    text = site.ctl("disasm", path, "f", "--diffable").stdout
    assert text.count(f"call <large+{16 * count:#x}>") == count


def test_a_long_callee_is_cut_between_characters(site):
    path = dump(site, load("f", BASE, b"\xe8\x0b\0\0\0"), load("x" + "é" * 30_000, BASE + 16))
    assert texts(site.json("disasm", path, "f", "--diffable")[0]) == [f"call <x{'é' * 511}...>"]


@pytest.mark.parametrize("then, masked", [
    ("mov r9, rax; mov rax, [r8]", True), ("mov r8, [r8+8]", True), ("call [r8]", True),
    ("lea rax, [r8+1]", False), ("mov rax, [rbx+r8*2]", False), ("nop dword ptr [r8]", False),
    ("mov r8d, ebx; mov rax, [r8]", False), ("ret; mov rax, [r8]", False)])
def test_a_low_pointer_is_known_by_its_use(site, then, masked):
    path = dump(site, load("f", BASE, assemble(site, "x86-64", f"mov r8, 0x30b22a48; {then}")))
    assert texts(site.json("disasm", path, "f", "--diffable")[0])[0] == \
        "mov r8, " + ("<address>" if masked else "0x30b22a48")


def test_a_backslash_makes_nodes_star_plain(site):
    both = ["JS:^sum /srv/app.js:3:13", "JS:*sum /srv/app.js:3:13"]
    path = dump(site, load(both[0], BASE), load(both[1], BASE + 16, time=2000))
    for glob, expected in ("JS:*sum*", both), (r"JS:\*sum *", both[1:]):
        assert [it["name"] for it in site.json("disasm", path, glob)] == expected


def test_namesakes_are_not_versions(site):
    path = dump(site, load("f", BASE), load("f", BASE + 16, time=2000))
    note = site.ctl("disasm", path, "f").stderr
    assert "2 different functions" in note and "showing 1 of" not in note
    assert "the last one reported" in note and "--all-versions" in note
    assert [it["address"] for it in site.json("disasm", path, "f", "--all-versions")] \
        == [hex(BASE), hex(BASE + 16)]
    assert re.findall(r"0x\w+", note) == [hex(BASE + 16), hex(BASE)]


def test_versions_of_patched_and_recompiled_code(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        for record in (wire.load(b"f", 0x1000, b"\x90\xc3"),
                       wire.record(wire.PATCH, 0x1000, b"\xcc"),
                       wire.load(b"f", 0x2000, b"\xf4")):
            client.send_record(record)
        client.flush()

    pid = os.getpid()
    versions = site.json("disasm", pid, "f", "--all-versions")
    assert [(version["origin"], texts(version)[0]) for version in versions] == \
        [("loaded", "nop"), ("patched", "int3"), ("loaded", "hlt")]
    assert site.json("disasm", pid, "f") == versions[2:]
    assert site.json("disasm", pid, "1001") == versions[1:2]
    assert site.json("disasm", pid, "f", "--time", versions[0]["begin"]) == versions[:1]
    assert "1 of 3 versions" in site.ctl("disasm", pid, "f").stderr
    assert "without the 1 patch " in site.ctl("diff", pid, pid).stderr
    assert "not there at 0" in site.ctl("disasm", pid, "f", "--time", "0", status=1).stderr
    site.ctl("disasm", pid, "f", "--time", "0", "--all-versions", status=2)


def test_names_globs_parts_and_candidates(site):
    names = ["JS:*sum a.js", "JS:^sum a.js", "int[] Parser::Read(int[])", "add", "Resume",
             "address"]
    path = dump(site, *(load(name, BASE + 16 * i) for i, name in enumerate(names)),
                *(load(f"other{i}", BASE + 0x1000 + 16 * i) for i in range(50)))

    def found(name):
        return [function["name"] for function in site.json("disasm", path, name)]

    def nearest(name):
        return re.findall(r"  0x\w+  (.*)", site.ctl("disasm", path, name, status=1).stderr)

    assert [found(name) for name in names] == [[name] for name in names]
    assert found("JS:*") == names[:2] and found("Read(int[])") == names[2:3]
    for glob in ("JS:[!*]sum a.js", "JS:[]^]sum*", "JS:[![:alpha:]*]sum*", "JS:\\^sum a.js"):
        assert found(glob) == names[1:2]
    assert nearest("sum") == [*names[:2], "Resume"]
    assert nearest("parser.raed")[0] == names[2] and len(nearest("othre")) == 10
    assert nearest(hex(BASE + 0x100))[0] == "address"


def test_names_and_files_stay_text(site):
    path = dump(site, load("g\x1b[2J", BASE + 5), records.lines(BASE, (0, 7, b"a\n\xff.c")),
                load("f\n", BASE, b"\xe8\0\0\0\0"))
    text = site.ctl("disasm", path, hex(BASE)).stdout
    assert "; f\\x0a\n" in text and "; a\\x0a\\xff.c:7\n" in text and "<g\\x1b[2J>" in text


def test_what_cannot_be_disassembled_says_why(site, daemon):
    path = site.root / "riscv.dump"
    records.write(path, records.header(machine=243), load("f", BASE))
    assert "none of x86-64" in site.ctl("disasm", path, "f", status=1).stderr

    perf_map = site.root / "perf-1.map"
    perf_map.write_text("1000 10 f\n")
    capture = site.ctl("import", perf_map).stdout.strip()
    assert "perf map" in site.ctl("disasm", capture, "f", status=1).stderr
