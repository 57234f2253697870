# SPDX-License-Identifier: MIT
"""What `list` and `doctor` say of stock runtimes that nothing captures."""
import shlex
import shutil
import sys

from harness.site import needs_root, wait_until
from harness.stock import require, require_perf
from harness.stock_runtimes import RUNTIMES, each_runtime_with
from harness.stock_runtimes.node import IDLE_JS
from harness.stock_runtimes.python import IDLE_PY
from harness.stock_runtimes.row import RESTART

pytestmark = needs_root


def start(site, *command):
    """Under the tracker's eye, but with none of the settings that `run` makes."""
    require_perf()
    require(command[0])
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


@each_runtime_with("idle")
def test_each_runtime(site, daemon, runtime):
    command = runtime.idle()
    _, pid = start(site, *command)
    remedy = (runtime.remedy or "ps -fp {pid}").format(pid=pid, command=shlex.join(command))

    rows = [running(site, pid)] if runtime.listed else []
    finding = diagnosis(site, pid)
    for report in finding, *rows:
        assert report["recognized"] == runtime.name
        assert shlex.split(report["remedy"]) == shlex.split(remedy)
    assert not rows or finding["remedy"] in site.ctl("list").stdout
    for other in RUNTIMES.values():
        assert not other.advice or (other.advice in finding["message"]) == (other is runtime)


def test_a_name_alone_is_not_believed(site, daemon):
    shutil.copy(shutil.which("sh"), site.root / "java")
    _, pid = start(site, str(site.root / "java"), "-c", "echo; read line")
    finding = diagnosis(site, pid)
    assert (finding["recognized"], finding["remedy"]) == (None, RESTART + "COMMAND")


def test_a_title_is_no_command(site, daemon):
    _, pid = start(site, "node", "-e", f"process.title = 'npm start'; {IDLE_JS}")
    finding = diagnosis(site, pid)
    assert (finding["recognized"], finding["remedy"]) == ("node", RESTART + "COMMAND")


def test_an_exited_process_is_judged_by_its_capture(site, daemon):
    process, pid = start(site, *RUNTIMES["jvm"].idle())
    capture = running(site, pid)
    process.communicate()
    report = site.json("info", capture["id"])
    assert (report["recognized"], report["remedy"]) == ("jvm", RESTART + "COMMAND")


def test_cpython_needs_3_13(site, daemon):
    _, pid = start(site, sys.executable, "-c", IDLE_PY)
    assert ("3.13 on" in diagnosis(site, pid)["message"]) == (sys.version_info < (3, 13))


def test_a_dump_of_its_own_is_no_problem(site, daemon):
    _, pid = start(site, "node", "--perf-prof", "-e", IDLE_JS)
    assert running(site, pid)["remedy"] is None
    finding = diagnosis(site, pid, status=0)
    assert finding["id"] == "dump-own" and finding["remedy"].startswith("jitdumpctl inject")
