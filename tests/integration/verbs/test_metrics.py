# SPDX-License-Identifier: MIT
"""`jitdumpctl metrics`, its unit, and the alerts of docs/reference/fleet.md."""
import json
import os
import re
import shutil

import pytest

from harness.mapper import Mapper
from harness.puppet import PAGE
from harness.site import needs_root
from harness.stock import SOURCE, find_tool, output_of, require

MANUAL = (SOURCE / "docs/reference/fleet.md").read_text()
RULES = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.fixture
def promtool():
    return find_tool("promtool", "usr/bin/promtool")


def parse(text):
    series = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("jitdump_"): int(value) for name, value in series}


def metrics(site):
    return parse(site.ctl("metrics").stdout)


def test_no_daemon_is_a_value_and_no_failure(site):
    assert metrics(site) == {"up": 0}


def test_promtool_and_the_manual_know_every_metric(site, daemon, promtool):
    path = site.root / "jitdump.prom"
    site.ctl("metrics", "-o", path)
    with path.open() as file:
        assert site.run(promtool, "check", "metrics", stdin=file).stderr == ""
    names = set(re.findall(r"^jitdump_\w+", path.read_text(), re.MULTILINE))
    assert names <= set(re.findall(r"`(\w+)`", MANUAL))


def test_losses_and_limits(site):
    site.start_daemon("--track", "off", "--clock", "monotonic", "--max-use", "8M",
                      "--max-age", "1h")
    client = site.client()
    address = client.function("f", 100)
    client("move", address + PAGE, address + 2 * PAGE)
    client("flush", 60_000)

    values = metrics(site)
    version = site.json("status")["version"]
    assert values.items() >= {
        "up": 1, "clients": 1, "captures": 1, "problems": 0, "tracker_active": 0,
        "records_stored_total": 1, 'records_lost_total{reason="unmatched"}': 1,
        'records_lost_total{reason="disk"}': 0, "disk_used_bytes": 12 * 1024,
        "disk_max_use_bytes": 8 << 20, "disk_max_age_seconds": 3600, "named_bytes": 100,
        f'info{{version="{version}",clock="monotonic",track="off"}}': 1,
    }.items()
    assert "mapped_bytes" not in values


@needs_root
def test_coverage_is_of_running_processes(site, daemon):
    before = metrics(site)
    gone, named = site.client(), site.client()
    gone.function("gone", 1000)
    gone.exit()
    named.function("f", 100)
    Mapper(site).map(3)

    # Reading this would cause a warning.
    sidecar = f"{site.capture(gone.pid)['path']}/sidecar"
    with open(sidecar, "wb") as file:
        file.write(b"garbage" * 100)
    result = site.ctl("metrics")
    values = parse(result.stdout)
    assert result.stderr == "" and values.keys() == before.keys()
    assert values.items() >= {"functions": 1, "named_bytes": 100, "mapped_bytes": 4 * PAGE,
                              "unknown_bytes": 0, "unnamed_processes": 1,
                              "tracker_active": 1}.items()


def test_file_is_replaced_and_not_rewritten(site):
    directory = site.root / "collector"
    directory.mkdir()
    path = directory / "jitdump.prom"
    path.write_text("old")
    with path.open() as reader:
        assert site.ctl("metrics", "-o", path, umask=0o077).stdout == ""
        assert reader.read() == "old"
    assert parse(path.read_text()) == {"up": 0} and path.stat().st_mode & 0o777 == 0o644
    assert os.listdir(directory) == [path.name]


@needs_root
def test_full_disk_keeps_the_old_file(site):
    script = """mkdir full; mount -t tmpfs -o size=4k none full; echo old >full/j.prom
                "$@" || { ls full; cat full/j.prom; }"""
    result = site.ctl("metrics", "-o", "full/j.prom",
                      wrapper=["unshare", "--mount", "sh", "-ec", script, "sh"])
    assert result.stdout == "j.prom\nold\n" and "No space left" in result.stderr


def test_only_regular_files_are_replaced(site):
    os.mkfifo(site.root / "pipe")
    assert "not a regular file" in site.ctl("metrics", "-o", "pipe", status=1).stderr
    assert (site.root / "pipe").is_fifo()


def test_units(site):
    require("systemd-analyze")
    service = site.root / "jitdumpd-metrics.service"
    service.write_text((SOURCE / "systemd/jitdumpd-metrics.service.in").read_text()
                       .replace("@BINDIR@", str(site.program("jitdumpctl").parent)))
    timer = shutil.copy(SOURCE / "systemd/jitdumpd-metrics.timer", site.root)
    assert "jitdumpd-metrics" not in \
        site.run("systemd-analyze", "verify", "--man=no", service, timer).stderr
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=20", service)


@pytest.mark.parametrize("flags, firing", [
    (None, ["JitdumpDown"]),
    (["--track", "off"], []),
    (["--track", "clients"], ["JitdumpTrackerDown"]),
])
def test_alerts_on_real_metrics(site, promtool, flags, firing):
    if flags:
        site.start_daemon(*flags, wrapper=[site.program("refuse-tracing")])
    values = metrics(site)
    (site.root / "rules.yml").write_text(RULES)
    (site.root / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [{
        "interval": "1m",
        "input_series": [{"series": f"jitdump_{name}", "values": f"{value}+0x20"}
                         for name, value in values.items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing],
        }],
    }]}))
    site.run(promtool, "check", "rules", "rules.yml")
    site.run(promtool, "test", "rules", "test.yml")
