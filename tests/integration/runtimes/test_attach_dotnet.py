# SPDX-License-Identifier: MIT
"""`attach` and `record -p`, on real .NET processes."""
import os
import pathlib
import shutil
import subprocess

import pytest

from harness.echo import Echo
from harness.runtimes import csharp, is_dotnet_8, jit_samples
from harness.sampling import let_run, record_running
from harness.site import PLAIN_BUILD, TIMEOUT, wait_until

pytestmark = pytest.mark.runtime("dotnet")

AGENT = "libjitdump-dotnet.so"
HOT = "int64 [Attached] Attached::Hot(int64)[OptimizedTier1]"
EARLY = "int32 [Attached] Attached::Early(class System.String,int32[])[QuickJitted]"
LATE = "int32 [Attached] Attached::Late()[QuickJitted]"
PRECOMPILED = ("class System.Version [System.Private.CoreLib] "
               "System.Version::Parse(class System.String)[PreJIT]")

# It takes the one place that a process has for a full profiler. Slot 97 would give that up.
OTHER_PROFILER = """
static void *methods[98], *self = methods;
static int nothing(void) { return 0; }
static int query(void *object, void *id, void **ret) { *ret = &self; return 0; }
static int create(void *object, void *outer, void *id, void **ret) { return query(0, id, ret); }
static void *factory_methods[] = { query, nothing, nothing, create }, *factory = factory_methods;
int DllGetClassObject(void *class, void *id, void **ret) {
    for (int i = 0; i < 98; i++) methods[i] = i ? (void *)nothing : (void *)query;
    *ret = &factory;
    return 0;
}
"""


def dynamic(name):
    return f"int32 [Anonymously Hosted DynamicMethods Assembly] dynamicClass::{name}()[Optimized]"


@pytest.fixture(autouse=True)
def agent(site):
    site.program("jitdumpd")
    (site.root / "lib/jitdump").mkdir(parents=True)
    return pathlib.Path(shutil.copy(PLAIN_BUILD / "lib/jitdump" / AGENT, site.root / "lib/jitdump"))


class Dotnet(Echo):
    def __init__(self, site, wrapper=(), **env):
        self.site = site
        self.tmp = site.root / "tmp"
        self.tmp.mkdir()
        self.process = site.spawn(*wrapper, *csharp("Attached"), stderr=subprocess.STDOUT,
                                  encoding="utf-8",
                                  env={"JITDUMP_SOCKET": str(site.root / "none"),
                                       "TMPDIR": str(self.tmp), **env})
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def files(self, name):
        maps = pathlib.Path(f"/proc/{self.pid}/maps").read_text()
        return {line.split()[4] for line in maps.splitlines() if name in line}

    def await_load(self, name):
        return wait_until(lambda: [load for load in self.site.dump(self.pid).loads
                                   if load.name == name])[0]

    def is_at(self, load):
        lookup = self.site.spawn(self.site.program("jitdumpctl"), "lookup", self.pid,
                                 hex(load.address), stderr=subprocess.DEVNULL)
        return load.name in lookup.communicate(timeout=TIMEOUT)[0]

    def finish(self):
        self.tell("ping")
        assert self.process.communicate(timeout=TIMEOUT)[0] == ""
        assert self.process.returncode == 0
        assert os.listdir(self.tmp) == []


def test_record_names_a_method_compiled_before(site):
    dotnet = Dotnet(site)
    dotnet.tell("spin")
    let_run(dotnet.pid, 1)
    assert dotnet.files("doublemapper")

    # Each has a private daemon, and the second finds the agent there.
    for _ in range(2):
        record_running(site, dotnet.pid, 0.5, "-F", 999)
        samples = jit_samples(site, site.root / "perf.data")
        assert samples.hottest == HOT
        samples.assert_named()
    dotnet.finish()


@pytest.mark.matrix
def test_record_attaches_to_a_descendant(site):
    shell = Dotnet(site, wrapper=["sh", "-c", '"$@"; exit', "sh"])
    shell.tell("spin")
    log = site.ctl("record", "-p", shell.pid, "-e", "cpu-clock", "-F", "999", "--duration", "2")
    assert "attached to process" in log.stderr and "including 1 descendant;" in log.stderr
    assert "Attached::" in jit_samples(site, site.root / "perf.data").hottest
    shell.finish()


def test_capture_agrees_with_the_runtimes_own_map(site, daemon):
    dotnet = Dotnet(site, DOTNET_PerfMapEnabled="3", DOTNET_PerfMapStubGranularity="4",
                    DOTNET_PerfMapJitDumpPath=str(site.root))
    path = site.root / f"perf-{dotnet.pid}.map"
    dotnet.tell("spin")
    wait_until(lambda: HOT in path.read_text())
    site.ctl("attach", dotnet.pid)
    dotnet.tell("late")

    # Lines are "ADDRESS SIZE NAME[TIER]". .NET 8 cannot be told to leave out its stubs.
    theirs = {(int(line.split()[0], 16), int(line.split()[1], 16), line.rpartition("[")[2])
              for line in path.read_text().split("\n")[:-1] if line.endswith("]")}
    assert {"QuickJitted]", "InstrumentedTier]", "OptimizedTier1]"} <= {t for _, _, t in theirs}
    wait_until(lambda: theirs <= {(load.address, len(load.code), load.name.rpartition("[")[2])
                                  for load in site.dump(dotnet.pid).loads})


def test_earlier_and_later_code(site, daemon):
    dotnet = Dotnet(site)
    dotnet.tell("emit Før😀")

    attached = site.json("attach", dotnet.pid)
    capture = site.capture(dotnet.pid)
    assert (attached["capture"], capture["runtime"]) == (capture["id"], "dotnet")
    names = set(site.dump(dotnet.pid).names)
    assert {EARLY, dynamic("Før😀")} <= names and not {LATE, PRECOMPILED} & names

    dotnet.tell("late", "precompiled", "emit After", "assembly Plugin")
    assert (0x1badcafe).to_bytes(4, "little") in dotnet.await_load(LATE).code
    assert (0x5eedf00d).to_bytes(4, "little") in dotnet.await_load(dynamic("After")).code
    assert is_dotnet_8() or dotnet.await_load(PRECOMPILED)
    dotnet.await_load("int32 [Plugin] Passing::Run()[Optimized]")
    dotnet.finish()
    assert site.capture(dotnet.pid)["lost"] == 0


def test_dynamic_method_is_unloaded(site):
    # The tracker would see its memory go.
    site.start_daemon("--track", "off")
    dotnet = Dotnet(site)
    dotnet.tell("emit Brief")
    site.ctl("attach", dotnet.pid)
    load = dotnet.await_load(dynamic("Brief"))
    assert dotnet.is_at(load)

    dotnet.tell("collect")
    wait_until(lambda: not dotnet.is_at(load))

    early = dotnet.await_load(EARLY)
    dotnet.finish()
    assert dotnet.is_at(early)


def test_attaching_again_is_harmless(site, daemon):
    dotnet = Dotnet(site)
    dotnet.tell("churn")
    first = site.json("attach", dotnet.pid)["capture"]
    dotnet.tell("calm")

    # More often than the runtime has places for profilers.
    assert {site.json("attach", dotnet.pid)["capture"] for _ in range(33)} == {first}
    dotnet.tell("late")
    dotnet.await_load(LATE)
    assert len(dotnet.files(AGENT)) == 1 and site.dump(dotnet.pid).names.count(EARLY) == 1
    dotnet.finish()


def test_beside_another_profiler(site, daemon):
    other = site.root / "other.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", other], input=OTHER_PROFILER,
                   text=True, check=True)
    dotnet = Dotnet(site, CORECLR_ENABLE_PROFILING="1", CORECLR_PROFILER_PATH=str(other),
                    CORECLR_PROFILER="{00000000-0000-0000-0000-000000000001}")
    assert dotnet.files("other.so")

    site.ctl("attach", dotnet.pid)
    dotnet.tell("late")
    dotnet.await_load(LATE)
    dotnet.finish()


@pytest.mark.parametrize("setting", ["DOTNET_EnableDiagnostics",
                                     "DOTNET_EnableDiagnostics_Profiler"])
def test_runtime_that_forbids_it(site, daemon, setting):
    dotnet = Dotnet(site, **{setting: "0"})

    assert f"{setting}=0" in site.ctl("attach", dotnet.pid, status=1).stderr
    assert not dotnet.files(AGENT)
    dotnet.finish()

    site.install_adapters()
    site.ctl("run", "--", *csharp("Attached"), env={setting: "0"}, input="")
    assert [it for it in site.json("list") if it["runtime"] == "dotnet" and it["loads"]]


def test_agent_that_cannot_load_does_no_harm(site, daemon, agent):
    dotnet = Dotnet(site)
    library = agent.read_bytes()

    agent.write_bytes(b"not a library" * 100)
    assert "does not load" in site.ctl("attach", dotnet.pid, status=1).stderr

    agent.write_bytes(library)
    site.ctl("attach", dotnet.pid)
    assert EARLY in site.dump(dotnet.pid).names
    dotnet.finish()
