# SPDX-License-Identifier: MIT
"""What the adapters tell `jitdumpctl methods`, against what the runtimes say in other ways."""
import csv
import io
import json
import platform
import re
import shutil
import time

import pytest

from harness.runtimes import PROGRAMS, csharp
from harness.site import PLAIN_BUILD, TIMEOUT
from harness.stock import output_of, require

NAMES = {"Early/1": "Measured::Early(", "Straight/1": "Measured::Straight(int32)",
         "Straight/2": "Measured::Straight(int32,int32)", "Branchy/1": "Measured::Branchy(",
         "Generic/2": "Measured::Generic(", "Parse/1": "Version::Parse(class System.String)"}
LATE = ["Straight/1", "Straight/2", "Branchy/1", "Generic/2"]


@pytest.fixture
def site(site):
    site.program("jitdumpd")
    shutil.copytree(PLAIN_BUILD / "lib/jitdump", site.root / "lib/jitdump")
    return site


def methods(site, pid):
    return list(csv.DictReader(io.StringIO(site.ctl("methods", pid, "--csv").stdout)))


def only(rows, part):
    [row] = [row for row in rows if part in row["Method Name"]]
    return row


def is_compiled(row):
    return row["Opt Level"] not in ("", "PreJIT")


class Measured:
    """A finished run of Measured.cs."""

    def __init__(self, site, process):
        lines = process.communicate("\n", timeout=TIMEOUT)[0].removeprefix("ready\n").splitlines()
        assert process.returncode == 0
        pid, *reflected = lines
        self.tokens = {key: token for key, token, _ in map(str.split, reflected)}
        self.il_bytes = {key: size for key, _, size in map(str.split, reflected)}
        self.rows = methods(site, pid)

    def __getitem__(self, key):
        return only(self.rows, NAMES[key])


def launch(site, *words, **env):
    return Measured(site, site.spawn(site.program("jitdumpctl"), *words, "--", *csharp("Measured"),
                                     env=env))


@pytest.mark.parametrize("words", [["run"], ["record", "-e", "cpu-clock"]], ids=" ".join)
def test_dotnet_measures_each_compile_on_request(site, words):
    start = time.monotonic()
    run = launch(site, *words, "--statistics")
    elapsed = time.monotonic() - start

    for key in ["Early/1", *LATE]:
        assert (run[key]["IL Bytes"], run[key]["Opt Level"]) == (run.il_bytes[key], "QuickJitted")
        assert run[key]["Method Index"] == run.tokens[key]
    assert int(run["Branchy/1"]["Basic Blocks"]) >= 5 > int(run["Straight/1"]["Basic Blocks"]) > 0
    for padding in range(200):
        assert only(run.rows, f"::Padded{padding}(")["IL Bytes"] == str(padding + 2)
    assert only(run.rows, '::Odd",1,2,')["IL Bytes"] == "1002"
    assert only(run.rows, "::Longggg")["IL Bytes"] == "2002"

    assert [row for row in run.rows if bool(row["IL Bytes"]) != is_compiled(row)] == []
    assert {row["Runtime Cycles"] for row in run.rows} == {""}
    assert {row["Method Index"] for row in run.rows if not is_compiled(row)
            or re.search("dynamicClass|IL_STUB", row["Method Name"])} == {"0"}
    if platform.machine() == "x86_64":
        for row in filter(is_compiled, run.rows):
            assert 1e-6 < float(row["Compile Time (s)"]) < elapsed


def test_dotnet_measures_nothing_unasked(site):
    run = launch(site, "run")

    assert run["Early/1"]["Opt Level"] == "QuickJitted"
    assert {row["IL Bytes"] for row in run.rows} == {""}


def test_child_of_dotnet_is_measured_too(site):
    run = Measured(site, site.spawn(site.program("jitdumpctl"), "run", "--statistics", "--",
                                    *csharp("Measured"), *csharp("Measured")))

    assert run["Early/1"]["IL Bytes"] == run.il_bytes["Early/1"]
    assert run["Early/1"]["Method Index"] == run.tokens["Early/1"]


@pytest.mark.parametrize("variable", ["DOTNET_EnableDiagnostics",
                                      "CORECLR_ENABLE_NOTIFICATION_PROFILERS"])
def test_users_ban_on_profilers_costs_only_the_index(site, variable):
    run = launch(site, "run", "--statistics", **{variable: "0"})

    assert run["Early/1"]["IL Bytes"] == run.il_bytes["Early/1"]
    assert {row["Method Index"] for row in run.rows} == {"0"}


def test_measuring_leaves_optimised_code_as_it_is(site):
    def sizes(*words):
        run = launch(site, "run", *words, DOTNET_TieredCompilation="0")
        return {row["Method Name"]: row["Code Bytes"] for row in run.rows
                if "] Measured::" in row["Method Name"]}

    plain = sizes()
    assert plain and not any("::Straight(" in name for name in plain), "nothing was inlined"
    assert sizes("--statistics") == plain


def test_users_own_log_is_kept_and_agrees(site):
    log = site.root / "jit.csv"
    for _ in range(2):
        run = launch(site, "run", "--statistics", DOTNET_JitTimeLogCsv=str(log),
                     DOTNET_ReadyToRun="0")
    header, *lines = log.read_text().splitlines()
    logged = list(csv.DictReader([header, *(line for line in lines if ":Branchy(" in line)]))

    assert header not in lines and len(logged) == 2
    assert run["Branchy/1"]["Basic Blocks"] == logged[1]["Basic Blocks"]
    if platform.machine() == "x86_64":
        assert run["Branchy/1"]["Compile Cycles"] == logged[1]["Total Cycles"]
    # Without precompiled code, this is every shape of name that the libraries have.
    assert len(list(filter(is_compiled, run.rows))) > 1000
    assert [row["Method Name"] for row in run.rows
            if bool(row["IL Bytes"]) != is_compiled(row)] == []


def test_printed_environment_carries_the_request(site, daemon):
    def printed(*words):
        return json.loads(site.ctl("run", "--print-env", "--json", *words).stdout)

    setup = printed("--statistics")
    assert "JITDUMP_STATISTICS" not in printed()["environment"]
    assert str(site.root / "lib/jitdump/libjitdump-dotnet.so") in setup["mounts"]
    run = Measured(site, site.spawn(*csharp("Measured"), env=setup["environment"]))
    assert run["Early/1"]["IL Bytes"] == run.il_bytes["Early/1"]


def test_record_leaves_perf_its_own_flag(site):
    site.ctl("record", "-e", "cpu-clock", "--stat", "--",
             "sh", "-c", 'test -z "$JITDUMP_STATISTICS"')
    assert "inherit_stat: 1" in site.run("perf", "evlist", "-v", "-i", "perf.data").stdout


@pytest.mark.parametrize("inherited", [False, True])
def test_attached_dotnet_gives_tokens_and_measures_later_compiles(site, daemon, inherited):
    agent = site.root / "lib/jitdump/libjitdump-dotnet.so"
    # The agent is loaded at launch, but no preload adapter asks it for anything.
    env = {"CORECLR_ENABLE_NOTIFICATION_PROFILERS": "1",
           "CORECLR_NOTIFICATION_PROFILERS": f"{agent}={{6a697464-8f3b-4c52-9e17-5da40bc672e9}};"}
    process = site.spawn(*csharp("Measured"), env=env if inherited else {})
    assert process.stdout.readline() == "ready\n"
    site.ctl("attach", process.pid)
    start = time.monotonic()
    run = Measured(site, process)
    elapsed = time.monotonic() - start

    assert {key: run[key]["Method Index"] for key in NAMES} == {k: run.tokens[k] for k in NAMES}
    for key in LATE:
        assert (run[key]["IL Bytes"], run[key]["Opt Level"]) == (run.il_bytes[key], "QuickJitted")
        assert 1e-6 < float(run[key]["Compile Time (s)"]) < elapsed
    for key in ["Early/1", "Parse/1"]:
        assert (run[key]["IL Bytes"], run[key]["Compile Time (s)"]) == ("", "")
    for padding in range(200):
        row = only(run.rows, f"::Padded{padding}(")
        assert (row["Method Index"], row["IL Bytes"]) == ("0", "")
        assert 1e-6 < float(row["Compile Time (s)"]) < elapsed
    assert {row["Method Index"] for row in run.rows if "IL_STUB" in row["Method Name"]} <= {"0"}


def test_jvm_gives_the_bytecode_size_of_the_class_file(site):
    require("javac")
    output_of("javac", "-d", site.root, PROGRAMS / "HotChain.java")
    listing = output_of("javap", "-c", "-p", site.root / "HotChain.class")
    site.ctl("run", "--", "sh", "-c", "echo $$ > pid; exec java -cp . HotChain")
    rows = methods(site, int((site.root / "pid").read_text()))

    # The method ends in a return, which is one byte.
    last = re.search(r" inner\(long, int\);.*?(\d+): lreturn\n\n", listing, re.DOTALL)[1]
    inner = [row for row in rows if row["Method Name"] == "HotChain.inner(long, int)"]
    assert {(row["IL Bytes"], row["Method Index"]) for row in inner} == {
        (str(int(last) + 1), "0")}
    assert only(rows, "Interpreter")["IL Bytes"] == ""


def test_the_log_is_in_no_variable_that_precompiled_code_could_see(site):
    output_of("sh", "-c", 'echo "$1" | cc -D_GNU_SOURCE -shared -fPIC -xc -o spy.so -', "sh", """
        #include <dlfcn.h>
        #include <stdio.h>
        int putenv(char *entry) {
            dprintf(2, "set %s;", entry);
            return ((__typeof__(putenv) *)dlsym(RTLD_NEXT, "putenv"))(entry);
        }""", cwd=site.root)
    log = site.ctl("run", "--statistics", "--", "sh", "-c", 'LD_PRELOAD=./spy.so:$LD_PRELOAD "$@"',
                   "sh", *csharp("Measured"), input="\n").stderr
    assert "set DOTNET_PerfMapEnabled=2;" in log and "JitTimeLogCsv" not in log
