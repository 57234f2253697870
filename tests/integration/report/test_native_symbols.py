# SPDX-License-Identifier: MIT
"""The names, lines and inlined calls that `report` reads from programs and libraries."""
import collections
import json
import os
import random
import re

import pytest

from harness import natives
from harness.reports import folded, pprof
from harness.stock import require

CXX = r"""
#include <bits/stl_algo.h>
namespace shop {
struct Cart {
    long operator()(long n) const {
        long *all = new long[n];
        for (long i = 0; i < n; i++)
            all[i] = i * 7919 % 1009;
        std::sort(all, all + n, [](long a, long b) { return a > b; });
        return all[0];
    }
};
template <class T> __attribute__((noinline)) T total(T n) { return Cart()(n); }
}
int main(int argc, char **) { return shop::total(100000L * argc) == 0; }
"""

MAIN = "int main(void) { for (volatile long i = 0; i < 20000000; i++); }\n"

# Each of the first four begins a run of 16 bytes.
ASSEMBLY = r"""
__asm__(".text; .p2align 4; .globl sized, bare; .type sized, @function; .type bare, @function\n"
        "sized: .skip 4; label_within: .skip 4; .size sized, 8; .skip 8\n"
        "bare: .skip 16\n"
        ".type local, @function; local: .skip 16; .size local, 16\n"
        ".type outer, @function; .type inner, @function\n"
        "outer: .skip 4; inner: .skip 4; .size inner, 4; .skip 8; .size outer, 16");
"""


def build(site, source, *options, compiler="cc", language="c"):
    (site.work / "app.src").write_text(source)
    site.run(compiler, "-O2", "-o", "app", "-x", language, "app.src", *options)


@pytest.mark.plain
@pytest.mark.parametrize("file", ["app", "libc.so.6", "libstdc++.so.6", "[vdso]"])
def test_every_function_has_the_name_that_perf_gives_it(site, file):
    if "c++" in file or file == "app":
        build(site, CXX, compiler="g++", language="c++")
    else:
        build(site, MAIN)
    path = natives.record(site, "./app", options=["--buildid-all"] if file == "[vdso]" else ["-N"])
    if file == "[vdso]":
        (image,) = site.work.glob(".debug/[[]vdso]/*/vdso")
    else:
        image = "app" if file == "app" else site.run("cc", f"-print-file-name={file}").stdout[:-1]
    found = natives.functions(site, image, *([] if file == "app" else ["-D"]))
    ends = {it.start + at for it in found for at in (0, it.size - 1)}
    natives.sample_at(path, file, ends)
    expected = natives.perf_names(site)

    # A perf with C++'s own demangler shows parameters, and chooses among aliases by them.
    if any(name.endswith(")") for name in expected):
        aliases = collections.Counter(it.start for it in found)
        natives.sample_at(path, file, ends - {it.start + at for it in found if aliases[it.start] > 1
                                              for at in (0, it.size - 1)})
        mangled = "\n".join(natives.perf_names(site, "perf.data", "--no-demangle").elements())
        expected = collections.Counter(
            site.run("c++filt", "--no-params", "--no-verbose", input=mangled).stdout.splitlines())

    names, warnings = natives.report(site)
    assert names == expected and len(names) >= 4 and not warnings
    assert file != "app" or "shop::total<long>" in names


def test_rust_names_lose_their_hashes(site):
    names = {"_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_ZN36_$LT$T$u20$as$u20$core..any..Any$GT$7type_id17h0123456789abcdefE":
                 "<T as core::any::Any>::type_id",
             "_RNvNtCs1234_7mycrate3foo3bar": "mycrate::foo::bar",
             "_Znot_mangled": "_Znot_mangled"}
    build(site, MAIN + "".join(f'int f{i}(void) __asm__("{name}"); int f{i}(void) {{ return {i}; }}'
                               for i, name in enumerate(names)))
    natives.sample_at(natives.record(site, "./app"), "app",
                      [it.start for it in natives.functions(site, "app") if it.name in names])

    assert set(natives.report(site)[0]) == set(names.values())


@pytest.mark.parametrize("stripped", [False, True])
def test_a_symbol_covers_only_what_is_known_to_be_its_own(site, stripped):
    build(site, MAIN + ASSEMBLY, "-rdynamic")
    (start,) = (it.start for it in natives.functions(site, "app") if it.name == "sized")
    if stripped:
        site.run("strip", "app")
    natives.sample_at(natives.record(site, "./app"), "app", range(start, start + 64))

    names, warnings = natives.report(site)
    assert names == ({"sized": 8, "bare": 1, "[unknown in app]": 55} if stripped else
                     {"sized": 8, "[unknown in app]": 8, "bare": 16, "local": 16, "outer": 12,
                      "inner": 4})
    assert ("app is stripped" in warnings) == stripped


@pytest.mark.plain
@pytest.mark.parametrize("options",
                         ["", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld -Wl,-z,now"])
def test_stubs_are_named_as_objdump_names_them(site, options):
    build(site, CXX, *options.split(), "-Wl,-z,separate-code", compiler="g++", language="c++")
    stubs = re.findall(r"^(\w+) <(\w+)@plt>:$", site.run("objdump", "-d", "app").stdout, re.M)
    natives.sample_at(natives.record(site, "./app"), "app", [int(at, 16) for at, _ in stubs])

    plain = site.run("c++filt", "-pi", *(name for _, name in stubs)).stdout.splitlines()
    assert natives.report(site)[0] == collections.Counter(f"{name}@plt" for name in plain)
    assert "operator new[]" in plain


def compress_with_another(site):
    site.run("sh", "-ec", "cp app twin; dwz -m common app twin; "
             "objcopy --compress-debug-sections app")


@pytest.mark.plain
@pytest.mark.parametrize("compiler, options, change", [
    ("g++", "-g", None),
    ("g++", "-gdwarf-4", compress_with_another),
    ("g++", "-g -gsplit-dwarf", None),
    ("clang++", "-g", None)])
def test_inlined_calls_and_lines_are_those_of_llvm(site, compiler, options, change):
    require("llvm-symbolizer", "dwz")
    build(site, CXX, *options.split(), compiler=compiler, language="c++")
    addresses = [it.start + at for it in natives.functions(site, "app") if it.name[:2] == "_Z"
                 for at in range(0, it.size, 5)]
    answers = json.loads(site.run("llvm-symbolizer", "--output-style=JSON", "--no-demangle", "-e",
                                  "app", *map(hex, addresses)).stdout)
    if change:
        change(site)
    path = natives.record(site, "./app")
    base = natives.load_address(path, "app")
    natives.sample_at(path, "app", addresses)

    mangled = sorted({frame["FunctionName"] for it in answers for frame in it["Symbol"]})
    plain = dict(zip(mangled, site.run("c++filt", "-pi", *mangled).stdout.splitlines()))
    assert folded(site) == collections.Counter(
        tuple(plain[frame["FunctionName"]] for frame in reversed(it["Symbol"])) for it in answers)
    assert max(len(it["Symbol"]) for it in answers) > 4

    site.ctl("report", "--format", "pprof", "-o", "app.pprof")
    listing = pprof(site, "app.pprof", "-raw").split("Locations")[1]
    lines = {int(at, 16) - base: [(os.path.normpath(file), int(line)) for file, line
                                  in re.findall(r" (/\S+?):(\d+)(?::0)? s=", frames)]
             for at, frames in re.findall(r"\d+: 0x(\w+) (.*(?:\n {13}.*)*)", listing)}
    assert lines == {int(it["Address"], 16): [(os.path.normpath(frame["FileName"]), frame["Line"])
                                              for frame in it["Symbol"] if frame["Line"]]
                     for it in answers}


@pytest.mark.plain
def test_a_function_that_the_linker_dropped_lends_no_lines(site):
    """Its lines stay in the table, from address 0 to beyond the code that is there."""
    dropped = "volatile int v; void dropped(void) {\n" + "v++;\n" * 2000 + "}\n"
    build(site, MAIN + dropped, "-g", "-ffunction-sections", "-Wl,--gc-sections")
    (main,) = (it for it in natives.functions(site, "app") if it.name == "main")
    natives.sample_at(natives.record(site, "./app"), "app",
                      range(main.start, main.start + main.size))

    site.ctl("report", "--format", "pprof", "-o", "app.pprof")
    lines = re.findall(r" main \S*?:(\d+)", pprof(site, "app.pprof", "-raw"))
    assert lines and set(lines) <= {"0", "1"}


def test_damaged_files_cost_only_names(site):
    build(site, CXX, "-g", compiler="g++", language="c++")
    path = natives.record(site, "./app")
    addresses = range(0x1000, 0x3000, 7)
    natives.sample_at(path, "app", addresses)
    whole = (site.work / "app").read_bytes()
    parts = [(int(at, 16), int(size, 16)) for at, size in re.findall(
        r"\] \.(?:debug_|sym|str|shstr|dyn|rela|plt)\S* +\w+ +\w{16} (\w+) (\w+)",
        site.run("readelf", "-SW", "app").stdout)]
    parts += [(0, 64), *[(int.from_bytes(whole[40:48], "little"), 64 * len(parts))] * 6]
    chance = random.Random(1)

    for start, size in parts:
        damaged = bytearray(whole)
        for _ in range(1 + size // 200):
            damaged[start + chance.randrange(size)] = chance.choice([0, 255, chance.randrange(256)])
        (site.work / "app").write_bytes(damaged)
        assert natives.report(site)[0].total() == len(addresses)
