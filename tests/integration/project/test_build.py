# SPDX-License-Identifier: MIT
"""What the build promises: the installed files, their symbols, and other C libraries and CPUs."""
import os
import re
import subprocess

import pytest

from harness.dump import Dump
from harness.site import BUILD, UserSite, temporary_site
from harness.stock import SOURCE, make, output_of, require

pytestmark = pytest.mark.plain

PREFIX = "/opt/jit"
EXAMPLE = SOURCE / "tests/example/jit.c"
ARM64_RET = bytes.fromhex("c0035fd6")
CXX_CLIENT = """
#include <jitdump-timer.h>
#include <jitdump.h>

int main()
{
        static const char code[] = "code";
        jitdump *handle;
        jitdump_timer *timer;

        jitdump_timer_create("compile", JITDUMP_TIMER_COMPILE, &timer);
        jitdump_timer_start(timer);
        jitdump_timer_stop(timer);
        return jitdump_open(nullptr, &handle) || jitdump_load(handle, "f()", code, sizeof(code));
}
"""


@pytest.fixture(scope="module")
def destdir(tmp_path_factory):
    directory = tmp_path_factory.mktemp("destdir")
    make("install", BUILD=os.path.relpath(BUILD, SOURCE), PREFIX=PREFIX, DESTDIR=directory)
    return directory


@pytest.fixture
def prefix(destdir):
    return destdir / PREFIX.lstrip("/")


def pkg_config(destdir, *options):
    env = {"PATH": os.environ["PATH"], "PKG_CONFIG_SYSROOT_DIR": str(destdir),
           "PKG_CONFIG_LIBDIR": f"{destdir}{PREFIX}/lib/pkgconfig"}
    return output_of("pkg-config", "--cflags", "--libs", *options, "jitdump", env=env).split()


def only_load_of(*command):
    with temporary_site(UserSite) as site:
        site.ctl("run", "--", *command)
        [capture] = [capture for capture in site.json("list") if capture["dump"]]
        [load] = Dump(capture["dump"]).loads
        return load


def exported(*arguments):
    rows = map(str.split, output_of("nm", "--defined-only", "-g", *arguments).splitlines())
    return {row[2].partition("@")[0] for row in rows if len(row) == 3 and row[1] != "A"}


def test_install_keeps_to_the_prefix(destdir, prefix):
    files = {path for path in destdir.rglob("*") if not path.is_dir()}

    assert all(prefix in path.parents for path in files)
    assert files >= {prefix / name for name in (
        "bin/jitdumpd", "bin/jitdumpctl", "include/jitdump.h", "lib/libjitdump.so.1",
        "lib/libjitdump.so", "lib/libjitdump.a", "lib/pkgconfig/jitdump.pc",
        "libexec/jitdump/jitdumpctl")}
    assert str(destdir) not in (prefix / "lib/pkgconfig/jitdump.pc").read_text()


@pytest.mark.parametrize("static", [False, True])
def test_example_builds_with_pkg_config(destdir, prefix, tmp_path, static):
    flags = ["-static", *pkg_config(destdir, "--static")] if static else pkg_config(destdir)
    output_of("cc", "-o", tmp_path / "jit", EXAMPLE, *flags)

    load = only_load_of("env", f"LD_LIBRARY_PATH={prefix}/lib", tmp_path / "jit")
    assert load.name == "example::sum"


def test_use_from_cxx(destdir, prefix, tmp_path):
    require("g++")
    (tmp_path / "client.cc").write_text(CXX_CLIENT)
    output_of("g++", "-std=c++11", "-Wall", "-Wextra", "-pedantic", "-Werror", "client.cc",
              *pkg_config(destdir), f"-Wl,-rpath,{prefix}/lib", cwd=tmp_path)

    load = only_load_of(tmp_path / "a.out")
    assert (load.name, load.code) == ("f()", b"code\0")


def test_library_exports_exactly_its_header(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include").iterdir())
    declared = set(re.findall(r"^(?:extern )?\w+(?<!struct) (jitdump_\w+)[(;]", headers, re.M))

    assert "jitdump_open" in declared
    assert exported("-D", prefix / "lib/libjitdump.so.1") == declared
    assert exported(prefix / "lib/libjitdump.a") == declared


def test_library_needs_only_libc(prefix):
    dynamic = output_of("readelf", "-d", prefix / "lib/libjitdump.so.1")
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)

    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_agent_exports_only_its_entry_points(prefix):
    require("javac")
    agent = prefix / "lib/jitdump/libjitdump-jvm.so"

    assert exported("-D", agent) == {"Agent_OnLoad", "Agent_OnAttach"}


def test_musl(tmp_path):
    require("musl-gcc")
    make("library", "example", BUILD=tmp_path, CC="musl-gcc", WERROR=1)

    assert only_load_of(tmp_path / "tests/example-jit").name == "example::sum"


def test_arm64_client_of_this_daemon(tmp_path):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    make("library", "example", BUILD=tmp_path, CC="aarch64-linux-gnu-gcc", WERROR=1)

    load = only_load_of("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu",
                        tmp_path / "tests/example-jit")
    assert load.name == "example::sum" and load.code.endswith(ARM64_RET)


def test_agent_is_skipped_without_a_jdk(tmp_path):
    assert "no JDK" in make("jvm-agent", BUILD=tmp_path, JDK=tmp_path)


def test_make_names_what_is_missing(tmp_path):
    result = subprocess.run(["make", "-C", SOURCE, f"BUILD={tmp_path}", f"{tmp_path}/bin/jitdumpd"],
                            env={"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": str(tmp_path)},
                            capture_output=True, text=True)

    assert result.returncode != 0
    assert re.search(r"without:.* libbpf .*\n +apt-get install .*libbpf-dev", result.stderr)
