# SPDX-License-Identifier: MIT
"""PHP, and `run --print-env`."""
import ctypes.util
import os
import pathlib
import re
import signal
import subprocess
import urllib.request

import pytest

from harness.runtimes import PROGRAMS, jit_samples, left_in_tmp
from harness.site import TIMEOUT, needs_root, wait_until
from harness.stock import output_of, require, require_perf
from harness.stock_runtimes.php import load_opcache, php
from harness.unchanged import check_unchanged

HOT = PROGRAMS / "hot.php"
each_version = pytest.mark.runtime("php")


@pytest.fixture(autouse=True)
def collector(site):
    require("php")
    site.install_adapters()
    return site.root / "lib/jitdump/libjitdump-itt.so"


def printed_environment(site, *options, **how):
    lines = site.ctl("run", "--print-env", *options, **how).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if not line.startswith("#"))


def live_code(site, pid):
    """Its start, end and name, by address."""
    lines = [line.split(" ", 2) for it in site.captures(pid)[-1:] if it["dump"]
             for line in site.ctl("export", it["id"], "--format", "perf-map").stdout.splitlines()]
    return sorted((int(at, 16), int(at, 16) + int(size, 16), name) for at, size, name in lines)


def live_names(site, pid):
    return [name for _, _, name in live_code(site, pid)]


@each_version
@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_record_behind_a_wrapper(site, mode):
    require_perf()
    result = site.ctl("record", "-e", "cpu-clock", "--", "sh", "-c", '"$@"; exit $?', "sh",
                      *php(mode=mode), HOT, status=7)
    assert result.stdout == site.run(*php(mode=mode), HOT, status=7).stdout

    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert "$hot" in samples.hottest
    (capture,) = [it for it in site.json("list") if it["runtime"] == "php"]
    assert capture["lost"] == 0 and capture["remedy"] is None
    assert not left_in_tmp(site, capture["pid"])


def test_a_worker_has_the_code_that_another_compiled(site):
    require_perf()
    site.ctl("record", "-e", "cpu-clock", "--", *php(), HOT, "fork", status=7)
    jit_samples(site, site.root / "perf.data").assert_named()
    assert [it["lost"] for it in site.json("list") if it["runtime"] == "php"] == [0, 0]


@each_version
def test_a_late_daemon_gets_the_earlier_code(site):
    (site.root / "late.php").write_text("""<?php function early() { return 1; }
        echo "\\n";
        for ($n = 0; fgets(STDIN); $n++) {
            file_put_contents("$n.php", "<?php function f$n() { return $n; }");
            require "$n.php";
            echo "\\n";
        }""")
    process = site.spawn(*php(mode="function"), "late.php", env=printed_environment(site))
    process.stdout.readline()
    site.start_daemon()

    def has_early():
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        return "JIT$early" in live_names(site, process.pid)
    wait_until(has_early)


class Server:
    """PHP's built-in one. With workers, only the process that is asked is awake."""

    def __init__(self, site, mode, workers=None):
        (site.root / "reset.php").write_text("<?php opcache_reset();")
        (site.root / "static.txt").touch()
        self.process = site.spawn(*php("-qS", "127.0.0.1:0", mode=mode), stderr=subprocess.PIPE,
                                  env={**printed_environment(site),
                                       "PHP_CLI_SERVER_WORKERS": workers})
        lines = [self.process.stderr.readline() for _ in range(int(workers or 0) + 1)]
        self.url = re.search(r"http://[\d.:]+", lines[0])[0]
        pid = self.process.pid
        children = pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text()
        self.pids = [pid, *map(int, children.split())]

    def ask(self, pid, page):
        for other in set(self.pids) - {pid}:
            os.kill(other, signal.SIGSTOP)
            wait_until(lambda: ") T " in pathlib.Path(f"/proc/{other}/stat").read_text())
        os.kill(pid, signal.SIGCONT)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.url}/{page}", timeout=TIMEOUT) as answer:
            answer.read()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.pids:
            os.kill(pid, signal.SIGKILL)


def write_loop(site, name, statement="$sum += $i;"):
    (site.root / f"{name}.php").write_text(f"""<?php function {name}($n) {{
        for ($i = $sum = 0; $i < $n; $i++) {{ {statement} }}
        return $sum;
    }} echo {name}(999);""")


@each_version
def test_each_worker_has_a_capture_and_reports_what_it_compiles(site):
    site.start_daemon("--track", "off")
    write_loop(site, "own")
    with Server(site, "function", workers="2") as server:
        _, busy, idle = server.pids
        server.ask(busy, "own.php")
        server.ask(idle, "static.txt")
        assert live_names(site, busy).count("JIT$own") == 1
        wait_until(lambda: "JIT$$exception_handler" in live_names(site, idle))


@each_version
def test_code_that_a_sibling_has_overwritten_is_not_sent_again(site):
    write_loop(site, "old")
    write_loop(site, "fresh")
    with Server(site, "function", workers="2") as server:
        _, first, second = server.pids
        server.ask(first, "old.php")
        server.ask(second, "reset.php")
        server.ask(second, "fresh.php")
        site.start_daemon()

        for pid in second, first:
            maps = pathlib.Path(f"/proc/{pid}/maps")
            wait_until(lambda: server.ask(pid, "static.txt") or f"jit-{pid}." in maps.read_text())
            server.ask(pid, "static.txt")
        assert {"JIT$$exception_handler", "JIT$fresh"} < set(live_names(site, second))
        assert "JIT$old" not in live_names(site, first) + live_names(site, second)


@each_version
def test_no_old_name_lies_among_the_code_after_a_restart(site, daemon):
    write_loop(site, "old", "$sum += $i;" * 9)
    write_loop(site, "fresh", "".join(f"if ($i == {-n}) echo {n};" for n in range(1, 60)))
    with Server(site, "tracing") as server:
        (pid,) = server.pids
        for page in "old.php", "reset.php", "fresh.php":
            server.ask(pid, page)
        code = live_code(site, pid)

    last = max(index for index, (_, _, name) in enumerate(code) if "$fresh$" in name)
    assert not [name for _, _, name in code[:last] if "$old$" in name]
    assert all(after[0] - before[1] < 16 for before, after in zip(code[:last], code[1:]))


WEB_SERVER = """#include <dlfcn.h>
#define CALL(name, ...) ((int (*)())dlsym(php, name))(__VA_ARGS__)
int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        void *php = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
        *(char **)dlsym(php, "php_embed_module") = "apache2handler";
        CALL("php_embed_init", 1, argv);
        CALL("zend_eval_string", argv[i], (void *)0, "request");
        CALL("php_embed_shutdown");
        dlclose(php);
    }
}"""


def test_a_server_that_loads_php_twice(site, daemon):
    version = output_of("php", "-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;")
    library = ctypes.util.find_library(f"php{version}") or pytest.skip("needs libphp-embed")
    (site.root / "server.c").write_text(WEB_SERVER)
    output_of("cc", "-o", site.root / "server", site.root / "server.c")
    (site.root / "jit.ini").write_text("".join(f"{it[2:]}\n" for it in php(mode="function")[1:]))
    write_loop(site, "first", "preg_match('/one/', '');")
    write_loop(site, "second", "preg_match('/two/', '');")

    check_unchanged(site, ["./server", library, "require 'first.php';", "require 'second.php';"],
                    env={"PHP_INI_SCAN_DIR": f":{site.root}"})
    (capture,) = site.json("list")
    assert [it for it in site.dump(capture["pid"]).names if not re.search(r"\$[$/]", it)] == \
        ["JIT$first", "PCRE2: one", "JIT$second", "PCRE2: two"]


@each_version
def test_a_path_may_have_a_newline(site, daemon):
    script = site.root / "first\nabc 10 second.php"
    script.write_text("<?php function after() { return 1; } echo getmypid();")
    names = live_names(site, int(site.ctl("run", "--", *php(script, mode="function")).stdout))
    assert [it for it in names if "$$" not in it] == [f"JIT${site.root}/first", "JIT$after"]


@each_version
@pytest.mark.parametrize("command", [php, lambda: ["php", "-n"], lambda: ["php"]],
                         ids=["jit", "bare", "no-jit"])
def test_harmless_without_a_daemon(site, command):
    script = ["-r", "for ($i = $n = 0; $i < 9999; $i++) $n += $i; echo $n; exit(3);"]
    result = site.run(*command(), *script, env=printed_environment(site), status=3)
    assert (result.stdout, result.stderr) == ("49985001", "")


@each_version
@pytest.mark.parametrize("command", [php, lambda: ["php", *load_opcache()]], ids=["jit", "no-jit"])
def test_the_jit_and_its_settings_are_as_without_us(site, daemon, command):
    check_unchanged(site, [*command(), "-dpcre.jit=0", "-r", """
        var_dump(ini_get_all("zend opcache"), @opcache_get_status()["jit"],
                 ini_set("opcache.jit_debug", "16"), ini_set("opcache.jit_debug", "0"),
                 str_contains(file_get_contents("/proc/self/maps"), " rwxs "));"""])
    assert has_php_code(site) == (command is php)


@each_version
@pytest.mark.parametrize("bits, files", [(16, ["perf-{}.map"]),
                                         (32, ["perf-{}.map", "jit-{}.dump"])])
def test_the_users_map_and_dump_are_kept(site, daemon, bits, files):
    (site.root / "own.php").write_text("<?php function own() { return 1; } echo getmypid();")
    command = php(f"-dopcache.jit_debug={bits}", "own.php", mode="function")
    pid = int(site.ctl("run", "--", *command).stdout)

    for path in (pathlib.Path("/tmp", name.format(pid)) for name in files):
        content = path.read_bytes()
        path.unlink()
        assert content.count(b"JIT$own") == 1
    assert site.dump(pid).names.count("JIT$own") == 1


def has_php_code(site):
    return any(it["runtime"] == "php" and it["loads"] for it in site.json("list"))


@each_version
@pytest.mark.parametrize("words", [[], ["-dopcache.jit_debug=0x4000"]], ids=["ini file", "-d"])
def test_the_users_debug_bits_work_beside_the_capture(site, daemon, words):
    (site.root / "debug.ini").write_text("opcache.jit_debug = 0x4000\n")
    (site.root / "loop.php").write_text("""<?php for ($i = 0; $i < 999; $i++);
        echo php_ini_scanned_files(), ini_set("opcache.jit_debug", "0x1000");""")
    result = check_unchanged(site, php(*words, "loop.php"),
                             env={"PHP_INI_SCAN_DIR": f":{site.root}"})
    assert result.stdout.endswith("0x4000") and "TRACE 1 compiled" in result.stderr
    assert has_php_code(site)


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


def test_print_env_is_what_run_sets(site, daemon, collector):
    own = {"JAVA_TOOL_OPTIONS": '-Xss2m -Da="b c"'}
    printed = printed_environment(site, "--clock", "monotonic", env=own)
    words = site.ctl("run", "--clock", "monotonic", "--", "cat", "/proc/self/environ",
                     env=own).stdout.split("\0")
    actual = dict(word.split("=", 1) for word in words if word)

    assert actual == {**site.env, **printed} and not printed.keys() & {"PATH", "HOME"}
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
    site.run("unshare", "--mount", "sh", "-ec", script, "sh", site.root, *php(mode="function"), HOT,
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
