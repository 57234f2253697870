# SPDX-License-Identifier: MIT
"""Real runtimes on old glibcs and on musl, for `make test-libcs`. It needs root and x86-64.

Each runs in a mount namespace where that C library has taken the place of the machine's.
"""
import dataclasses
import re
import subprocess

import pytest

from builds import install_conda
from harness.runtimes import PREFIX, PROGRAMS, csharp, java, jit_samples, new_python
from harness.site import wait_until
from harness.stock import SOURCE, output_of
from harness.stock_runtimes import RUNTIMES
from harness.stock_runtimes.row import STOCK, Conda
from harness.unchanged import check_unchanged

GLIBCS = ["2.17", "2.28"]
JDK = "openjdk=25"
LOADER = "ld-linux-x86-64.so.2"


@dataclasses.dataclass
class Image:
    name: str
    enter: list  # a command prefix
    mapped: str  # the C library, as /proc shows it

    def command(self, runtime, which):
        if runtime == "jvm":
            words = [conda(JDK, "java"), *java(which.title(), STOCK)[1:]]
        elif runtime == "dotnet":
            words = csharp("Hot", STOCK) if which == "hot" else csharp("Idle")
        else:
            words = [self.program(runtime), *getattr(RUNTIMES[runtime], which)()[1:]]
        return [*self.enter, *words]

    def program(self, runtime):
        if runtime == "node":
            return conda("nodejs=26" if self.name == "2.28" else "nodejs=18", "node")
        return musl_luajit() if self.name == "musl" else conda("luajit=2.1", "luajit")


def conda(packages, program):
    return install_conda(Conda(packages, program)).programs[0]


def musl_luajit():
    path = PREFIX.parent / "luajit-musl"
    if not path.exists():
        subprocess.run([SOURCE / "tests/matrix/luajit-musl.sh", path], check=True)
    return path


def replacing(directory, replacement, variables=""):
    return ["unshare", "--mount", "sh", "-ec",
            f'mount --bind {replacement} {directory}; {variables} exec "$@"', "sh"]


@pytest.fixture(scope="module")
def image(request, tmp_path_factory):
    if request.param != "musl":
        libraries = conda(f"sysroot_linux-64={request.param}",
                          "x86_64-conda-linux-gnu/sysroot/lib64")
        return Image(request.param, replacing("/usr/lib/x86_64-linux-gnu", libraries),
                     f"/libc-{request.param}.so")

    # The programs ask for glibc's loader twice: as their interpreter, and as a library.
    loader, extras = tmp_path_factory.mktemp("loader"), tmp_path_factory.mktemp("extras")
    (loader / LOADER).symlink_to("/lib/ld-musl-x86_64.so.1")
    output_of("musl-gcc", "-shared", "-fPIC", "-o", extras / LOADER,
              PROGRAMS / "libc/glibc-extras.c")
    # Alpine's launcher, too, puts the JVM's directory there.
    server = conda(JDK, "lib/jvm/lib/server")
    variables = f'LD_LIBRARY_PATH={extras}:{server} LD_PRELOAD="{LOADER} $LD_PRELOAD"'
    return Image("musl", replacing("/usr/lib64", loader, variables), "-musl/libc.so")


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def on_each_libc(*runtimes):
    """.NET 10 itself needs glibc 2.27."""
    return pytest.mark.parametrize("image, runtime", indirect=["image"], argvalues=[
        (libc, runtime) for libc in [*GLIBCS, "musl"] for runtime in runtimes
        if (libc, runtime) != ("2.17", "dotnet")])


on_each_glibc = pytest.mark.parametrize("image", GLIBCS, indirect=True)


def start_idle(site, image, runtime, **options):
    process = site.spawn(*image.command(runtime, "idle"), **options)
    assert process.stdout.readline() == "\n"
    assert image.mapped in site.run("cat", f"/proc/{process.pid}/maps").stdout
    return process


@on_each_libc("luajit", "node", "jvm", "dotnet")
@pytest.mark.parametrize("flags", [[], ["-g"]], ids=["flat", "stacks"])
def test_record_names_the_samples(site, image, runtime, flags):
    site.ctl("record", *flags, "-e", "cpu-clock", "-F", "500", "--", *image.command(runtime, "hot"))

    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named(at_least=50)
    assert re.match(RUNTIMES[runtime].hot_name, samples.hottest)


@on_each_libc("luajit", "node", "jvm", "dotnet")
def test_a_printed_environment_captures_and_changes_nothing(site, daemon, image, runtime):
    environment = site.json("run", "--print-env")["environment"]
    process = start_idle(site, image, runtime, env=environment, stderr=subprocess.PIPE)

    wait_until(lambda: [it for it in site.captures(process.pid) if it["functions"]])
    assert site.captures(process.pid)[-1]["runtime"] == runtime
    assert process.communicate("\n") == ("", "") and process.returncode == 0


@on_each_libc("jvm", "dotnet")
def test_a_second_attach_finds_the_first_agent(site, image, runtime):
    process = start_idle(site, image, runtime)
    for _ in range(2):
        daemon = site.start_daemon()
        site.ctl("attach", process.pid)
        assert site.captures(process.pid)[-1]["functions"] > 100
        daemon.stop()

    maps = site.run("cat", f"/proc/{process.pid}/maps").stdout
    assert len(set(re.findall(rf"\S+/libjitdump-{runtime}\S*", maps))) == 1


@on_each_glibc
def test_a_program_without_libdl_and_threads_starts(site, daemon, image):
    program = site.root / "plain"
    sysroot = conda(f"sysroot_linux-64={image.name}", "x86_64-conda-linux-gnu/sysroot")
    site.run("gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64",
             "-o", program, "-xc", "-", input='int puts(); int main(void) { puts("ran"); }')
    assert check_unchanged(site, [*image.enter, program]).stdout == "ran\n"


@on_each_glibc
def test_cpython_has_its_trampolines(site, daemon, image):
    check_unchanged(site, [*image.enter, new_python(), "-c", "print(1)"], "--call-stacks")
    assert [it for it in site.json("list") if it["runtime"] == "python" and it["functions"]]


@on_each_glibc
def test_a_shell_may_expand_the_variable(site, daemon, image):
    check_unchanged(site, ["sh", "-c", 'eval "LD_PRELOAD=$LD_PRELOAD"; exec "$@"', "sh",
                           *image.command("luajit", "idle")], input="\n")
    assert [it for it in site.json("list") if it["runtime"] == "luajit" and it["functions"]]
