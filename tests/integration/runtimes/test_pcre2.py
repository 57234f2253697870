# SPDX-License-Identifier: MIT
"""The code that PCRE2 compiles from patterns."""
import re

import pytest

from harness.runtimes import jit_samples
from harness.site import wait_until
from harness.stock import output_of, require_perf
from harness.stock_runtimes.php import php
from harness.stock_runtimes.row import command

each_version = pytest.mark.runtime("pcre2")


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def compile_patterns(site, *lines):
    """pcre2test frees each pattern before it reads the next. Returns the capture."""
    site.ctl("run", "--", *command("pcre2test", "-q"), input="\n\n".join(lines) + "\n")
    (capture,) = site.json("list")
    return capture


@each_version
def test_each_mode_is_a_function(site, daemon):
    capture = compile_patterns(site, "/ab+c/jit=7", "/interpreted/", "/[/jit")
    assert site.dump(capture["pid"]).names == \
        ["PCRE2: ab+c", "PCRE2 (partial soft): ab+c", "PCRE2 (partial hard): ab+c"]


@each_version
def test_a_name_is_short_and_printable(site, daemon):
    patterns = ["x" * 64, "x" * 65, "x" * 64 + "y" * 9999, "x" * 62 + "\té"]
    capture = compile_patterns(site, "/61 00 0a 25 73 ff/hex,jit=1", "//jit=1",
                               *(f"/{it}/jit=1" for it in patterns))
    names = site.dump(capture["pid"]).names
    assert [re.sub(r"#[0-9a-f]{8}$", "#", it).removeprefix("PCRE2: ") for it in names] == \
        [r"a\x00\x0a%s\xff", "", "x" * 64, *["x" * 64 + "... #"] * 2, "x" * 62 + "... #"]
    assert len(set(names)) == len(names)


@each_version
def test_a_freed_pattern_leaves_neither_its_code_nor_its_text(site, daemon):
    process = site.start_ctl("run", "--", *command("pcre2test", "-q"))
    print("/saved/push\n#save saved\n/freed/jit=1\n\n#load saved\n#pop jit=1\n\n/last/jit=1",
          file=process.stdin, flush=True)

    def find_capture():
        return [it for it in site.json("list")
                if it["dump"] and "PCRE2: last" in site.dump(it["pid"]).names]
    (capture,) = wait_until(find_capture)
    assert site.dump(capture["pid"]).names == \
        ["PCRE2: freed", "PCRE2: [unknown pattern]", "PCRE2: last"]
    assert site.capture(capture["pid"])["functions"] == 1

    print("\n/interpreted/", file=process.stdin, flush=True)
    wait_until(lambda: site.capture(capture["pid"])["functions"] == 0)
    assert process.poll() is None


def test_only_a_grep_that_compiles_has_a_capture(site, daemon):
    for flag, captures in ("-E", 0), ("-P", 1):
        assert site.ctl("run", "--", "grep", flag, "b+", input="a\nb\n").stdout == "b\n"
        assert [it["runtime"] for it in site.json("list")] == ["pcre2"] * captures


# A library of another layout, which aborts if it is asked about a pattern.
OTHER_LIBRARY = """
#include <stdlib.h>
#include <string.h>
void *pcre2_compile_8(void) { return (void *)8; }
int pcre2_jit_compile_8(void) { return 7; }
void pcre2_code_free_8(void) {}
int pcre2_pattern_info_8(void) { abort(); }
int pcre2_config_8(unsigned what, char *text) {
    if (text) strcpy(text, VERSION " 2030-01-01");
    return sizeof(VERSION " 2030-01-01");
}"""


@pytest.mark.parametrize("version", ["10.30", "10.48", "10.47-DEV", "11.0"])
def test_another_release_is_left_alone(site, daemon, version):
    library, program = site.root / "libpcre2-8.so.0", site.root / "program"
    (site.root / "library.c").write_text(OTHER_LIBRARY)
    (site.root / "program.c").write_text("""int pcre2_jit_compile_8(void *, int);
        int main(void) { return pcre2_jit_compile_8((void *)8, 1); }""")
    output_of("cc", "-shared", "-fPIC", f'-DVERSION="{version}"', f"-Wl,-soname,{library.name}",
              "-o", library, site.root / "library.c")
    output_of("cc", f"-Wl,-rpath,{site.root}", "-o", program, site.root / "program.c", library)

    site.ctl("run", "--", program, status=7)
    assert site.json("list") == []


def test_a_library_that_starts_before_libc(site, daemon):
    """The loader starts the last of its list first, and libc is not last if a leaf needs none."""
    def build(name, source, *flags):
        site.run("cc", f"-Wl,-rpath,{site.root}", "-o", site.root / name, "-xc", "-", "-xnone",
                 *flags, input=source)
        return site.root / name

    leaf = build("leaf.so", "void leaf(void) {}", "-shared", "-Wl,--as-needed")
    middle = build("middle.so", "void leaf(void); void middle(void) { leaf(); }", "-shared",
                   "-fPIC", leaf)
    program = build("program", """
        #include <stdio.h>
        #include <stdlib.h>
        void middle(void), *pcre2_compile_8(const char *, size_t, int, int *, size_t *, void *);
        int pcre2_jit_compile_8(void *, int);
        int main(void) {
            middle();
            puts(getenv("WORD") ?: "no environment");
            return pcre2_jit_compile_8(pcre2_compile_8("a+", 2, 0, &(int){0}, &(size_t){0}, 0), 1);
        }""", middle, "-l:libpcre2-8.so.0")

    assert site.ctl("run", "--", program, env={"WORD": "kept"}).stdout == "kept\n"
    (capture,) = site.json("list")
    assert site.dump(capture["pid"]).names == ["PCRE2: a+"]


@pytest.mark.runtime("php")
def test_phps_regular_expressions(site):
    require_perf()
    if "libpcre2-8" not in output_of(*php("-r", 'readfile("/proc/self/maps");')):
        pytest.skip("this PHP has PCRE2 built in")
    site.ctl("record", "-e", "cpu-clock", "-F", "1000", "--", *php("-r", r"""
        $text = str_repeat("ab", 300) . "cx";
        for ($i = 0; $i < 600; $i++) preg_match('/(a|b)*c\d+$/', $text);"""))

    samples = jit_samples(site, site.root / "perf.data")
    samples.assert_named()
    assert samples.hottest == r"PCRE2: (a|b)*c\d+$"
    assert [it["runtime"] for it in site.json("list")] == ["php"]
