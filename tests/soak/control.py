# SPDX-License-Identifier: MIT
"""Shows that the soak can fail: a client makes each kind of mistake, and each must be noticed."""
import time

import workloads
from names import Tally
from recording import Recording
from usage import Usage


def run(site):
    client = workloads.library(site)

    def require(command, complaint, faults=()):
        recording = Recording(site, "inject", [client.pid])
        client.load(0, command)
        for _ in range(20):
            client.run(0)
        recording.finish()

        tally = Tally(site, [client])
        found = tally.add(recording, faults)
        if complaint not in "".join(found) or bool(found) != bool(complaint):
            raise RuntimeError(f"the control's `{command}` gave {found}, not {complaint!r}")
        return tally.verdicts[client]

    if not require("load", "")["right"]:
        raise RuntimeError("the control's own code got no name")
    require("swap", " wrong, such as soak_")
    require("hide", " unexplained, such as None")
    require("hide", "counted as unknown", faults=[(0, time.monotonic_ns())])

    usage = Usage("before", "after")
    usage.read("before", client.pid)
    for _ in range(4):
        client.load(0, "leak")
    usage.read("after", client.pid)
    if list(usage.growing()) != ["memory", "descriptors"]:
        raise RuntimeError(f"the control's leaks went unnoticed: {dict(usage.readings)}")
    client.stop()
