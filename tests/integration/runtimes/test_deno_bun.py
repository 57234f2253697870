# SPDX-License-Identifier: MIT
"""Deno and Bun do under `run` what they do alone, and are captured all the same."""
import json
import pathlib
import re

import pytest

from harness.runtimes import PROGRAMS
from harness.stacks import judge, needs_unwinder, read_stacks, record
from harness.stock_runtimes.bun import bun
from harness.stock_runtimes.deno import deno
from harness.stock_runtimes.node import TURBOFAN
from harness.stock_runtimes.row import STOCK
from harness.unchanged import check_unchanged

for_deno, for_bun = pytest.mark.runtime("deno"), pytest.mark.runtime("bun")
RUN = {"deno": lambda *words: deno("run", "-A", *words), "bun": bun}
for_both = pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.runtime(name)) for name in RUN])
CHAIN = ["drive", "outer", "middle", "inner", "leaf"]


@pytest.fixture
def site(site):
    site.install_adapters()
    return site


def captures(site, name):
    return [it for it in site.json("list") if it["dump"] and it["runtime"] == name]


def write(site, name, text):
    (site.root / name).write_text(text)
    return name


@for_both
@pytest.mark.parametrize("flags", [[], ["--call-stacks"]], ids=["plain", "call stacks"])
def test_no_switch_shows_and_children_keep_the_adapter(site, daemon, name, flags):
    script = write(site, "show.mjs", """
import process from 'node:process';
import {execFileSync} from 'node:child_process';
const inherited = execFileSync('env').toString().trim().split('\\n').map(it => it.split('=')[0]);
console.log(JSON.stringify([Object.keys(process.env), inherited, process.execArgv]));
""")
    alone = json.loads(site.run(*RUN[name](script)).stdout)
    own, inherited, options = json.loads(site.ctl("run", *flags, "--", *RUN[name](script)).stdout)

    for before, after in zip(alone, (own, inherited)):
        added = {it for it in set(after) ^ set(before) if not it.startswith("JITDUMP_")}
        assert "LD_PRELOAD" in added and not any(re.search("JSC|V8|BUN|DENO", it) for it in added)
    assert options == alone[2] and len(captures(site, name)) == 1


@for_both
def test_a_worker_is_captured(site, daemon, name):
    script = write(site, "main.mjs", """
import process from 'node:process';
const worker = new Worker(new URL('worker.mjs', import.meta.url), {type: 'module'});
worker.onmessage = () => process.exit();""")
    write(site, "worker.mjs", (STOCK / "hot.js").read_text() + "postMessage(0);")
    site.ctl("run", "--", *RUN[name](script))

    (capture,) = captures(site, name)
    tiers = {it["opt_level"] for it in site.json("methods", capture["id"])
             if re.match(r"JS\S+ ?hot\b", it["name"])}
    assert {"deno": "TurboFan", "bun": "FTL"}[name] in tiers
    assert not list(site.root.glob("isolate-*"))
    assert not list(pathlib.Path("/tmp").glob(f"jit-*-{capture['pid']}-*"))


@for_deno
def test_deno_keeps_the_code_that_it_has_cached(site, daemon):
    command = deno("run", "--log-level=debug", write(site, "main.mjs", "console.log(6 * 7)"))
    assert "Updating V8 code cache" in site.run(*command).stderr
    for flags in [], ["--call-stacks"]:
        log = site.ctl("run", *flags, "--", *command).stderr
        assert "V8 code cache hit" in log and "Updating V8 code cache" not in log


@for_deno
@pytest.mark.parametrize("flag", ["--jitless", "--no-freeze-flags-after-init", "--perf-prof"])
def test_the_users_v8_flags_do_no_harm(site, daemon, flag):
    check_unchanged(site, deno("eval", f"--v8-flags={flag}", "console.log(42)"), "--call-stacks")
    (capture,) = captures(site, "deno")
    assert any(name.startswith("Builtin:") for name in site.dump(capture["pid"]).names)


@for_deno
def test_the_users_v8_log_is_kept(site, daemon):
    site.ctl("run", "--", *deno("eval", "--v8-flags=--prof", "0"))
    (log,) = site.root.glob("isolate-*.log")
    assert "profiler,begin" in log.read_text() and captures(site, "deno")


@for_deno
def test_deno_survives_a_collection_that_would_move_code(site, daemon):
    script = write(site, "churn.mjs", """
let all = Array.from({length: 400}, (_, n) => eval(`(function f${n}(x) { return x })`));
all.forEach(f => f(1));
all = all.filter((_, n) => n % 40 == 0);
gc(); gc(); gc();
console.log(all.map(f => f(f.name)).join());
""")
    check_unchanged(site, deno("run", "--v8-flags=--always-sparkplug,--expose-gc,"
                               "--stress-compaction", script))
    assert captures(site, "deno")[0]["lost"] == 0


@for_deno
def test_deno_has_no_wrong_line(site, daemon):
    write(site, "lib.mjs", "\n" * 40 + """export const mix = x => {
  for (let k = 0; k < 50; k++) x = (Math.imul(x, 31) + (x >>> 7)) | 0; return x };""")
    script = write(site, "main.mjs", """import {mix} from './lib.mjs';
function drive() { let s = 1; for (let i = 0; i < 10; i++) s = mix(s + i); return s }
for (let i = 0; i < 100000; i++) drive();""")
    site.ctl("run", "--", *deno("run", "--v8-flags=--no-concurrent-recompilation", script))

    (capture,) = captures(site, "deno")
    (name,) = {it for it in site.dump(capture["pid"]).names if re.match(TURBOFAN + "drive ", it)}
    listing = site.ctl("disasm", capture["id"], name).stdout
    lines = set(re.findall(r"\b\w+\.mjs:\d+$", listing, re.MULTILINE))
    assert {"main.mjs:2"} <= lines <= {"main.mjs:2", "lib.mjs:41", "lib.mjs:42"}
    version = site.run(*deno("eval", "console.log(Deno.version.v8)")).stdout
    assert ("lib.mjs:42" in lines) == (int(version.split(".")[0]) >= 14)


@for_deno
def test_typescript_has_no_line_of_its_javascript(site, daemon):
    types = "".join(f"type T{number} = number;\n" for number in range(40))
    script = write(site, "main.ts", types + (STOCK / "hot.js").read_text())
    site.ctl("run", "--", *deno("run", script))

    (capture,) = captures(site, "deno")
    names = {it for it in site.dump(capture["pid"]).names if re.match(TURBOFAN + "hot ", it)}
    assert names
    for name in names:
        listing = site.ctl("disasm", capture["id"], name).stdout
        assert "ret" in listing and not re.search(r"main\.ts:\d+$", listing, re.MULTILINE)


@for_bun
@pytest.mark.parametrize("setting, captured", [
    ("BUN_JSC_useJITDump=1", 1), ("BUN_JSC_useJITDump=0", 0), ("BUN_JSC_useJIT=0", 0),
    ("BUN_JSC_useFTLJIT=0", 1)])
def test_the_users_settings_of_bun_win(site, daemon, setting, captured):
    script = "console.log(Object.keys(process.env).filter(x => /JSC|PRELOAD/.test(x)).sort() + '')"
    result = site.ctl("run", "--", "env", setting, *bun("-e", script))
    assert result.stdout == setting.split("=")[0] + ",LD_PRELOAD\n"
    assert len(captures(site, "bun")) == captured


@for_bun
def test_a_script_of_a_package_gets_no_switch(site, daemon):
    write(site, "package.json", json.dumps({"scripts": {"show": "env"}}))
    variables = site.ctl("run", "--", *bun("run", "show")).stdout
    assert "LD_PRELOAD=" in variables and "JSC" not in variables


@for_bun
def test_bun_in_the_place_of_node_is_bun(site, daemon):
    write(site, "package.json", json.dumps({"scripts": {"start": f"node {STOCK / 'hot.js'}"}}))
    site.ctl("run", "--", *bun("--bun", "run", "start"))
    assert any(it.startswith("JSC-FTL: hot#") for capture in captures(site, "bun")
               for it in site.dump(capture["pid"]).names)
    assert not captures(site, "node")


def chain_module(site):
    source = (PROGRAMS / "stacks/chain.js").read_text()
    return write(site, "chain.mjs", """import process from 'node:process';
import * as threads from 'node:worker_threads';
const require = () => threads;
""" + source.replace("process.cpuUsage().user", "performance.now() * 1000"))


@for_deno
@needs_unwinder
@pytest.mark.parametrize("flags", ["--no-opt,--no-maglev,--no-sparkplug",
                                   "--no-turbo-inlining,--no-maglev-inlining"],
                         ids=["Ignition", "TurboFan"])
def test_call_stacks_of_deno(site, flags):
    record(site, "--", *deno("run", "-A", f"--v8-flags={flags}", chain_module(site), 2000),
           frequency=999)
    chain = [rf"JS:o?.'?{name} .*chain\.mjs.*" for name in ["cold", *CHAIN]]
    judge(read_stacks(site), chain).assert_right(0.95)


@for_bun
@needs_unwinder
def test_call_stacks_of_bun(site):
    """It names no interpreted frame, and does not tell what it has inlined."""
    env = {"BUN_JSC_useLLInt": "0", "BUN_JSC_maximumInliningDepth": "1"}
    record(site, "--", *bun(chain_module(site), 2000), frequency=999, env=env)
    # FTL calls C through a subroutine within the function.
    chain = [rf"JSC-\w+: {name}#\w+" for name in ["cold", *CHAIN, "leaf"]]
    verdict = judge(read_stacks(site), chain)

    # Bun has no unwind tables, so its stacks end within its own start-up code.
    verdict.assert_right(0)
    whole = [stack for stack in verdict.right + verdict.truncated
             if any(re.fullmatch(chain[0], name) for name in stack.names)]
    assert len(whole) >= 0.95 * verdict.total
