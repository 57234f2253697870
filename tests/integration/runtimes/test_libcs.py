# SPDX-License-Identifier: MIT
"""Each process gets the adapters for its own C library. `make test-libcs` adds real runtimes."""
import platform
import re
import shutil

import pytest

from harness.runtimes import PROGRAMS
from harness.site import PLAIN_BUILD
from harness.stock import make, output_of, require
from harness.unchanged import check_unchanged

ADAPTERS = ["dotnet", "itt", "jvm", "preload"]
COMPILERS = {"glibc": ["gcc"], "musl": ["musl-gcc"], "static": ["musl-gcc", "-static"]}
LITERAL_NAME = "libjitdump-preload-${PLATFORM}.so"


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    require("musl-gcc")
    directory = tmp_path_factory.mktemp("probes")
    for name, compiler in COMPILERS.items():
        output_of(*compiler, "-D_GNU_SOURCE", "-o", directory / name, PROGRAMS / "libc/probe.c")
    return {name: directory / name for name in COMPILERS}


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def names(site):
    return {name for it in site.json("list") if it["dump"] for name in site.dump(it["pid"]).names}


def printed_setup(site):
    return site.json("run", "--print-env")


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_needs_nothing_past_glibc_2_17(name):
    path = PLAIN_BUILD / f"lib/jitdump/libjitdump-{name}.so"
    versions = re.findall(r"Name: (\S+) +Flags", output_of("readelf", "--version-info", path))
    needed = re.findall(r"\(NEEDED\).*\[(?!ld-linux)(.*)\]", output_of("readelf", "-d", path))

    assert versions and [it for it in versions
                         if not re.fullmatch(r"GLIBC_2\.(\d|1[0-7])(\.\d+)?", it)] == []
    assert set(needed) <= {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    # An old loader looks for these only there.
    assert "libpthread.so.0" in needed
    assert "libdl.so.2" in needed or " dlsym" not in output_of("nm", "-Du", path)
    # Before 2.32, dlopen() of a library that has an auxiliary one fails an assertion.
    assert "(AUXILIARY)" not in output_of("readelf", "-d", path)


@pytest.mark.parametrize("name", ADAPTERS)
def test_an_adapter_for_musl_has_a_build_id(name):
    """perf finds a file by that, and rpm asks for one."""
    require("musl-gcc")
    path = PLAIN_BUILD / f"lib/jitdump/libjitdump-{name}-musl.so"
    assert "Build ID: " in output_of("readelf", "--notes", path)


@pytest.mark.parametrize("libc", COMPILERS)
def test_a_program_runs_as_ever(site, daemon, probes, libc):
    assert check_unchanged(site, [probes[libc], "ordinary"]).stdout.endswith("\n1\n")


@pytest.mark.parametrize("prefix", ["prefix", "my prefix"])
@pytest.mark.parametrize("way", ["map", "itt"])
def test_children_of_another_libc(site, daemon, probes, prefix, way):
    site.prefix = site.root / prefix
    site.install_adapters()
    result = site.ctl("run", "--", probes["musl"], "exec", "sh", "-ec", f"""
        {probes["glibc"]} {way} on-glibc; {probes["musl"]} {way} on-musl""")
    assert result.stderr == "" and names(site) == {"on-glibc", "on-musl"}


def test_the_printed_setup_serves_musl(site, daemon, probes):
    setup = printed_setup(site)
    directory = site.root / "lib/jitdump"
    assert {str(directory / "libjitdump-jvm-musl.so"), str(directory / LITERAL_NAME)} \
        < set(setup["mounts"])

    for path in directory.iterdir():
        if str(path) not in setup["mounts"]:
            path.unlink()
    for way in "map", "itt":
        assert site.run(probes["musl"], way, way, env=setup["environment"]).stderr == ""
    assert names(site) == {"map", "itt"}


def test_musl_survives_a_shell_that_expands_the_variable(site, daemon, probes):
    check_unchanged(site, ["sh", "-c", f'eval "LD_PRELOAD=$LD_PRELOAD {probes["musl"]} ordinary"'])


@pytest.mark.parametrize("ending", ["", "-", f"-{platform.machine()}", "-${PLATFORM}"])
def test_an_inherited_adapter_is_replaced(site, daemon, probes, ending):
    directory = site.root / "lib/jitdump"
    own = site.root / "own.so"
    site.run("gcc", "-shared", "-nostdlib", "-o", own, "-xc", "/dev/null")
    env = {"LD_PRELOAD": f"{own} {directory}/libjitdump-preload{ending}.so:{own}"}

    site.ctl("run", "--", probes["musl"], "map", "on-musl", env=env)
    assert names(site) == {"on-musl"}
    assert site.ctl("run", "--", "printenv", "LD_PRELOAD", env=env).stdout \
        == f"{own}:{own}:{directory / LITERAL_NAME}\n"


def test_the_printed_file_is_not_for_a_shell(site, daemon):
    text = site.ctl("run", "--print-env").stdout
    assert "Do not source it" in text
    assert re.findall(r"^#   (.*)", text, re.M) == printed_setup(site)["mounts"]


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_run_misses_the_adapters_for_musl(site, daemon, probes, libc):
    for name in LITERAL_NAME, "libjitdump-preload-musl.so":
        (site.root / "lib/jitdump" / name).unlink()
    result = site.ctl("run", "--", "sh", "-c", f"sleep 2 | {probes[libc]} map f wait")
    assert result.stderr.count("without musl-gcc") == (libc == "musl")


@pytest.mark.parametrize("agent", ["libjitdump-jvm-musl.so", "libjitdump-dotnet-musl.so"])
def test_a_second_attach_can_name_an_agent_whose_file_is_gone(site, probes, agent):
    result = site.run(probes["musl"], "find", agent, "load", site.root / "lib/jitdump" / agent,
                      "find", agent)
    assert result.stdout == "unknown\nknown\n"


def advice(site, probe, name, env=None):
    """About a process that `doctor` takes for a runtime by its name."""
    process = site.spawn(shutil.copy(probe, site.root / name), "wait", env=env)
    findings = site.json("doctor", int(process.stdout.readline()), status=1)["findings"]
    (message,) = [it["message"] for it in findings if it["id"] == "capture-missing"]
    return message


def test_doctor_knows_that_musl_has_the_adapter(site, daemon, probes):
    assert "under 'jitdumpctl run' already" in advice(site, probes["musl"], "luajit",
                                                      printed_setup(site)["environment"])


def test_doctor_says_what_musl_keeps_silent_about(site, daemon, probes):
    environment = printed_setup(site)["environment"]
    (site.root / "lib/jitdump" / LITERAL_NAME).unlink()
    assert f"musl has not found {LITERAL_NAME}" in advice(site, probes["musl"], "luajit",
                                                          environment)


@pytest.mark.parametrize("libc", ["glibc", "musl"])
def test_doctor_misses_the_adapters_for_musl(site, daemon, probes, libc):
    (site.root / "lib/jitdump/libjitdump-preload-musl.so").unlink()
    assert ("without musl-gcc" in advice(site, probes[libc], "luajit")) == (libc == "musl")


def test_doctor_promises_no_cpython_on_musl(site, daemon, probes):
    assert "cannot be captured: on musl" in advice(site, probes["musl"], "python3.14")


def test_make_says_that_musl_is_missing(tmp_path):
    assert "no musl-gcc" in make("musl-adapters", BUILD=tmp_path, MUSL_CC="no-such-program")
