# SPDX-License-Identifier: MIT
"""Stock perf, attached to puppets that are already running."""
import collections
import os
import signal

from .site import TIMEOUT


def sample(site, loops, *options):
    """Records while each (puppet, address) runs its loop, and returns the recording."""
    path = site.root / "perf.data"
    pids = ",".join({str(puppet.pid) for puppet, _ in loops})
    acknowledgements, writing_end = os.pipe()
    perf = site.spawn("perf", "record", "-q", "-e", "cpu-clock", "-B", "-N", "-o", path, "-p", pids,
                      "--control", f"fd:0,{writing_end}", *options, pass_fds=[writing_end])
    os.close(writing_end)
    with open(acknowledgements) as answers:
        print("ping", file=perf.stdin, flush=True)
        assert answers.readline().startswith("ack")
        for puppet, address in loops:
            puppet("run_loop", address, 150)
        perf.send_signal(signal.SIGINT)
        perf.wait(TIMEOUT)
    return path


def stock_inject(site, path):
    output = path.with_suffix(".jit")
    site.run("perf", "inject", "--jit", "-i", path, "-o", output)
    return output


def hottest(site, path):
    """The most sampled symbol of each pid."""
    counts = collections.defaultdict(collections.Counter)
    for line in site.run("perf", "script", "-i", path, "-F", "pid,ip,sym").stdout.splitlines():
        pid, _, symbol = line.split(maxsplit=2)
        counts[int(pid)][symbol] += 1
    return {pid: symbols.most_common(1)[0][0] for pid, symbols in counts.items()}
