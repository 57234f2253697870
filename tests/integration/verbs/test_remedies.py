# SPDX-License-Identifier: MIT
"""Messages that say what to do instead: each is provoked, and then followed."""
import pty
import subprocess

import pytest

from harness import records
from harness.site import NOBODY, as_user, needs_root


@pytest.fixture
def run(site):
    """Runs a script with jitdumpctl in PATH, beside a bare dump and a perf map."""
    site.install_adapters()
    records.write(site.root / "bare.dump", records.header(), records.load(1))
    (site.root / "perf-7.map").write_text("1000 10 f1\n")
    env = {"PATH": f"{site.program('jitdumpctl').parent}:{site.env['PATH']}",
           "JIT": str(site.program("example-jit"))}

    def run(script, wrapper=(), **options):
        process = site.spawn(*wrapper, "sh", "-ec", script, env=env, stderr=subprocess.PIPE,
                             **options)
        return process.communicate()[1], process.returncode

    return run


@pytest.mark.parametrize("cause, advice, remedy", [
    ("jitdumpctl status", "use 'jitdumpctl run'", "jitdumpctl run -- jitdumpctl status"),
    ("jitdumpctl list", "'jitdumpctl run -- COMMAND' makes one",
     "jitdumpctl run -- $JIT; jitdumpctl list"),
    ("jitdumpctl run -- $JIT; jitdumpctl info 4194305", "'jitdumpctl list' shows",
     "jitdumpctl info $(jitdumpctl list | awk 'END { print $1 }')"),
    ("jitdumpctl info perf-7.map", "'jitdumpctl import' makes",
     "jitdumpctl info $(jitdumpctl import perf-7.map)"),
    ("jitdumpctl export $(jitdumpctl import perf-7.map)", "use --format perf-map",
     "jitdumpctl export 7 --format perf-map | grep f1"),
    ("jitdumpctl lookup bare.dump 1000 --time tsc:2000", "use --time monotonic:VALUE",
     "jitdumpctl lookup bare.dump 1000 --time monotonic:2000"),
    ("jitdumpctl lookup bare.dump 1000 --time perf:1.5", "as monotonic:SECONDS",
     "jitdumpctl lookup bare.dump 1000 --time monotonic:1.5"),
    ("jitdumpctl diff $(jitdumpctl import perf-7.map) bare.dump f1", "leave NAME out",
     "jitdumpctl diff 7 bare.dump"),
    ("LD_PRELOAD='a\\b' jitdumpctl run --print-env", "use --json",
     "LD_PRELOAD='a\\b' jitdumpctl run --print-env --json"),
    ("mv bin/jitdumpd .; jitdumpctl run -- true", "install it beside jitdumpctl",
     "mv jitdumpd bin; jitdumpctl run -- true"),
    ("jitdumpctl record -o absent/out -- true", "choose another with -o",
     "jitdumpctl record -o out -- true"),
    ("jitdumpctl record -k boottime -- $JIT", "record with -k mono",
     "jitdumpctl record -k mono -- $JIT"),
    ("jitdumpctl record -p $$", "with --duration SECONDS",
     "jitdumpctl record -p $$ --duration 0.01"),
    ("perf record -o perf.data --threads true; jitdumpctl inject -o out", "record again without",
     "rm -r perf.data; perf record -o perf.data true; jitdumpctl inject -o out"),
])
def test_following_the_advice(run, cause, advice, remedy):
    assert advice in run(cause)[0]
    errors, status = run(remedy)
    assert status == 0 and advice not in errors, errors


def test_export_to_a_terminal(site, run):
    screen, terminal = map(open, pty.openpty())
    with screen, terminal:
        assert "use -o FILE" in run("jitdumpctl export bare.dump", stdout=terminal)[0]
        assert run("jitdumpctl export bare.dump -o copy", stdout=terminal) == ("", 0)


@needs_root
def test_import_into_a_directory_of_ones_own(site, run):
    (site.root / "own").mkdir()
    (site.root / "own").chmod(0o777)
    command = "jitdumpctl import bare.dump"
    assert "set JITDUMP_STATE_DIR" in run(command, as_user(NOBODY))[0]
    assert run(f"JITDUMP_STATE_DIR=own {command}", as_user(NOBODY)) == ("", 0)


def test_the_daemon_is_given_another_path(site, daemon, run):
    errors, _ = run("jitdumpd --track off --state-dir other")
    assert "stop the jitdumpd that is there, or choose another path" in errors
    site.start_daemon("--state-dir", site.root / "other", "--socket", site.root / "a",
                      "--control", site.root / "b")
