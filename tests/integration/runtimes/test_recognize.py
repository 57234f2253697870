# SPDX-License-Identifier: MIT
"""What `list` and `doctor` say of stock runtimes that nothing captures."""
import shlex
import shutil
import sys

import pytest

from harness.runtimes import csharp, new_python
from harness.site import needs_root, wait_until
from harness.stock import require, require_perf

pytestmark = needs_root

NODE = "console.log(); process.stdin.resume()"
PYTHON = "print(flush=True); input()"
RESTART = "jitdumpctl run -- "
SOURCES = {
    "Idle.java": """class Idle { public static void main(String[] a) throws Exception {
        System.out.println(); System.in.read(); } }""",
    "idle.ll": """declare i32 @getchar()
        declare i64 @write(i32, i8*, i64)
        @newline = constant i8 10
        define i32 @main() {
            call i64 @write(i32 1, i8* @newline, i64 1)
            call i32 @getchar()
            ret i32 0
        }""",
}
COMMANDS = {
    "jvm": lambda: ["java", "Idle.java"],
    "dotnet": lambda: csharp("Idle"),
    "node": lambda: ["node", "-e", NODE, "it's", "", "$HOME"],
    "python": lambda: [str(new_python()), "-c", PYTHON],
    "erlang": lambda: ["erl", "-noshell", "-eval", 'io:nl(), io:get_line(""), halt().'],
    "php": lambda: ["php", "-dopcache.enable_cli=1", "-dopcache.jit=tracing",
                    "-dopcache.jit_buffer_size=16M", "-r", "echo PHP_EOL; fgets(STDIN);"],
    "llvm": lambda: ["lli", "idle.ll"],
}


def start(site, *command):
    """Under the tracker's eye, but with none of the settings that `run` makes."""
    require_perf()
    require(command[0])
    for name, text in SOURCES.items():
        (site.root / name).write_text(text)
    clean = ["env", "-i", *(f"{key}={value}" for key, value in site.env.items())]
    process = site.spawn(site.program("jitdumpctl"), "run", "--", "sh", "-c", 'echo $$; exec "$@"',
                         "sh", *clean, *command)
    pid = int(process.stdout.readline())
    assert process.stdout.readline() == "\n"
    return process, pid


def diagnosis(site, pid, status=1):
    findings = site.json("doctor", pid, status=status)["findings"]
    (finding,) = [it for it in findings if it["pid"] == pid and it["level"] != "ok"]
    return finding


def running(site, pid):
    return wait_until(lambda: [it for it in site.captures(pid) if it["state"] == "running"])[0]


@pytest.mark.parametrize("runtime", COMMANDS)
def test_each_runtime(site, daemon, runtime):
    command = COMMANDS[runtime]()
    _, pid = start(site, *command)
    remedy = {"jvm": ["jitdumpctl", "attach", str(pid)],
              "dotnet": ["jitdumpctl", "attach", str(pid)],
              "erlang": [*RESTART.split(), "COMMAND"]}.get(runtime, [*RESTART.split(), *command])

    # Left alone, CPython has no JIT memory, and so no capture to list.
    rows = [] if runtime == "python" else [running(site, pid)]
    finding = diagnosis(site, pid)
    for report in finding, *rows:
        assert report["recognized"] == runtime and shlex.split(report["remedy"]) == remedy
    assert not rows or finding["remedy"] in site.ctl("list").stdout
    assert ("opcache.jit" in finding["message"]) == (runtime == "php")


def test_a_name_alone_is_not_believed(site, daemon):
    shutil.copy(shutil.which("sh"), site.root / "java")
    _, pid = start(site, str(site.root / "java"), "-c", "echo; read line")
    finding = diagnosis(site, pid)
    assert (finding["recognized"], finding["remedy"]) == (None, RESTART + "COMMAND")


def test_a_title_is_no_command(site, daemon):
    _, pid = start(site, "node", "-e", f"process.title = 'npm start'; {NODE}")
    finding = diagnosis(site, pid)
    assert (finding["recognized"], finding["remedy"]) == ("node", RESTART + "COMMAND")


def test_an_exited_process_is_judged_by_its_capture(site, daemon):
    process, pid = start(site, "java", "Idle.java")
    capture = running(site, pid)
    process.communicate()
    report = site.json("info", capture["id"])
    assert (report["recognized"], report["remedy"]) == ("jvm", RESTART + "COMMAND")


def test_luajit_cannot_be_captured(site, daemon):
    _, pid = start(site, "luajit", "-e", "print() io.flush() io.read()")
    assert "LuaJIT, which cannot be captured" in diagnosis(site, pid)["message"]


def test_cpython_needs_3_13(site, daemon):
    _, pid = start(site, sys.executable, "-c", PYTHON)
    assert ("3.13" in diagnosis(site, pid)["message"]) == (sys.version_info < (3, 13))


def test_a_dump_of_its_own_is_no_problem(site, daemon):
    _, pid = start(site, "node", "--perf-prof", "-e", NODE)
    assert running(site, pid)["remedy"] is None
    finding = diagnosis(site, pid, status=0)
    assert finding["id"] == "dump-own" and finding["remedy"].startswith("jitdumpctl inject")
