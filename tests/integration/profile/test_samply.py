# SPDX-License-Identifier: MIT
"""What stock samply makes of a capture."""
import collections
import json
import shutil

import pytest

from harness.runtimes import PREFIX, PROGRAMS, csharp, jit_samples
from harness.sampling import sample
from harness.stock import require, require_perf


@pytest.fixture
def samply():
    return (shutil.which("samply") or shutil.which(PREFIX / "bin/samply")
            or pytest.skip("needs samply, which tests/runtimes.sh installs"))


def record(site, *command):
    require_perf()
    site.install_adapters()
    site.run("perf", "record", "-e", "cpu-clock", "-F", "1000", "-k", "mono", "-o", "raw.data",
             "--", site.program("jitdumpctl"), "run", "--", *command,
             env={"JITDUMP_USE_ARCH_TIMESTAMP": "0"})


def names_from_dumps(site, samply):
    """Counts the samples by the name that a dump gave them."""
    site.run(samply, "import", "--save-only", "--output", "profile.json", "raw.data")
    profile = json.loads((site.root / "profile.json").read_text())
    dumps = {index for index, library in enumerate(profile["libs"])
             if library["name"].endswith(".dump")}
    names = collections.Counter()

    for thread in profile["threads"]:
        symbols, stacks = thread["nativeSymbols"], thread["stackTable"]
        for stack in thread["samples"]["stack"]:
            symbol = thread["frameTable"]["nativeSymbol"][stacks["frame"][stack]]
            if symbol is not None and symbols["libIndex"][symbol] in dumps:
                names[thread["stringArray"][symbols["name"][symbol]]] += 1
    return names


def shared_address(site):
    return [site.program("shared-address")]


def node(site):
    require("node")
    return ["node", PROGRAMS / "stock/hot.js"]


def dotnet(site):
    return ["env", "DOTNET_EnableWriteXorExecute=0", *csharp("Tiers")]


@pytest.mark.parametrize("command", [shared_address, node, dotnet])
def test_samply_gives_the_names_that_perf_does(site, samply, command):
    record(site, *command(site))
    site.ctl("inject", "-i", "raw.data", "-o", "perf.data")
    perf = jit_samples(site, site.root / "perf.data")

    perf.assert_named()
    assert (perf.names - names_from_dumps(site, samply)).total() <= 0.01 * perf.total


def test_samply_reads_a_rolled_capture_of_a_quiet_process(site, samply):
    require_perf()
    site.start_daemon("--track", "off", "--clock", "monotonic", "--max-capture-size", "1M")
    client = site.client()
    address = client.loop("first")
    client.churn(client("map", 1 << 14), 3 << 20)
    client.flush()
    assert site.capture(client.pid)["whole_since"]

    sample(site, [(client, address)], "-k", "mono").rename(site.root / "raw.data")
    assert names_from_dumps(site, samply).keys() == {"first"}
