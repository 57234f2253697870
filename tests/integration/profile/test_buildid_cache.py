# SPDX-License-Identifier: MIT
"""Stock perf keeps the names of a recording that has moved, through its build-id cache."""
import os
import pathlib
import shutil
import tempfile
import time

import pytest

from harness.hotspot import hotspot_stacks
from harness.sampling import recording, samples
from harness.site import as_user, needs_root
from harness.stock import require_perf

USER = 54321
DAY = 24 * 60 * 60
# As the manual gives it.
ADD_TO_CACHE = r"find perf.data.jit -name '*.so' -exec perf buildid-cache -a {} \;"


@pytest.fixture
def raw(site, daemon):
    require_perf()
    client = site.client()
    address = client.loop("loop")
    client.function("never_run")
    with recording(site, [client]) as path:
        client("run_loop", address, 30)
    client.exit()
    path.chmod(0o644)
    return path


def inject(site, raw, *flags, folder="here", **options):
    (site.root / folder).mkdir(exist_ok=True)
    return site.ctl("inject", "-i", raw, "-o", f"{folder}/perf.data", *flags, **options)


def move(site):
    return (site.root / "here").rename(site.root / "there") / "perf.data"


def has_names(site, path):
    return "loop" in {name for _, _, name in samples(site, path)}


def cached(cache):
    return sorted(cache.glob("**/jit-*.so/*/elf"))


def test_a_moved_recording_keeps_its_names(site, raw):
    assert inject(site, raw).stderr == ""
    moved = move(site)
    assert has_names(site, moved)
    assert "dec" in site.run("perf", "annotate", "--stdio", "-i", moved, "loop").stdout

    (entry,), (file,) = cached(site.root / ".debug"), moved.parent.glob("*.jit/*.so")
    assert entry.samefile(file)


@pytest.mark.plain
def test_perf_lists_and_purges_the_entries(site, raw):
    inject(site, raw)
    (file,) = site.root.glob("here/*.jit/*.so")
    assert f"{file.name[4:-3]} {file}\n" in site.run("perf", "buildid-cache", "--list").stdout
    site.run("perf", "buildid-cache", "--purge-all")
    assert not has_names(site, move(site))


@pytest.mark.plain
def test_one_command_does_it_on_another_machine(site, raw):
    inject(site, raw, "-N")
    assert not (site.root / ".debug").exists()
    moved = move(site)
    assert not has_names(site, moved)
    site.run("sh", "-c", ADD_TO_CACHE, cwd=moved.parent)
    assert has_names(site, moved)


@pytest.mark.plain
@pytest.mark.parametrize("flags, cached", [([], True), (["-N"], False)])
def test_record(site, flags, cached):
    require_perf()
    site.install_adapters()
    (site.root / "here").mkdir()
    site.ctl("record", "-o", "here/perf.data", *flags, "--", site.program("example-jit"))
    moved = move(site)
    assert ("example::sum" in {name for _, _, name in samples(site, moved)}) == cached
    if cached:
        assert [["example::sum"]] in hotspot_stacks(site, moved).values()


@pytest.mark.plain
def test_archive_leaves_the_cache_alone(site, raw):
    site.ctl("archive", raw, "-o", "out.tar")
    assert cached(site.root) == []


def test_a_configured_cache_on_another_file_system(site, raw):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        cache = pathlib.Path(other, "my cache")
        (site.root / ".perfconfig").write_text(
            f'[buildid]\n\tother = 1\n\tdir = "{cache}" # not ~/.debug\n')
        assert inject(site, raw).stderr == ""
        moved = move(site)
        assert has_names(site, moved) and not (site.root / ".debug").exists()

        (entry,), (file,) = cached(cache), moved.parent.glob("*.jit/*.so")
        assert entry.read_bytes() == file.read_bytes() and entry.stat().st_mode & 0o777 == 0o600
        assert entry.stat().st_blocks <= file.stat().st_blocks


@pytest.mark.plain
@pytest.mark.parametrize("config", ["[buildid]\ndir=/dev/null\n", "[record]\nbuild-id=no-cache\n"])
def test_a_cache_that_is_turned_off(site, raw, config):
    (site.root / "config").write_text(config)
    assert inject(site, raw, env={"PERF_CONFIG": str(site.root / "config")}).stderr == ""
    assert not (site.root / ".debug").exists()


def test_a_broken_cache_costs_a_warning(site, raw):
    (site.root / ".debug").mkdir()
    (site.root / ".debug/.build-id").touch()
    assert "cannot add to perf's cache" in inject(site, raw).stderr
    assert has_names(site, "here/perf.data")


def test_an_entry_expires_a_month_after_its_folder(site, raw):
    cache = site.root / ".debug"

    def folders_after(days):
        for link in cache.glob(".jitdumpctl/*"):
            if link.lstat().st_mtime:
                os.utime(link, (0, time.time() - days * DAY), follow_symlinks=False)
        # With --all, the file has another build id.
        inject(site, raw, "--all", folder="new")
        return {path.name for path in (cache / site.root.relative_to("/")).iterdir()}

    for folder in "here", "deleted":
        inject(site, raw, folder=folder)
    moved = move(site)
    shutil.rmtree(site.root / "deleted")
    assert folders_after(0) == folders_after(29) == {"deleted", "here", "new"}
    assert folders_after(31) == {"here", "new"}
    assert has_names(site, moved)


@needs_root
def test_under_sudo_the_cache_is_the_users(site, raw):
    home, secret = site.root / "home", site.root / "secret"
    sudo = {"SUDO_UID": str(USER), "SUDO_GID": "7"}
    secret.mkdir()
    home.mkdir()
    os.chown(home, USER, 7)

    inject(site, raw, env=sudo)
    assert not (site.root / ".debug").exists()

    site.run(*as_user(USER), "ln", "-s", secret, home / ".debug")
    inject(site, raw, env={**sudo, "HOME": str(home)})
    assert list(secret.iterdir()) == []

    (home / ".debug").unlink()
    inject(site, raw, env={**sudo, "HOME": str(home)})
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in home.rglob("*")} == {(USER, 7)}
    assert " loop" in site.run(*as_user(USER), "perf", "script", "-i", move(site),
                               env={"HOME": str(home)}).stdout
