# SPDX-License-Identifier: MIT
"""A JVM does and prints the same under `run`, and is captured all the while."""
import pathlib
import re
import shutil

import pytest

from harness.dump import Dump
from harness.stock import SOURCE, output_of, require
from harness.unchanged import check_unchanged

ARCHIVE = "-XX:ArchiveClassesAtExit=classes.jsa"
# The program then exports __gmon_start__ itself, as it does once it links a library that calls it.
PROFILED = ["-pg", "-rdynamic"]

# Starts a JVM as a native launcher does: by dlopen() if it is given a library, or else as linked.
EMBEDDER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <jni.h>
#pragma weak JNI_CreateJavaVM

int main(int argc, char **argv)
{
        JavaVMInitArgs arguments = { .version = JNI_VERSION_1_8 };
        __typeof__(JNI_CreateJavaVM) *create = JNI_CreateJavaVM;
        JavaVM *vm;
        void *jni;

        if (argv[1])
                create = dlsym(dlopen(argv[1], RTLD_NOW), "JNI_CreateJavaVM");
        /* Only a search that starts from this program finds the first preloaded library. */
        if (dlsym(RTLD_NEXT, "fopen") != (void *)fopen)
                return 2;
        return create(&vm, &jni, &arguments) || (*vm)->DestroyJavaVM(vm);
}
"""


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    require("javac", "jar")
    directory = tmp_path_factory.mktemp("classes")
    output_of("javac", "-d", directory, SOURCE / "tests/programs/Ordinary.java")
    (directory / "manifest").write_text("Main-Class: Ordinary\nPremain-Class: Ordinary\n")
    output_of("jar", "cfm", "app.jar", "manifest", "Ordinary.class", cwd=directory)
    return directory / "app.jar"


@pytest.fixture
def site(site, jar):
    site.install_adapters()
    shutil.copy(jar, site.root)
    return site


def count_captured(site):
    return sum("Interpreter" in Dump(capture["dump"]).names for capture in site.json("list")
               if capture["runtime"] == "jvm")


@pytest.mark.parametrize("words, env", [
    ("-version", {}),
    ("-Xcheck:jni -jar app.jar", {}),
    ("-jar app.jar", {"JAVA_TOOL_OPTIONS": "-Xss2m"}),
    ("-XX:+IgnoreUnrecognizedVMOptions -XX:+AutoCreateSharedArchive -XX:SharedArchiveFile=a.jsa "
     "-Xlog:disable -version", {}),
])
def test_program(site, daemon, words, env):
    check_unchanged(site, ["java", *words.split()], env=env)
    assert count_captured(site) == 1


def test_child_and_status(site, daemon):
    check_unchanged(site, ["java", "-jar", "app.jar", "java", "-jar", "app.jar"], status=3)
    assert count_captured(site) == 2


def test_java_agent_is_captured_from_its_start(site, daemon):
    check_unchanged(site, ["java", "-javaagent:app.jar", "-version"], status=5)
    assert count_captured(site) == 1


def test_jvm_that_does_not_start(site, daemon):
    check_unchanged(site, ["java", "-XX:+NoSuchFlag", "-version"], status=1)


@pytest.mark.parametrize("words, env", [([ARCHIVE], {}), (["@options"], {}),
                                        ([], {"JDK_JAVA_OPTIONS": ARCHIVE})])
def test_archiving_classes(site, daemon, words, env):
    (site.root / "options").write_text(ARCHIVE)
    site.ctl("run", "--", "java", *words, "-jar", "app.jar", env=env)
    assert count_captured(site) == 1
    site.run("java", "-Xshare:on", "-XX:SharedArchiveFile=classes.jsa", "-jar", "app.jar")


def test_agent_that_cannot_be_loaded(site, daemon):
    (site.prefix / "lib/jitdump/libjitdump-jvm.so").write_bytes(b"")
    check_unchanged(site, ["java", "-jar", "app.jar"])
    assert count_captured(site) == 0


def test_users_own_copy_of_the_agent_is_the_only_one(site, daemon):
    copy = shutil.copy(site.prefix / "lib/jitdump/libjitdump-jvm.so", site.root)
    site.ctl("run", "--", "java", "-version", env={"JAVA_TOOL_OPTIONS": f"-agentpath:{copy}"})
    [capture] = site.json("list")
    assert Dump(capture["dump"]).names.count("Interpreter") == 1


@pytest.mark.parametrize("flags, linked", [([], False), (["-fno-plt"], False), ([], True),
                                           (PROFILED, False), (PROFILED, True)])
def test_embedded_jvm(site, daemon, flags, linked):
    home = pathlib.Path(shutil.which("javac")).resolve().parents[1]
    library = home / "lib/server/libjvm.so"
    (site.root / "embedder.c").write_text(EMBEDDER)
    link = ["-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}"] if linked else []
    output_of("cc", "-o", "embedder", "embedder.c", f"-I{home}/include", f"-I{home}/include/linux",
              *flags, *link, cwd=site.root)

    check_unchanged(site, ["./embedder"] if linked else ["./embedder", library])
    assert count_captured(site) == 1


@pytest.mark.parametrize("run_flags, words, env, expected", [
    ([], [], {}, "false"),
    (["--call-stacks"], [], {}, "true"),
    (["--call-stacks"], ["-XX:-PreserveFramePointer"], {}, "false"),
    (["--call-stacks"], [], {"JAVA_TOOL_OPTIONS": "-XX:-PreserveFramePointer"}, "false"),
])
def test_frame_pointers(site, daemon, run_flags, words, env, expected):
    flags = site.ctl("run", *run_flags, "--", "java", *words, "-XX:+PrintFlagsFinal", "-version",
                     env=env).stdout
    assert re.search(r" PreserveFramePointer += (\w+)", flags)[1] == expected
