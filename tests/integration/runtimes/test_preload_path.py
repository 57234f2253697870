# SPDX-License-Identifier: MIT
"""Every child of `run` can load what LD_PRELOAD names, wherever jitdumpd is installed."""
import pathlib
import platform

import pytest

from harness.site import NOBODY, as_user, needs_root
from harness.stock_runtimes.row import command
from harness.unchanged import check_unchanged

PHP = ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M", "-r", ""]


def install(site, name, mode=0o755):
    site.prefix = site.root / name
    site.install_adapters()
    site.prefix.chmod(mode)


def captured(site):
    return {it["runtime"] for it in site.json("list") if it["loads"]}


def preloaded(site, **options):
    path = site.ctl("run", "--", "printenv", "LD_PRELOAD", **options).stdout
    return pathlib.Path(path.strip()).parent


@pytest.mark.parametrize("name", ["my [own] prefix", "a:b", "$LIB"])
def test_a_path_that_the_loader_would_misread(site, daemon, name):
    install(site, name)
    for program in command("java", "-version"), command("php", *PHP), command("node", "-e", ""):
        check_unchanged(site, program)
    assert captured(site) == {"jvm", "php", "node"}


@pytest.mark.parametrize("words", [
    ["--print-env"], ["--", "luajit", "-e", ""], ["--", "java", "-version"],
    ["--", "node", "-e", "setTimeout(() => {}, 1000)"],
    ["--", "env", "node", "-e", "setTimeout(() => {}, 2000)"]], ids=lambda it: "".join(it[:2]))
def test_missing_adapters_are_told_of_once(site, daemon, words):
    (warning,) = [it for it in site.ctl("run", *words).stderr.splitlines() if "warning" in it]
    assert "lib/jitdump/libjitdump-preload.so: No such file" in warning


def test_other_programs_need_no_adapters(site, daemon):
    assert site.ctl("run", "--", "true").stderr == ""


def test_the_copy_follows_an_upgrade(site, daemon):
    install(site, "my prefix")
    copy = preloaded(site)
    (site.prefix / "lib/jitdump/libjitdump-jvm.so").write_text("new")
    assert preloaded(site) == copy and (copy / "libjitdump-jvm.so").read_text() == "new"


@needs_root
@pytest.mark.parametrize("owner, mode", [(0, 0o777), (0, 0o775), (NOBODY, 0o755)])
def test_no_copy_is_where_another_user_could_swap_it(site, daemon, owner, mode):
    install(site, "my prefix")
    cache = site.root / "shared"
    cache.mkdir()
    cache.chmod(mode)
    site.run("chown", owner, cache)
    assert site.root / ".cache" in preloaded(site, env={"XDG_CACHE_HOME": cache}).parents
    assert not list(cache.iterdir())


@needs_root
def test_no_place_for_a_copy_and_its_remedy(site, daemon):
    install(site, "my prefix")
    (site.root / "mine").mkdir()
    site.run("chown", NOBODY, site.root / "mine")
    run = ["run", "--", *command("node", "-e", "")]

    assert "set XDG_CACHE_HOME" in site.ctl(*run, wrapper=as_user(NOBODY)).stderr
    assert captured(site) == set()
    assert "XDG_CACHE_HOME" not in site.ctl(*run, wrapper=as_user(NOBODY),
                                            env={"XDG_CACHE_HOME": site.root / "mine"}).stderr
    assert captured(site) == {"node"}


@needs_root
def test_a_child_of_another_user_under_a_closed_installation(site, daemon):
    install(site, "closed", 0o700)
    check_unchanged(site, [*as_user(NOBODY), *command("node", "-e", "")], umask=0o077)
    assert captured(site) == {"node"}


def test_a_shell_may_expand_the_variable(site, daemon):
    install(site, "prefix")
    check_unchanged(site, ["sh", "-c", 'eval "LD_PRELOAD=$LD_PRELOAD node -e 0"'])
    assert captured(site) == {"node"}


if platform.machine() == "x86_64":
    @pytest.mark.parametrize("name", ["prefix", "my prefix"])
    def test_a_32_bit_child(site, daemon, name):
        install(site, name)
        assert "GNU C Library" in check_unchanged(site, ["/lib32/libc.so.6"]).stdout
