# SPDX-License-Identifier: MIT
"""`jitdumpctl archive`: stock perf reads the archive as it read the originals."""
import json
import os
import re
import shlex
import shutil
import tarfile

import pytest

from harness import perfdata
from harness.sampling import sample
from harness.site import NOBODY, as_user, needs_root
from harness.stock import require_perf

NATIVE = """
#include <time.h>
__attribute__((noinline)) static void native_spin(void) {
    for (volatile long i = 0; i < ROUNDS; i++);
}
int main(void) {
    struct timespec now;
    native_spin();
    for (int i = 0; i < 2000000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}
"""


def build_native(site, rounds=50_000_000):
    """A stripped program, whose names are in a separate file."""
    (site.root / "app").mkdir(exist_ok=True)
    (site.root / "app/native.c").write_text(NATIVE)
    site.run("sh", "-ec", f"cd app; cc -g -O1 -DROUNDS={rounds} -o native native.c; rm native.c; "
             "objcopy --only-keep-debug native native.debug; "
             "objcopy --strip-all --add-gnu-debuglink=native.debug native")
    return site.root / "app/native"


def record(site, *options, recorder=("perf", "record", "-q")):
    require_perf()
    site.run(*recorder, "-e", "cpu-clock", "-F", "999", *options, "-o", "perf.data", "--",
             "sh", "-c", '"$0"; "$1"', build_native(site), site.program("example-jit"))


def pack(site):
    """The warnings, and the members' names below the top directory."""
    warnings = site.ctl("archive", "perf.data", "-o", "trip.tar").stderr
    assert [path.name for path in site.root.glob("trip*")] == ["trip.tar"]
    with tarfile.open(site.root / "trip.tar") as tar:
        assert all(name.startswith("trip/") for name in tar.getnames())
        return warnings, {name.removeprefix("trip/") for name in tar.getnames()}


class Elsewhere:
    """Another user, who has unpacked the archive in a home of their own."""

    def __init__(self, site):
        self.site, self.home = site, site.root / "other home"
        self.home.mkdir()
        shutil.move(site.root / "trip.tar", self.home)
        for path in self.home, self.home / "trip.tar":
            os.chown(path, NOBODY, NOBODY)
        self.run("tar", "xf", "trip.tar", folder=".")
        (command,) = re.findall(r"^ +perf report (.*)", (self.home / "trip/README").read_text(),
                                re.MULTILINE)
        self.options = shlex.split(command)

    def run(self, *command, folder="trip"):
        return self.site.run(*as_user(NOBODY), *command, cwd=self.home / folder,
                             env={"HOME": str(self.home), "JITDUMP_STATE_DIR": "state"}).stdout


def study(run, options):
    """Each sample's stack, the report, and the annotated instructions of two functions."""
    stacks = run("perf", "script", *options, "-F", "time,ip,sym", "--no-inline")
    report = run("perf", "report", *options, "--stdio", "-q", "--no-children", "-g", "none",
                 "--no-inline", "--sort", "sym")
    listings = [re.findall(r"^ +\d+\.\d+ +: +[0-9a-f]+: +\S+",
                           run("perf", "annotate", *options[:4], "--stdio", name), re.MULTILINE)
                for name in ("example::sum", "native_spin")]
    assert "example::sum" in report and "native_spin" in report and all(listings)
    return stacks, sorted(report.splitlines()), listings


@needs_root
@pytest.mark.parametrize("how", ["raw", "record", "dwarf"])
def test_another_user_elsewhere_sees_the_same(site, daemon, how):
    named = "perf.data"
    if how == "record":
        record(site, "-g", recorder=(site.program("jitdumpctl"), "record"))
    else:
        record(site, *(["--call-graph", "dwarf,2048"] if how == "dwarf" else []))
        named = "named.data"
        site.ctl("inject", "-i", "perf.data", "-o", named)
    expected = study(lambda *command: site.run(*command).stdout, ["-i", named])

    _, members = pack(site)
    assert {"README", "perf.data", "symfs/[vdso]"} <= members
    daemon.stop()
    site.program("example-jit").unlink()
    site.run("sh", "-c", "rm -r app state .debug *.data*")

    other = Elsewhere(site)
    assert study(other.run, other.options) == expected
    captures = json.loads(other.run(site.program("jitdumpctl"), "list", "--json"))
    assert [capture["runtime"] for capture in captures] == ["example"]


@needs_root
def test_child_comes_with_its_parent(site, daemon):
    require_perf()
    parent, bystander = site.client(), site.client()
    bystander.function("unrelated")
    address = parent.loop("inherited")
    parent.flush()
    child = parent.fork()
    sample(site, [(child, address)])
    _, members = pack(site)
    assert not any(f"/{bystander.pid}-" in name for name in members)

    other = Elsewhere(site)
    assert "inherited" in other.run(site.program("jitdumpctl"), "lookup", child.pid, hex(address))
    assert "inherited" in other.run("perf", "report", *other.options, "--stdio")


@pytest.mark.parametrize("options, cause", [
    (["-N"], "build id has changed"),
    (["--buildid-mmap"], "build id has changed"),
    (["-B", "-N"], "newer than the recording"),
])
def test_rebuilt_binary_is_left_out(site, daemon, options, cause):
    record(site, *options)
    native = site.root / "app/native"
    assert f"symfs{native}" in pack(site)[1]

    build_native(site, rounds=1)
    warnings, members = pack(site)
    assert re.search(f"leaving out {native}: .*{cause}", warnings)
    assert f"symfs{native}" not in members


@needs_root
def test_without_build_ids_only_the_kernel_is_missed(site, daemon):
    record(site, "-B", "-N", "-F", "9999")
    warnings, _ = pack(site)
    assert set(re.findall(r"leaving out (\S+):", warnings)) == {"[kernel.kallsyms]"}
    shutil.rmtree(site.root / "app")
    other = Elsewhere(site)
    study(other.run, other.options)


def test_vdso_of_a_recording_with_build_ids_in_its_mappings(site, daemon):
    def names(*options):
        lines = site.run("perf", "script", "-f", "-F", "ip,sym,dso", *options).stdout.splitlines()
        return [line.split()[1] for line in lines if "[vdso]" in line]

    record(site, "--buildid-mmap", "-F", "9999")
    expected = names("-i", "perf.data")
    assert set(expected) - {"[unknown]"}
    assert "symfs/[vdso]" in pack(site)[1]
    site.run("tar", "xf", "trip.tar")
    assert names("-i", "trip/perf.data", "--symfs", "trip/symfs") == expected

    # perf 7.2 looks nowhere else for the id.
    packed = perfdata.Recording.parse((site.root / "trip/perf.data").read_bytes())
    assert b"[vdso]\0" in packed.features[perfdata.FEATURE_BUILD_ID]


def test_rebuilt_binary_comes_from_the_cache(site, daemon):
    record(site)
    native = site.root / "app/native"
    recorded = native.read_bytes()
    native.unlink()
    build_native(site, rounds=1)
    assert str(native) not in pack(site)[0]
    with tarfile.open(site.root / "trip.tar") as tar:
        assert tar.extractfile(f"trip/symfs{native}").read() == recorded


def test_failure_leaves_nothing(site):
    (site.root / "perf.data").write_text("no recording " * 20)
    (site.root / "trip.tar").write_text("earlier")
    assert "perf.data" in site.ctl("archive", "perf.data", "-o", "trip.tar", status=1).stderr
    assert [path.read_text() for path in site.root.glob("trip*")] == ["earlier"]
    assert "is the input" in site.ctl("archive", "perf.data", "-o", "perf.data", status=1).stderr
    site.ctl("archive", "perf.data", status=2)
