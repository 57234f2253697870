# SPDX-License-Identifier: MIT
"""Source lines from portable PDBs, on real .NET."""
import collections
import contextlib
import functools
import os
import pathlib
import re
import shutil
import struct
import subprocess

import pytest

from harness.echo import Echo
from harness.runtimes import PROGRAMS, assemblies, csharp, dotnet, is_dotnet_8
from harness.sampling import record_running
from harness.site import TIMEOUT, wait_until
from harness.stock import ROOM_FOR_STACKS, require

pytestmark = pytest.mark.runtime("dotnet")

PRECODE = "stub Allocate<FixupPrecode>"
PLAIN = "/src/plain.cs"
ODD = "/src/a b/é😀 'x';%s.cs"
MARKS = {0: (PLAIN, 0), 7: (PLAIN, 7), 10: (PLAIN, 10), 100: (PLAIN, 100), 103: (PLAIN, 103),
         9000: (ODD, 9000)}
# Inlined code has the line of its call.
OPTIMIZED_MARKS = {**MARKS, 9: (PLAIN, 9)}
LATE_MARKS = {300: (PLAIN, 300), 305: (PLAIN, 305)}

# Gives each method a copy of its IL, as a profiler that instruments would.
REWRITER = """
#include <stdlib.h>
#include <string.h>
static void *methods[98], *self = methods;
static int (***info)();
static int nothing(void) { return 0; }
static int query(void *object, void *id, void **ret) { *ret = &self; return 0; }
static int initialize(void *object, void *runtime) { info = runtime; return (*info)[16](info, 32); }
static int compiling(void *object, void *method) {
    void *module, *body;
    unsigned token, size;
    (*info)[15](info, method, NULL, &module, &token);
    (*info)[22](info, module, token, &body, &size);
    return (*info)[24](info, module, token, memcpy(malloc(size), body, size));
}
static int create(void *object, void *outer, void *id, void **ret) { return query(0, id, ret); }
static void *factory_methods[] = { query, nothing, nothing, create }, *factory = factory_methods;
int DllGetClassObject(void *class, void *id, void **ret) {
    for (int i = 0; i < 98; i++) methods[i] = nothing;
    methods[0] = query, methods[3] = initialize, methods[23] = compiling;
    *ret = &factory;
    return 0;
}
"""


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


@functools.cache
def build(kind):
    directory = pathlib.Path(assemblies().name)
    shutil.copy(PROGRAMS / "Lines.cs", directory / f"{kind}.cs")
    return pathlib.Path(csharp(kind, directory, (f"-debug:{kind}",))[1])


def deploy(site, kind="portable", directory="app é😀", built_here=False):
    """A copy without its PDB. Unless it was built here, its debug directory leads nowhere."""
    built, assembly = build(kind), site.root / directory / f"{kind}.dll"
    path = bytes(built.with_suffix(".pdb"))
    assembly.parent.mkdir()
    assembly.write_bytes(built.read_bytes().replace(path, path if built_here else b"/?" + path[2:]))
    shutil.copy(built.with_suffix(".runtimeconfig.json"), assembly.parent)
    return assembly


def real_pdb():
    return build("portable").with_suffix(".pdb").read_bytes()


def deploy_with_pdb(site, **options):
    assembly = deploy(site, **options)
    assembly.with_suffix(".pdb").write_bytes(real_pdb())
    return assembly


def marks(load):
    """The file and line that the table gives for each mark in the code."""
    return {int(found[0][1::-1].hex()): max(row for row in load.lines
                                            if row[0] <= load.address + found.start())[1:]
            for found in re.finditer(rb"..\xed\x5e", load.code, re.S)
            if 0xc7 in load.code[found.start() - 7:found.start()]}


class Program(Echo):
    def __init__(self, site, assembly, launched=True, **env):
        run = [site.program("jitdumpctl"), "run", "--call-stacks", "--"] if launched else []
        self.site = site
        self.process = site.spawn(*run, dotnet(), assembly, stderr=subprocess.STDOUT,
                                  encoding="utf-8", env={"TMPDIR": str(site.root), **env})
        self.pid = int(self.process.stdout.readline())

    def loads(self, method, tier=""):
        return [load for load in self.site.dump(self.pid).loads
                if f"Lines::{method}(" in load.name and load.name.endswith(tier + "]")]

    def await_loads(self, method, tier="", count=1):
        return wait_until(lambda: len(loads := self.loads(method, tier)) >= count and loads)

    def finish(self):
        """The thread that promotes methods may be reading lines just now."""
        def has_closed_all():
            with contextlib.suppress(FileNotFoundError):
                return not any(os.readlink(fd).endswith((".pdb", "/mem"))
                               for fd in pathlib.Path(f"/proc/{self.pid}/fd").iterdir())

        wait_until(has_closed_all)
        assert self.process.communicate(timeout=TIMEOUT)[0] == ""
        assert self.process.returncode == 0


def require_lines_after_promotion():
    if is_dotnet_8():
        pytest.skip("a method that .NET 8 compiles again after the attach has no lines")


@pytest.mark.parametrize("how", ["launch", "attach first", "attach last"])
def test_every_tier_has_lines(site, daemon, how):
    if how == "attach first":
        require_lines_after_promotion()
    program = Program(site, deploy_with_pdb(site), launched=how == "launch",
                      DOTNET_PerfMapEnabled="3", DOTNET_PerfMapJitDumpPath=str(site.root),
                      DOTNET_TC_BackgroundWorkerTimeoutMs="0")
    if how == "attach first":
        site.ctl("attach", program.pid)
    program.tell("marks 1000000", "late")

    def is_promoted():
        program.tell("often")
        return "Marks(int32)[OptimizedTier1]" in (site.root / f"perf-{program.pid}.map").read_text()

    wait_until(is_promoted)
    if how == "attach last":
        site.ctl("attach", program.pid)

    assert marks(program.await_loads("Marks", "OptimizedTier1")[0]) == OPTIMIZED_MARKS
    first, = program.loads("Marks", "InstrumentedTier")
    assert marks(first) == MARKS
    assert first.lines[0] == (first.address, PLAIN, 0), "a prologue has no line"
    assert first.lines[-1][2] == 0, "nor has an epilogue"
    replacement, = program.loads("Marks", "OptimizedTier1OSR")
    assert marks(replacement) == {mark: at for mark, at in OPTIMIZED_MARKS.items() if mark != 100}
    assert [marks(load) for load in program.await_loads("Late", count=2)] == [LATE_MARKS] * 2
    program.finish()


@pytest.mark.parametrize("where", ["embedded", "build directory", "assembly's name"])
def test_pdb_is_found(site, daemon, where):
    assembly = deploy(site, "embedded" if where == "embedded" else "portable",
                      built_here=where == "build directory")
    if where == "assembly's name":
        assembly.write_bytes(assembly.read_bytes().replace(b"portable.pdb", b"obsolete.pdb"))
    # One that does not match must not end the search.
    assembly.with_suffix(".pdb").write_bytes(real_pdb() if where == "assembly's name" else b"BSJB")

    program = Program(site, assembly, DOTNET_TieredCompilation="0")
    program.tell("marks 1")
    assert marks(program.await_loads("Marks", "Optimized")[0]) == OPTIMIZED_MARKS
    program.finish()


def id_offset(pdb):
    return struct.unpack_from("<I", pdb, pdb.index(b"#Pdb") - 8)[0]


def with_other_id(pdb, byte):
    changed = bytearray(pdb)
    changed[id_offset(pdb) + byte] ^= 1
    return changed


def make_huge(path):
    path.write_bytes(real_pdb())
    os.truncate(path, 1 << 36)


BAD_PDBS = {
    "missing": lambda path: None,
    "other guid": lambda path: path.write_bytes(with_other_id(real_pdb(), 0)),
    "other stamp": lambda path: path.write_bytes(with_other_id(real_pdb(), 19)),
    "truncated": lambda path: path.write_bytes(real_pdb()[:-8]),
    "empty": lambda path: path.touch(),
    "huge": make_huge,
    "fifo": os.mkfifo,
    "directory": os.mkdir,
    "device": lambda path: path.symlink_to("/dev/zero"),
}


@pytest.mark.parametrize("prefix", ["a;b", "a=b"])
def test_a_prefix_that_the_list_of_profilers_cannot_hold(site, daemon, prefix):
    site.prefix = site.root / prefix
    site.install_adapters()
    program = Program(site, deploy_with_pdb(site))
    program.tell("marks 1")
    assert marks(program.await_loads("Marks")[0]) == MARKS
    program.finish()


def test_bad_pdb_gives_no_lines_and_nothing_else(site, daemon):
    """Each is a plugin, unloaded before the next, which may take its place in the runtime."""
    program = Program(site, deploy(site))
    good = deploy_with_pdb(site, directory="good")
    for name, make in BAD_PDBS.items():
        plugin = deploy(site, directory=name)
        make(plugin.with_suffix(".pdb"))
        program.tell(f"plugin {plugin}")
    program.tell(f"plugin {good}", f"bytes {build('embedded')}")

    *bad, from_file, from_bytes = program.await_loads("Marks", count=len(BAD_PDBS) + 2)
    assert {name: load.lines for name, load in zip(BAD_PDBS, bad)} == dict.fromkeys(BAD_PDBS, [])
    assert marks(from_file) == marks(from_bytes) == OPTIMIZED_MARKS
    program.finish()


def test_each_precode_is_in_a_row(site, daemon):
    """.NET's own map lists them one by one. Each plugin has a heap of its own."""
    assembly = deploy(site)
    program = Program(site, assembly, DOTNET_PerfMapEnabled="3",
                      DOTNET_PerfMapJitDumpPath=str(site.root))
    program.tell(*[f"plugin {assembly}"] * 3)
    program.finish()

    lines = (site.root / f"perf-{program.pid}.map").read_text().splitlines()
    loads = site.dump(program.pid).loads
    rows = [load for load in loads if load.name == PRECODE]
    captured = collections.Counter(f"{load.address:#x} {len(load.code):x} {load.name}"
                                   for load in loads if load.name != PRECODE)
    captured.update(f"{row.address + offset:#x} 18 {PRECODE}"
                    for row in rows for offset in range(0, len(row.code), 24))
    listed = collections.Counter(line for line in lines if "<GenerateResolveStub>" not in line)

    assert listed - captured == {}
    assert len(rows) <= sum(line.endswith(PRECODE) for line in lines) / 20


def test_a_file_that_takes_the_dumps_descriptor_stays_clean(site, daemon):
    program = Program(site, deploy(site), DOTNET_TieredCompilation="0")
    (number,) = [fd.name for fd in pathlib.Path(f"/proc/{program.pid}/fd").iterdir()
                 if "jitdump-followed" in os.path.realpath(fd)]
    program.tell(f"take {number}", "late")

    assert os.stat(f"/proc/{program.pid}/fd/{number}").st_size == 0
    program.await_loads("Late")
    program.finish()


def test_assembly_that_was_built_again_gets_no_lines_from_the_new_pdb(site, daemon):
    assembly = deploy(site)
    program = Program(site, assembly, launched=False)
    program.tell("marks 1")

    pdb = with_other_id(real_pdb(), 0)
    offset = id_offset(pdb)
    old, new = real_pdb()[offset:offset + 16], pdb[offset:offset + 16]
    image = assembly.read_bytes()
    assert old in image
    assembly.unlink()
    assembly.write_bytes(image.replace(old, new))
    assembly.with_suffix(".pdb").write_bytes(pdb)

    site.ctl("attach", program.pid)
    assert program.await_loads("Marks")[0].lines == []
    successor = Program(site, assembly)
    successor.tell("marks 1")
    assert marks(successor.await_loads("Marks")[0]) == MARKS


def test_il_from_another_profiler_has_no_lines(site, daemon):
    rewriter = site.root / "rewriter.so"
    site.run("cc", "-std=gnu11", "-shared", "-fPIC", "-o", rewriter, "-xc", "-", input=REWRITER)
    program = Program(site, deploy_with_pdb(site), CORECLR_ENABLE_PROFILING="1",
                      CORECLR_PROFILER="{00000000-0000-0000-0000-000000000001}",
                      CORECLR_PROFILER_PATH=str(rewriter))
    program.tell("marks 1")
    assert program.await_loads("Marks")[0].lines == []
    program.finish()


def test_program_without_diagnostics_runs_on(site, daemon):
    program = Program(site, deploy_with_pdb(site), DOTNET_EnableDiagnostics="0")
    program.tell("marks 1")
    assert program.await_loads("Marks")[0].lines == []
    program.finish()


def test_lookup_and_disasm_show_lines(site, daemon):
    program = Program(site, deploy_with_pdb(site))
    program.tell("marks 1")
    load, = program.await_loads("Marks")
    address = load.address + load.code.index(struct.pack("<I", 0x5eed9000))

    assert f"{ODD}:9000" in site.ctl("lookup", program.pid, hex(address), encoding="utf-8").stdout
    assert re.search(r"plain\.cs:103\b.*\n.*0x5eed0103",
                     site.ctl("disasm", program.pid, load.name, encoding="utf-8").stdout)


@pytest.mark.parametrize("how", ["launch", "attach"])
def test_perf_shows_the_lines_of_leaf_and_caller(site, how):
    require("perf")
    assembly = deploy_with_pdb(site)
    options = ["-g", "-F", "499", *ROOM_FOR_STACKS.split()]
    if how == "launch":
        site.ctl("record", "-e", "cpu-clock", *options, "--", dotnet(), assembly,
                 input="calls 10000\n")
    else:
        require_lines_after_promotion()
        program = Program(site, assembly, launched=False)
        program.tell("spin")
        record_running(site, program.pid, 0.5, *options)
        program.finish()

    script = site.run("perf", "script", "-i", "perf.data", "-F", "ip,sym,srcline",
                      "--max-stack", "3").stdout
    chains = collections.Counter(re.findall(
        "".join(rf".*Lines::{name}\(.*\n\s*(\S+).*\n" for name in ("Leaf", "Caller", "Outer")),
        script))
    assert chains.total() >= 20
    assert {chain[1:] for chain in chains} == {("plain.cs:501", "plain.cs:600")}
    assert chains.most_common(1)[0][0][0] == "plain.cs:400"

    report = site.run("perf", "report", "-i", "perf.data", "-q", "--no-children", "-g", "none",
                      "-s", "srcline", "--symbol-filter", "Lines::Leaf").stdout
    assert report.split()[1] == "plain.cs:400"
