# SPDX-License-Identifier: MIT
"""Stock perf and `record`, attached to processes that are already running."""
import collections
import contextlib
import os
import pathlib
import re
import signal
import subprocess

from .site import TIMEOUT, wait_until


def let_run(pid, seconds):
    """Of CPU time, so that a busy machine gives as many samples."""
    def used():
        fields = pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    end = used() + seconds
    wait_until(lambda: used() >= end)


def record_running(site, pid, seconds, *options, wrapper=(), **settings):
    """`record -p`, while the process has that much CPU time. Returns what it has logged."""
    record = site.spawn(*wrapper, site.program("jitdumpctl"), "record", "-e", "cpu-clock", *options,
                        "-p", pid, "--duration", TIMEOUT, stderr=subprocess.PIPE, **settings)
    log = ""
    while "recording for" not in log:
        assert (line := record.stderr.readline()), log
        log += line
    let_run(pid, seconds)
    record.terminate()
    log += record.stderr.read()
    assert record.wait(TIMEOUT) == 0 and "the recording is ready" in log, log
    return log


@contextlib.contextmanager
def recording(site, puppets, *options):
    """Yields the path of a recording of these puppets and their children, made meanwhile."""
    path = site.root / "perf.data"
    pids = ",".join({str(puppet.pid) for puppet in puppets})
    acknowledgements, writing_end = os.pipe()
    perf = site.spawn("perf", "record", "-q", "-e", "cpu-clock", "-B", "-N", "-o", path, "-p", pids,
                      "--control", f"fd:0,{writing_end}", *options, pass_fds=[writing_end])
    os.close(writing_end)
    with open(acknowledgements) as answers:
        print("ping", file=perf.stdin, flush=True)
        assert answers.readline().startswith("ack")
        yield path
        perf.send_signal(signal.SIGINT)
        perf.wait(TIMEOUT)


def sample(site, loops, *options):
    """Records while each (puppet, address) runs its loop, and returns the recording."""
    with recording(site, [puppet for puppet, _ in loops], *options) as path:
        for puppet, address in loops:
            puppet("run_loop", address, 150)
    return path


def stock_inject(site, path):
    output = path.with_suffix(".jit")
    site.run("perf", "inject", "--jit", "-i", path, "-o", output)
    return output


def samples(site, path):
    """The pid, address and symbol of each, in time order."""
    # Debian 13's perf would take a name such as "f" for a C++ type, and show "float".
    lines = site.run("perf", "script", "-f", "-i", path, "-F", "pid,ip,sym",
                     "--no-demangle").stdout.splitlines()
    return [(int(pid), int(ip, 16), symbol)
            for pid, ip, symbol in (line.split(maxsplit=2) for line in lines)]


def hottest(site, path):
    """The most sampled symbol of each pid."""
    counts = collections.defaultdict(collections.Counter)
    for pid, _, symbol in samples(site, path):
        counts[pid][symbol] += 1
    return {pid: symbols.most_common(1)[0][0] for pid, symbols in counts.items()}


def source_stacks(site, path, symbol, depth):
    """The innermost frames, as (symbol, "file:line"), of each sample in that function."""
    (site.root / "symbols").write_text(symbol + "\n")
    text = site.run("perf", "script", "-i", path, "--inline", "-F", "ip,sym,srcline",
                    "--max-stack", depth, "--symbols", f"file://{site.root}/symbols").stdout
    return [re.findall(r"^\t *[0-9a-f]+ (.*?)(?: \(inlined\))?\n(?:  (\S*))?", sample + "\n", re.M)
            for sample in text.split("\n\n") if sample.strip()]
