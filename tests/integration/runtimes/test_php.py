# SPDX-License-Identifier: MIT
"""PHP, the Intel JIT API collector that it reports to, and `run --print-env`."""
import json
import pathlib
import shutil
import sys

import pytest

from harness.runtimes import PROGRAMS, jit_samples
from harness.site import PLAIN_BUILD, UNKNOWN, needs_root, wait_until
from harness.stock import output_of, require, require_perf
from harness.unchanged import check_unchanged

HOT = PROGRAMS / "hot.php"
SHOW = ["php", "-r", 'echo ini_get("opcache.jit_debug"), " ", getenv("INTEL_JIT_PROFILER64");']


def php(mode="tracing"):
    return ["php", "-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M",
            "-dopcache.file_update_protection=0", f"-dopcache.jit={mode}"]


@pytest.fixture(autouse=True)
def collector(site):
    require("php")
    site.program("jitdumpd")
    shutil.copytree(PLAIN_BUILD / "lib/jitdump", site.root / "lib/jitdump")
    return site.root / "lib/jitdump/libjitdump-itt.so"


def printed_environment(site, *options, **how):
    lines = site.ctl("run", "--print-env", *options, **how).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_record_behind_a_wrapper(site, mode):
    require_perf()
    result = site.ctl("record", "-e", "cpu-clock", "--", "sh", "-c", '"$@"; exit $?', "sh",
                      *php(mode), HOT, status=7)
    assert result.stdout == site.run(*php(mode), HOT, status=7).stdout

    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert "$hot" in samples.hottest
    (capture,) = [it for it in site.json("list") if it["runtime"] == "php"]
    assert capture["lost"] == 0 and capture["remedy"] is None
    assert not list(pathlib.Path("/tmp").glob(f"*-{capture['pid']}.[md][au][pm]*"))


def test_a_worker_has_the_code_that_another_compiled(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "--", *php(), HOT, "fork", status=7)
    jit_samples(site, site.root / "perf.data").assert_named()
    assert [it["lost"] for it in site.json("list") if it["runtime"] == "php"] == [0, 0]


def test_a_late_daemon_gets_the_earlier_code(site):
    (site.root / "late.php").write_text("""<?php function early() { return 1; }
        echo "\\n";
        for ($n = 0; fgets(STDIN); $n++) {
            file_put_contents("$n.php", "<?php function f$n() { return $n; }");
            require "$n.php";
            echo "\\n";
        }""")
    process = site.spawn(*php("function"), "late.php", env=printed_environment(site))
    process.stdout.readline()
    site.start_daemon()

    def has_early():
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        return any(it["dump"] and
                   "JIT$early" in site.ctl("export", it["id"], "--format", "perf-map").stdout
                   for it in site.captures(process.pid))
    wait_until(has_early)


@pytest.mark.parametrize("command", [php(), ["php", "-n"], ["php"]], ids=["jit", "bare", "no-jit"])
def test_harmless_without_a_daemon(site, command):
    script = ["-r", "for ($i = $n = 0; $i < 9999; $i++) $n += $i; echo $n; exit(3);"]
    result = site.run(*command, *script, env=printed_environment(site), status=3)
    assert (result.stdout, result.stderr) == ("49985001", "")


def test_the_users_settings_are_kept(site, daemon, collector):
    (site.root / "own").mkdir()
    (site.root / "own/debug.ini").write_text("opcache.jit_debug = 0x200\n")

    def show(*before, **env):
        return site.ctl("run", "--", *before, *SHOW, env=env).stdout

    assert show() == show(site.program("jitdumpctl"), "run", "--") == f"0 {collector}"
    assert show(PHP_INI_SCAN_DIR=f":{site.root}/own") == f"0x200 {collector}"
    assert show(INTEL_JIT_PROFILER64="/theirs.so") == "0 /theirs.so"
    # An empty list loads no default directory, and so no opcache.
    assert show(PHP_INI_SCAN_DIR="") == f" {collector}"


def has_php_code(site):
    return any(it["runtime"] == "php" and it["loads"] for it in site.json("list"))


@pytest.mark.parametrize("words", [
    [], ["-dopcache.jit_debug=0x200"], ["-n", "-dzend_extension=opcache", "-c", "debug.ini"],
], ids=["ini file", "-d", "-n"])
def test_the_users_debug_bits_work_beside_the_capture(site, daemon, words):
    (site.root / "debug.ini").write_text("opcache.jit_debug = 0x200\n")
    script = "echo php_ini_scanned_files(), ini_set('opcache.jit_debug', '0x1200');"
    result = check_unchanged(site, [*php(), *words, "-r", script],
                             env={"PHP_INI_SCAN_DIR": f":{site.root}"})
    assert result.stdout.endswith("0x200") and "JIT memory usage" in result.stderr
    assert has_php_code(site)


def test_an_environment_saved_by_an_earlier_version(site, daemon, collector):
    site.run(*php("function"), HOT, status=7, env={
        "INTEL_JIT_PROFILER64": collector, "PHP_INI_SCAN_DIR": f":{collector.parent}/php"})
    assert has_php_code(site)


class Client:
    def __init__(self, site, *libraries):
        self.site = site
        self.process = site.spawn(sys.executable, PROGRAMS / "itt_client.py", *libraries)
        self.base = int(self.process.stdout.readline())

    def __call__(self, event, offset=0, fill=0x90, lines=(), **fields):
        print(json.dumps([event, offset, fill, lines, fields]), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def at(self, offset):
        return self.site.json("lookup", self.process.pid, hex(self.base + offset))

    def functions(self):
        return self.site.capture(self.process.pid)["functions"]


@pytest.fixture
def client(site, daemon, collector):
    return Client(site, collector)


@pytest.mark.parametrize("event", ["load", "load2", "load3"])
def test_lines_end_at_their_offsets(client, event):
    assert client(event, id=1, name="f", size=21, class_name="C", file="f.js",
                  lines=[[1, 2], [12, 4], [12, 9], [15, 2], [21, 30], [40, 5]])
    found = [client.at(offset) for offset in (0, 1, 11, 12, 15, 20)]
    assert {(it["name"], it["file"]) for it in found} == {("f", "f.js")}
    assert [it["line"] for it in found] == [2, 4, 4, 2, 30, 30]


def test_a_method_is_known_by_its_id(client):
    assert client("load", 0, id=1, name="split", size=16)
    assert client("load", 32, id=1, size=16) and client("load", 64, id=1, size=16)
    assert client.at(32)["name"] == "split"

    assert client("load", 64, id=2, name="successor", size=8)
    assert client("unload", id=1)
    assert client.functions() == 1 and client.at(64)["name"] == "successor"


def test_engines_count_their_ids_apart(site, daemon, collector):
    source, engine = site.root / "engine.c", site.root / "engine.so"
    source.write_text("int pass_on(int (*to)(int, void *), int n, void *p) { return to(n, p); }")
    output_of("cc", "-O0", "-shared", "-fPIC", "-o", engine, source)
    client = Client(site, collector, engine)

    assert client("load", 0, id=1, name="first", size=16)
    assert client("load", 32, id=1, name="second", size=16, second=True)
    assert client("load", 64, id=1, name="third", size=16)
    assert [client.at(offset)["name"] for offset in (0, 32, 64)] == ["first", "second", "third"]
    assert client("unload", id=1)
    assert client.functions() == 1 and client.at(32)["name"] == "second"


def test_record_says_that_no_jit_ran(site):
    require_perf()
    log = site.ctl("record", "-e", "cpu-clock", "--", "php", "-n", "-r", "").stderr
    assert "no sample lay in JIT code; if you expected" in log and "0 of 0" not in log


def test_record_does_not_doubt_a_jit_that_ran(site):
    require_perf()
    log = site.ctl("record", "-e", "cpu-clock", "-c", "4000000000", "--", "php",
                   "-d", "opcache.enable_cli=1", "-d", "opcache.jit=tracing",
                   "-d", "opcache.jit_buffer_size=16M", "-r", "").stderr
    assert "no sample lay in JIT code; some was captured" in log


@pytest.mark.parametrize("event", ["update", "update2"])
def test_an_update_changes_the_bytes(site, client, event):
    assert client("load", id=1, name="f", size=4) and client(event, 1, 0xcc, id=1, size=2)
    assert site.dump(client.process.pid).loads[-1].code == b"\x90\xcc\xcc\x90"


@pytest.mark.parametrize("away", [False, True])
def test_a_nameless_load_leaves_no_earlier_name(site, daemon, client, away):
    assert client("load", id=1, name="old", size=16) and client.at(0)["name"] == "old"
    if away:
        daemon.kill()
    assert not client("load", id=2, size=16)
    assert site.lookup(client.process.pid, client.base) == UNKNOWN


def test_a_late_daemon_gets_the_live_methods(site, collector):
    client = Client(site, collector)
    for number, name in enumerate(["gone", "early"]):
        client("load", 32 * number, id=number, name=name, size=16)
    client("unload", id=0)
    site.start_daemon()
    wait_until(lambda: client("load", 64, id=2, name="late", size=16) and client.functions() == 2)
    assert client.at(32)["name"] == "early"


def test_malformed_events_are_refused(client):
    assert not client("load", id=1, size=4)
    assert not client("load", id=1, name="empty")
    assert not client("unknown", id=1, name="f", size=4)
    assert client.functions() == 0


def test_print_env_is_what_run_sets(site, daemon, collector):
    own = {"JAVA_TOOL_OPTIONS": '-Xss2m -Da="b c"'}
    printed = printed_environment(site, "--clock", "monotonic", env=own)
    words = site.ctl("run", "--clock", "monotonic", "--", "cat", "/proc/self/environ",
                     env=own).stdout.split("\0")
    actual = dict(word.split("=", 1) for word in words if word)

    assert printed == {key: it for key, it in actual.items() if key not in ("PATH", "HOME")}
    report = site.json("run", "--print-env", "--clock", "monotonic", env=own)
    assert report["environment"] == printed
    assert {str(collector), str(site.socket.parent)} < set(report["mounts"])


@needs_root
def test_the_listed_mounts_are_enough(site, daemon):
    lines = site.ctl("run", "--print-env").stdout.splitlines()
    mounts = [line[1:].strip() for line in lines if line.startswith("#   ")]
    script = """root=$1; shift; mount --rbind "$root" /mnt; mount -t tmpfs none "$root"
        for path in $MOUNTS; do
            old=/mnt${path#$root}; mkdir -p "${path%/*}"
            if [ -d "$old" ]; then mkdir "$path"; else touch "$path"; fi
            mount --bind -o ro "$old" "$path"
        done; exec "$@" """
    site.run("unshare", "--mount", "sh", "-ec", script, "sh", site.root, *php("function"), HOT,
             env={**printed_environment(site), "MOUNTS": " ".join(mounts)}, status=7)
    assert has_php_code(site)


def test_print_env_starts_no_daemon(site):
    assert "no daemon answers" in site.ctl("run", "--print-env").stderr
    assert not site.state.exists()
    assert printed_environment(site, env={"JITDUMP_SOCKET": "here/socket"})["JITDUMP_SOCKET"] == \
        f"{site.root}/here/socket"


@pytest.mark.parametrize("value", ["-Da=b\\c", "-Da=b\nLD_AUDIT=x", "-Da=b "])
def test_print_env_refuses_what_would_be_misread(site, value):
    result = site.ctl("run", "--print-env", env={"JAVA_TOOL_OPTIONS": value}, status=1)
    assert result.stdout == "" and "JAVA_TOOL_OPTIONS" in result.stderr


@pytest.mark.parametrize("words", ["--print-env true", "--json true"])
def test_print_env_wrong_usage(site, words):
    assert "--print-env" in site.ctl("run", *words.split(), status=2).stderr
