# SPDX-License-Identifier: MIT
"""Node does under `run` what it does alone, and is captured all the same."""
import pathlib
import re

import pytest

from harness.stock import require, require_perf
from harness.stock_runtimes.row import STOCK
from harness.unchanged import check_unchanged

OPTIMIZE = """
function optimize(f) {
  %PrepareFunctionForOptimization(f); f(1); f(2); %OptimizeFunctionOnNextCall(f); f(3);
  return f;
}
"""
NODE = ["node", "--allow-natives-syntax"]
for_every_node = pytest.mark.runtime("node")

# Whenever a program sets a flag, V8 draws the implications of all flags again.
each_prelude = pytest.mark.parametrize(
    "prelude", ["", "require('v8').setFlagsFromString('--no-lazy');"], ids=["plain", "sets a flag"])


@pytest.fixture
def site(site):
    require("node")
    site.install_adapters()
    return site


def node_captures(site):
    return [capture for capture in site.json("list")
            if capture["dump"] and capture["runtime"] == "node"]


def only_dump(site):
    (capture,) = node_captures(site)
    assert (capture["lost"], site.json("info", capture["id"])["lost_unknown"]) == (0, False)
    return site.dump(capture["pid"])


@pytest.mark.parametrize("flags", [
    *(pytest.param(it, marks=for_every_node)
      for it in ([], ["--max-lazy"], ["--no-compact-code-space"])),
    ["--freeze-flags-after-init"],  # from Node 20 on
], ids=" ".join)
def test_its_code_sees_the_same_options(site, daemon, flags):
    script = """
const show = () => console.log(process.env.NODE_OPTIONS, process.execArgv.length,
                               require('v8').cachedDataVersionTag());
show();
if (require('worker_threads').isMainThread) new (require('worker_threads').Worker)(__filename);
"""
    (site.root / "show.js").write_text(script)
    check_unchanged(site, ["node", *flags, "show.js"])
    assert any(name.startswith("Builtin:") for name in only_dump(site).names)


@for_every_node
@each_prelude
def test_cached_code_is_taken_both_ways(site, daemon, prelude):
    start = prelude + "const fs = require('fs'), {Script} = require('vm'), source = '6 * 7';"
    make = ["node", "-e",
            start + "fs.writeFileSync('cache', new Script(source).createCachedData())"]
    take = ["node", "-p", start + "new Script(source, {cachedData: fs.readFileSync('cache')})"
            ".cachedDataRejected"]

    site.run(*make)
    assert site.ctl("run", "--", *take).stdout == "false\n"
    site.ctl("run", "--", *make)
    assert site.run(*take).stdout == "false\n"
    assert len(node_captures(site)) == 2


@for_every_node
def test_a_snapshot_is_taken_both_ways(site, daemon):
    (site.root / "entry.js").write_text("""
require('v8').startupSnapshot.setDeserializeMainFunction(() => console.log(/a+b/.test('aab')));
""")
    start = ["node", "--snapshot-blob", "blob"]

    site.run(*start, "--build-snapshot", "entry.js")
    assert check_unchanged(site, start).stdout == "true\n"
    assert any(name.startswith("Builtin:") for name in only_dump(site).names)
    site.ctl("run", "--", *start, "--build-snapshot", "entry.js")
    assert site.run(*start).stdout == "true\n"


@each_prelude
def test_code_is_compacted_and_keeps_its_names(site, daemon, prelude):
    (site.root / "churn.js").write_text(prelude + OPTIMIZE + """
let all = Array.from({length: 400}, (_, n) => optimize(eval(`(function f${n}(x) { return x })`)));
all = all.filter((_, n) => n % 40 == 0);
gc(); gc(); gc();
all.forEach(f => console.log(f.name));
""")
    kept = site.ctl("run", "--", *NODE, "--expose-gc", "--stress-compaction", "churn.js").stdout

    dump, moved = only_dump(site), 0
    for name in kept.split():
        loads = [load for load in dump.loads if load.name.startswith(f"JS:*{name} ")]
        moved += len({load.address for load in loads}) > 1
        assert dump.name_at(loads[-1].address) == loads[0].name
    assert len(kept.split()) == 10 and moved > 0


@pytest.mark.matrix
@for_every_node
def test_all_tiers_of_a_function_are_one_method(site, daemon):
    site.ctl("run", "--", "node", "--no-concurrent-recompilation", STOCK / "hot.js")

    (capture,) = node_captures(site)
    rows = [it for it in site.json("methods", capture["id"]) if re.search(r"\Whot ", it["name"])]
    assert len(rows) > 1 and {it["recompiles"] for it in rows} == {len(rows) - 1}
    assert "TurboFan" in {it["opt_level"] for it in rows} <= {"Sparkplug", "Maglev", "TurboFan"}


def write_inlining_scripts(site):
    (site.root / "lib.js").write_text("\n" * 40 + "exports.mix = x => Math.imul(x, 31) + x;\n")
    (site.root / "main.js").write_text(OPTIMIZE + """const {mix} = require('./lib.js');
%PrepareFunctionForOptimization(mix);
optimize(function drive(x) { return mix(x) + mix(x + 1); });
""")


def lines_of(site, capture, name):
    listing = site.ctl("disasm", capture, name).stdout
    return set(re.findall(r"\b\w+\.js:\d+$|no line$", listing, re.MULTILINE))


def test_inlined_code_has_the_file_of_its_line(site, daemon):
    write_inlining_scripts(site)
    site.ctl("run", "--", *NODE, "main.js")

    (capture,) = node_captures(site)
    assert lines_of(site, capture["id"], r"JS:\*drive *") == {"main.js:8", "lib.js:41"}


def test_inlined_code_in_a_bare_dump_has_no_line(site):
    write_inlining_scripts(site)
    site.run(*NODE, "--perf-prof", "main.js")

    (dump,) = site.root.glob("jit-*.dump")
    for source in dump, site.json("import", dump)["id"]:
        assert lines_of(site, source, r"JS:\*drive *") == {"main.js:8", "no line"}


def test_no_perf_shows_a_wrong_line_from_a_bare_dump(site):
    require_perf()
    (site.root / "lib.js").write_text("\n" * 40 + """exports.mix = x => {
  for (let k = 0; k < 50; k++) x = (Math.imul(x, 31) + (x >>> 7)) | 0; return x };""")
    (site.root / "main.js").write_text("""const {mix} = require('./lib.js');
function drive() { let s = 1; for (let i = 0; i < 1000; i++) s = mix(s + i); return s }
%NeverOptimizeFunction(run);
function run() { for (let i = 0; i < 3000; i++) drive() }
run();""")
    site.run("perf", "record", "-N", "-k", "mono", "-e", "cpu-clock", "-o", "raw.data", "--",
             *NODE, "--perf-prof", "--no-concurrent-recompilation", "main.js")

    def sampled_lines(path):
        lines = site.run("perf", "script", "-i", path, "-F", "ip,srcline", "--symbols",
                         f"JS:*drive {site.root}/main.js:2:15").stdout.split()[1::2]
        assert len(lines) > 20
        return {line for line in lines if ".js" in line}

    site.ctl("inject", "-i", "raw.data", "-o", "ours.data")
    assert sampled_lines("ours.data") <= {"main.js:2"}

    (dump,) = site.root.glob("jit-*.dump")
    imported = site.json("import", dump)
    dump.write_bytes(pathlib.Path(site.json("info", imported["id"])["dump"]).read_bytes())
    site.run("perf", "--buildid-dir", "/dev/null", "inject", "--jit",
             "-i", "raw.data", "-o", "stock.data")
    assert sampled_lines("stock.data") <= {"main.js:2"}


def test_baseline_code_has_no_line_by_its_bytecode(site, daemon):
    (site.root / "main.js").write_text("""function short(x) { return x + 1 }
function long(x) {
  x = short(x);
  return x * 2;
}
long(1);""")
    site.ctl("run", "--", "node", "--always-sparkplug", "main.js")

    (capture,) = node_captures(site)
    assert lines_of(site, capture["id"], "JS:^short *main.js*") == {"main.js:1"}
    assert lines_of(site, capture["id"], "JS:^long *main.js*") == set()
