# SPDX-License-Identifier: MIT
"""Installing by make and from packages, the man pages, and completion. No service is started."""
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import tempfile

import pytest

from harness.site import BUILD, ORDINARY_USER, UserSite, temporary_site
from harness.stock import SOURCE, output_of, require, require_perf

pytestmark = pytest.mark.plain

ENV = {"PATH": os.environ["PATH"]}
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
HOT = """
public class Hot {
    static long spin(long x) {
        for (int i = 0; i < 100_000; i++) x = x * 31 + (x >>> 7);
        return x;
    }

    public static void main(String[] arguments) {
        long x = 1;
        for (int i = 0; i < 5_000; i++) x += spin(x);
        System.out.println(x);
    }
}
"""


def copy_of_source(directory):
    """With the build's objects, so that make has only to link them."""
    source = shutil.copytree(SOURCE, directory / "source",
                             ignore=shutil.ignore_patterns(".git", "build", "__pycache__"))
    for part in "obj", "include":
        shutil.copytree(BUILD / part, source / "build" / part)
    return source


def make_in(tree, *arguments):
    # No timeout: this may build everything.
    result = subprocess.run(["make", "-s", "-j2", *arguments], cwd=tree, env=ENV, text=True,
                            stdin=subprocess.DEVNULL, capture_output=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files_in(root):
    """Without what packaging adds."""
    names = (str(path.relative_to(root)).removesuffix(".gz")
             for path in root.rglob("*") if not path.is_dir())
    return sorted(name for name in names if not re.search(r"/(\.build-id|licenses)/", name))


def everything_in(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


@pytest.fixture(scope="module")
def public():
    """A directory that, unlike pytest's, other users can read."""
    with tempfile.TemporaryDirectory(prefix="jitdump-test-") as directory:
        os.chmod(directory, 0o755)
        yield pathlib.Path(directory)


@pytest.fixture(scope="module")
def fresh_install(tmp_path_factory, public):
    """The prefix, and a built tree that is no longer where it was installed from."""
    directory = tmp_path_factory.mktemp("install")
    source = copy_of_source(directory)
    make_in(source, "install", f"PREFIX={public}/prefix")
    return public / "prefix", source.rename(directory / "moved")


@pytest.fixture
def prefix(fresh_install):
    return fresh_install[0]


@pytest.fixture
def tree(fresh_install):
    return fresh_install[1]


@pytest.fixture(scope="module")
def packages():
    require("dh", "lowdown", "javac")
    make_in(SOURCE, f"BUILD={BUILD}", BUILD / "deb/stamp")
    return {path.name.partition("_")[0]: path for path in BUILD.glob("deb/*.deb")}


@pytest.fixture(scope="module")
def unpacked(packages, public):
    root = public / "deb"
    for package in packages.values():
        output_of("dpkg", "-x", package, root)
    return root


def check_profiles_java(prefix):
    """As an ordinary user, who has only a home."""
    require("java", "javac")
    require_perf()
    user = {"env": {"JITDUMP_STATE_DIR": None, "XDG_CACHE_HOME": None}, **ORDINARY_USER}
    with temporary_site(UserSite) as site:
        (site.work / "Hot.java").write_text(HOT)
        output_of("javac", "Hot.java", cwd=site.work)

        result = site.run(prefix / "bin/jitdumpctl", "record", "-e", "cpu-clock", "--",
                          "sh", "-c", "printenv LD_PRELOAD; exec java -cp . Hot", **user)
        ours = site.run(prefix / "bin/jitdumpctl", "report", "--top", "1", **user).stdout
        perfs = site.run("perf", "report", "-i", "perf.data", "--stdio", "--quiet",
                         "--sort", "symbol", **user).stdout

    assert prefix in pathlib.Path(result.stdout.splitlines()[0]).parents
    assert "Hot." in ours, ours
    assert "Hot." in perfs.splitlines()[0], perfs


def test_record_from_an_installation(prefix):
    check_profiles_java(prefix)


def test_record_from_the_packages(unpacked):
    check_profiles_java(unpacked / "usr")


def test_units_name_the_installed_files(prefix):
    units = {path.name: path.read_text() for path in (prefix / "lib/systemd/system").iterdir()}

    assert (f"ExecStart={prefix}/bin/jitdumpd --config {prefix}/etc/jitdumpd.conf\n"
            in units["jitdumpd.service"])
    assert not re.search("@[A-Z]+@", "".join(units.values()))


def test_install_prints_the_command_that_starts_the_service(tree, tmp_path):
    command = make_in(tree, "install", f"PREFIX={tmp_path}").splitlines()[-1].split()
    paths = [word for word in command if word.startswith("/")]

    assert sorted(map(os.path.basename, paths)) == [
        "jitdumpd-control.socket", "jitdumpd.conf", "jitdumpd.service", "jitdumpd.socket"]
    assert all(map(os.path.exists, paths))


@pytest.mark.parametrize("where, configuration", [
    ("/usr", "etc"), ("/usr/local", "etc"), ("/usr/local/", "etc"), ("/opt/jit", "opt/jit/etc")])
def test_staged_install_and_uninstall(tree, tmp_path, where, configuration):
    make_in(tree, "install", f"PREFIX={where}", f"DESTDIR={tmp_path}")
    assert (tmp_path / configuration / "jitdumpd.conf").is_file()

    make_in(tree, "uninstall", f"PREFIX={where}", f"DESTDIR={tmp_path}")
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@pytest.mark.parametrize("existing", [[], ["prefix/bin", "prefix/share/man/man1"]])
def test_uninstall_restores_what_was_there(tree, tmp_path, existing):
    for directory in existing:
        (tmp_path / directory).mkdir(parents=True)
    before = everything_in(tmp_path)

    for target in "install", "install", "uninstall", "uninstall":
        make_in(tree, target, f"PREFIX={tmp_path}/prefix")
    assert everything_in(tmp_path) == before


@pytest.mark.parametrize("target", ["install", "uninstall"])
def test_files_of_an_earlier_version_are_removed(tree, tmp_path, target):
    page = tree / "docs/retired.md"
    page.touch()
    make_in(tree, "install", f"PREFIX={tmp_path}")
    page.unlink()
    (retired,) = tmp_path.rglob(page.name)
    foreign = retired.with_name("notes.md")
    foreign.touch()
    before = files_in(tmp_path)

    make_in(tree, target, f"PREFIX={tmp_path}")
    assert not retired.exists() and foreign.exists()
    assert len(files_in(tmp_path)) == (len(before) - 1 if target == "install" else 1)


def test_install_over_a_version_that_listed_no_files(tree, tmp_path):
    retired = tmp_path / "lib/jitdump/php/jitdump.ini"
    retired.parent.mkdir(parents=True)
    retired.touch()

    make_in(tree, "install", f"PREFIX={tmp_path}")
    assert not retired.exists()


def test_edited_configuration_is_kept(tree, tmp_path):
    configuration = tmp_path / "etc/jitdumpd.conf"
    make_in(tree, "install", f"PREFIX={tmp_path}")
    configuration.write_text("max-age = 1d\n")

    make_in(tree, "install", f"PREFIX={tmp_path}")
    assert f"Keeping {configuration}" in make_in(tree, "uninstall", f"PREFIX={tmp_path}")
    assert everything_in(tmp_path) == ["etc", "etc/jitdumpd.conf"]
    assert configuration.read_text() == "max-age = 1d\n"


@pytest.mark.parametrize("typed", ["../relative", "~/relative"])
def test_prefix_is_made_absolute(tree, typed):
    where = tree.parent / "relative"
    make_in(tree, "install", f"PREFIX={typed}", f"HOME={tree.parent}")
    assert f"ExecStart={where}/bin/" in (where / "lib/systemd/system/jitdumpd.service").read_text()

    make_in(tree, "uninstall", f"PREFIX={typed}", f"HOME={tree.parent}")
    assert not where.exists()


def test_prefix_with_a_space_is_refused(tree, tmp_path):
    (tmp_path / "my").touch()
    result = subprocess.run(["make", "uninstall", f"PREFIX={tmp_path}/my prefix"], cwd=tree,
                            env=ENV, capture_output=True, text=True)

    assert result.returncode != 0 and "PREFIX must not contain a space" in result.stderr
    assert (tmp_path / "my").exists()


def test_install_without_lowdown(tree, tmp_path):
    output = make_in(tree, "install", f"PREFIX={tmp_path}", "LOWDOWN=no-such-program")

    assert "Skipping the man pages" in output
    assert (tmp_path / "bin/jitdumpd").exists()


def test_lintian_finds_nothing(packages):
    require("lintian")
    assert sorted(packages) == ["jitdumpd", "libjitdump-dev", "libjitdump1"]
    output_of("lintian", "--fail-on", "error,warning", *packages.values())


def test_control_files(packages):
    assert output_of("dpkg-deb", "-I", packages["jitdumpd"], "conffiles") == "/etc/jitdumpd.conf\n"
    assert " jitdump_open@" in output_of("dpkg-deb", "-I", packages["libjitdump1"], "symbols")


@pytest.fixture
def maintain(packages, tmp_path):
    """Runs maintainer scripts against programs that only log; returns what they were asked."""
    output_of("dpkg-deb", "-e", packages["jitdumpd"], tmp_path / "control")
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in "systemctl", "systemd-sysusers", "deb-systemd-invoke", "deb-systemd-helper":
        (programs / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{tmp_path}/log\n'
                                     '[ "$1" != debian-installed ]\n')
        (programs / name).chmod(0o755)
    (programs / "rmdir").symlink_to(shutil.which("rmdir"))

    def run(*steps):
        (tmp_path / "log").write_text("")
        for name, *arguments in map(str.split, steps):
            script = tmp_path / "control" / name
            if script.exists():
                text = script.read_text().replace("/run/systemd/system", str(tmp_path))
                text = text.replace("/var/lib/jitdump", f"{tmp_path}/state")
                output_of("/bin/sh", "-c", f"exec >>{tmp_path}/log\n{text}", name, *arguments,
                          env={"PATH": str(programs)})
        return (tmp_path / "log").read_text()
    return run


def units_asked_to(action, log):
    return sorted(" ".join(re.findall(rf"^deb-systemd-\w+ {action} (.*)", log, re.M)).split())


def test_package_enables_and_starts(maintain):
    log = maintain("preinst install", "postinst configure")
    units = ["jitdumpd-control.socket", "jitdumpd.service", "jitdumpd.socket"]

    assert log.startswith("systemd-sysusers jitdumpd.conf\n")
    assert units_asked_to("enable", log) == units
    assert set(units_asked_to("start", log)) >= set(units)


def test_upgrade_restarts_the_service_alone(maintain):
    log = maintain("prerm upgrade 2", "preinst upgrade 1 2", "postrm upgrade 2",
                   "postinst configure 1")

    assert units_asked_to("stop", log) == []
    assert units_asked_to(r"\S*restart", log) == ["jitdumpd.service"]


def test_removal_stops_all_and_purge_keeps_captures(maintain, tmp_path):
    capture = tmp_path / "state/1000"
    capture.mkdir(parents=True)
    log = maintain("prerm remove", "postrm remove", "postrm purge")

    assert units_asked_to("stop", log) == [
        "jitdumpd-control.socket", "jitdumpd-metrics.timer", "jitdumpd.service", "jitdumpd.socket"]
    assert "Keeping the captures" in log and capture.exists()


def manual(prefix, *page):
    require("lowdown", "man", "groff")
    result = subprocess.run(["man", "--warnings=w", "--no-hyphenation", "-M", prefix / "share/man",
                             *page], capture_output=True, text=True,
                            env={**ENV, "LC_ALL": "C.UTF-8", "MANWIDTH": "80"})
    assert (result.returncode, result.stderr) == (0, "")
    assert not re.search(r"\]\(|```|\|---|<!--", result.stdout), "Markdown shows through"
    return result.stdout


def verbs_of(program):
    section = output_of(program, "--help").partition("Verbs:\n")[2].partition("\n\n")[0]
    verbs = [line.split()[0] for line in section.splitlines()]
    assert "record" in verbs
    return verbs


def flags_of(*command):
    return set(re.findall(r"^  (?:-\w, )?(--[a-z-]+)", output_of(*command, "--help"), re.M))


def words_of(text):
    return set(re.findall(r"[\w-]+", text))


def test_tool_manual_names_every_verb_and_flag(prefix):
    program = prefix / "bin/jitdumpctl"
    verbs = verbs_of(program)
    flags = flags_of(program).union(*(flags_of(program, verb) for verb in verbs))

    assert "--json" in flags
    assert {*verbs, *flags} - words_of(manual(prefix, "1", "jitdumpctl")) == set()


def test_daemon_manuals_name_every_flag_and_setting(prefix):
    flags = flags_of(prefix / "bin/jitdumpd")
    settings = set(re.findall(r"^#?([a-z-]+) =", (prefix / "etc/jitdumpd.conf").read_text(), re.M))
    other_flags = flags - {f"--{name}" for name in settings}

    assert "max-use" in settings and "--help" in other_flags
    assert settings - words_of(manual(prefix, "5", "jitdumpd.conf")) == set()
    assert other_flags - words_of(manual(prefix, "8", "jitdumpd")) == set()


def test_every_function_has_a_manual(prefix):
    headers = "".join(path.read_text() for path in (prefix / "include").iterdir())
    functions = re.findall(r"^(?:static inline )?(\w+ (jitdump_\w+)\()", headers, re.M)

    assert "int jitdump_open(" in dict(functions)
    for declaration, name in functions:
        assert declaration in manual(prefix, "3", name)


def complete(prefix, line, **options):
    """What Tab offers at the end of `line`, with the script loaded as bash-completion does."""
    if not os.path.exists(BASH_COMPLETION):
        pytest.skip("bash-completion is not installed")
    script = f"""
        . {BASH_COMPLETION}
        PATH={prefix}/bin:$PATH XDG_DATA_DIRS={prefix}/share
        COMP_LINE=$1 COMP_POINT=${{#1}}
        COMP_WORDS=({shlex.join(re.split(" |(?<==)|(?==)", line))})
        COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        __load_completion "${{COMP_WORDS[0]}}" || exit
        read -r _ _ function _ < <(complete -p "${{COMP_WORDS[0]}}")
        $function "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return set(output_of("bash", "-c", script, "bash", line, **options).split())


def test_completes_every_verb_and_flag(prefix):
    program = prefix / "bin/jitdumpctl"

    assert complete(prefix, "jitdumpctl ") == set(verbs_of(program))
    assert complete(prefix, "jitdumpd --") == flags_of(prefix / "bin/jitdumpd") | {"--version"}
    for verb in verbs_of(program):
        assert complete(prefix, f"jitdumpctl {verb} --") == flags_of(program, verb) | {"--help"}


@pytest.mark.parametrize("line, offers", [
    ("jitdumpctl rec", {"record"}),
    ("jitdumpctl run --clock ", {"tsc", "monotonic"}),
    ("jitdumpctl run --clock=m", {"monotonic"}),
    ("jitdumpctl record -o app", {"app.data"}),
    ("jitdumpctl record --output app", {"app.data"}),
    ("jitdumpctl record -g -- jitdumpc", {"jitdumpctl"}),
    ("jitdumpctl info app", {"app.data"}),
    ("jitdumpctl nonsense ", set()),
    ("jitdumpd --track ", {"host", "clients", "off"}),
    ("jitdumpd --quiet --tr", {"--track", "--transient"}),
])
def test_completes(prefix, tmp_path, line, offers):
    (tmp_path / "app.data").touch()
    env = {**ENV, "JITDUMP_STATE_DIR": str(tmp_path), "JITDUMP_CONTROL": f"{tmp_path}/none"}

    assert complete(prefix, line, cwd=tmp_path, env=env) == offers


def test_completes_capture_ids(prefix):
    with temporary_site(UserSite) as site:
        for _ in range(2):
            site.ctl("run", "--", site.jit)
        ids = {capture["id"] for capture in site.json("list")}

        assert len(ids) == 2
        for start in ("info", "disasm", "methods --csv", "export -o x", "diff", "diff 1",
                      "clock --capture", "inject --capture"):
            assert complete(prefix, f"jitdumpctl {start} ", env=site.env) == ids
        assert complete(prefix, "jitdumpctl lookup --time 1 --json ", env=site.env) == ids
        assert complete(prefix, "jitdumpctl lookup --time ", env=site.env) == set()
        assert complete(prefix, f"jitdumpctl lookup {min(ids)} ", env=site.env) == set()


RPM_VERSION = "99.1"


@pytest.fixture(scope="module")
def rpms(fresh_install):
    """Of the tree's own objects, under another version. Building it anew would take minutes."""
    require("rpmbuild", "lowdown", "javac")
    _, tree = fresh_install
    make_in(tree, "rpm", f"VERSION={RPM_VERSION}",
            "RPMBUILD_FLAGS=--build-in-place --nodebuginfo --define '_binary_payload w1.gzdio'"
            f" --define '__make make VERSION={RPM_VERSION}'")
    return {path.name.rsplit("-", 2)[0]: path for path in tree.glob("build/rpm/*.rpm")}


@pytest.fixture(scope="module")
def unpacked_rpms(rpms, public):
    root = public / "rpm"
    root.mkdir()
    for package in rpms.values():
        output_of("sh", "-c", 'rpm2archive - <"$0" | tar -xz', package, cwd=root)
    return root


def test_rpms_hold_what_make_installs(rpms, unpacked_rpms, tree, tmp_path):
    make_in(tree, "install", f"VERSION={RPM_VERSION}", "PREFIX=/usr", "LIBDIR=/usr/lib64",
            f"DESTDIR={tmp_path}")

    assert sorted(rpms) == ["jitdumpd", "libjitdump", "libjitdump-devel"]
    assert files_in(unpacked_rpms) == files_in(tmp_path)


def test_rpm_keeps_an_edited_configuration(rpms, tmp_path):
    flags = output_of("rpm", "--dbpath", tmp_path, "-qp", rpms["jitdumpd"],
                      "--queryformat", r"[%{FILEFLAGS:fflags} %{FILENAMES}\n]")

    assert re.findall("^c.*", flags, re.M) == ["cn /etc/jitdumpd.conf"]


def test_another_version_is_built_in(unpacked_rpms):
    for name in "jitdumpctl", "jitdumpd":
        assert output_of(unpacked_rpms / "usr/bin" / name, "--version") == f"{name} {RPM_VERSION}\n"
    assert f"jitdumpd {RPM_VERSION}" in manual(unpacked_rpms / "usr", "8", "jitdumpd")


def test_record_from_the_rpms(unpacked_rpms):
    check_profiles_java(unpacked_rpms / "usr")


def test_rpmlint_finds_nothing(rpms, tree):
    require("rpmlint")
    output_of("rpmlint", "--strict", "--config", SOURCE / "systemd/rpm/rpmlint.toml",
              *rpms.values(), *tree.glob("build/rpm/SRPMS/*.rpm"))
