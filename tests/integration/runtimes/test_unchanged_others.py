# SPDX-License-Identifier: MIT
""".NET, Erlang, PHP and lli do under `run` what they do without."""
import shutil

import pytest

from harness.runtimes import csharp
from harness.stock_runtimes import RUNTIMES
from harness.stock_runtimes.erlang import erl
from harness.stock_runtimes.row import command
from harness.unchanged import check_unchanged

# What a child needs to be captured.
FOR_CHILDREN = ("JITDUMP_", "LD_PRELOAD=", "ASAN_OPTIONS=", "INTEL_JIT_PROFILER64=")


def php(script):
    return command("php", "-dopcache.enable_cli=1", "-dopcache.jit=tracing",
                   "-dopcache.jit_buffer_size=16M", "-r", script)


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


@pytest.mark.parametrize("program, flags, status", [
    (lambda: csharp("Ordinary"), [], 3),
    (lambda: csharp("Ordinary"), ["--statistics", "--call-stacks"], 3),
    (lambda: erl("-eval", """
        Self = self(), [spawn(fun() -> Self ! N * N end) || N <- lists:seq(1, 50)],
        io:format("~p ~p~n", [lists:sum([receive N -> N end || _ <- lists:seq(1, 50)]),
                              init:get_arguments()]), halt(3)."""), [], 3),
    (lambda: php("""
        function depth($n) { return $n ? 1 + depth($n - 1) : 0; }
        echo depth(50000), preg_replace('/a+/', 'b', 'caat'); throw new Exception('end');"""),
     [], 255),
    (RUNTIMES["llvm"].hot, [], 0),
], ids=["dotnet", "dotnet with flags", "erlang", "php", "llvm"])
def test_ordinary_programs(site, daemon, program, flags, status):
    check_unchanged(site, program(), *flags, status=status)


@pytest.mark.parametrize("between", ['strdup("")', 'fopen("/", "r")',
                                     "pthread_getattr_np(pthread_self(), &it)"])
def test_a_pending_dlerror_survives_a_stand_in(site, daemon, between):
    site.run("cc", "-D_GNU_SOURCE", "-fno-builtin", "-xc", "-o", site.root / "program", "-",
             input=f"""
        #include <dlfcn.h>
        #include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        int main() {{
            pthread_attr_t it;
            dlopen("absent", RTLD_NOW); {between}; puts(strdup(dlerror()));
        }}""")
    assert "absent" in check_unchanged(site, [site.root / "program"]).stdout


def environment_is_unchanged(site, program, *flags, env=None):
    def seen(result):
        return sorted(it for it in result.stdout.splitlines() if not it.startswith(FOR_CHILDREN))

    alone = seen(site.run(*program, env=env))
    assert seen(site.ctl("run", *flags, "--", *program, env=env)) == alone
    assert f"HOME={site.root}" in alone


@pytest.mark.parametrize("flags, env", [
    ([], {}), (["--statistics"], {}), ([], {"DOTNET_PerfMapStubGranularity": "0000"}),
], ids=["plain", "statistics", "the user's setting"])
def test_dotnet_and_its_child_see_no_switch(site, daemon, flags, env):
    environment_is_unchanged(site, [*csharp("Ordinary"), "env"], *flags, env=env)
    assert any(it["dump"] and it["runtime"] == "dotnet" for it in site.json("list"))


def test_a_refused_dotnet_sees_no_switch(site):
    site.start_daemon("--max-user-connections", "1")
    site.client()
    adapter = site.prefix / "lib/jitdump/libjitdump-preload.so"
    seen = site.run(*csharp("Ordinary"), "env", env={"LD_PRELOAD": adapter}).stdout
    assert "HOME=" in seen and "PerfMap" not in seen


@pytest.mark.parametrize("program", [
    lambda: erl("-eval", 'io:put_chars(os:cmd("env")), halt().'),
    lambda: php("passthru('env');"),
], ids=["erlang", "php"])
def test_children_see_no_switch(site, daemon, program):
    environment_is_unchanged(site, program())


def test_a_program_of_lli_sees_no_switch(site, daemon):
    (site.root / "env.ll").write_text("""
        @env = constant [4 x i8] c"env\\00"
        declare i32 @system([4 x i8]*)
        define i32 @main() {
            %status = call i32 @system([4 x i8]* @env)
            ret i32 %status
        }""")
    environment_is_unchanged(site, command("lli", "env.ll"))


def test_a_launcher_that_is_named_like_qemu_passes_the_adapter_on(site, daemon):
    launcher = shutil.copy(shutil.which("env"), site.root / "qemu-launcher")
    site.ctl("run", "--", launcher, "grep", "-P", "a+", input="a\n")
    assert [it["runtime"] for it in site.json("list")] == ["pcre2"]
