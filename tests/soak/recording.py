# SPDX-License-Identifier: MIT
"""A recording of the workloads by stock perf, with the names that jitdumpctl gives it."""
import collections
import json
import re
import shutil
import subprocess

from harness.runtimes import NOT_A_FILE
from harness.site import TIMEOUT

OPTIONS = "-q", "-e", "cpu-clock:u", "-F", 4000, "-k", "mono", "-B", "-N", "--no-bpf-event"
# perf fails if a thread ends while it is starting.
ATTEMPTS = 5

LINE = re.compile(r" *(\d+) +(\d+)\.(\d{9}): +([0-9a-f]+) (.*) \((/.*|\[.*)\)")
NAMELESS = re.compile(rf"{NOT_A_FILE.pattern}|/tmp/perf-\d+\.map|\[unknown")
UNKNOWN = re.compile(r"(\d+) (?:is|are) in code that is unknown")

Sample = collections.namedtuple("Sample", "time address name")


class Recording:
    """It begins at once. `verb` is `record`, or `inject` for one that the daemon cannot know of."""

    def __init__(self, site, verb, pids):
        self.site, self.verb, self.pids = site, verb, pids
        self.directory = site.root / "recording"
        self.raw, self.named = self.directory / "raw.data", self.directory / "named.data"
        program, output = ((site.program("jitdumpctl"), self.named) if verb == "record"
                           else ("perf", self.raw))

        for _ in range(ATTEMPTS):
            shutil.rmtree(self.directory, ignore_errors=True)
            self.directory.mkdir()
            self.process = site.spawn(program, "record", *OPTIONS, "-o", output,
                                      "-p", ",".join(map(str, pids)), "--",
                                      "sh", "-c", "echo; exec cat", stderr=subprocess.PIPE)
            if self.process.stdout.readline():
                return
            _, messages = self.process.communicate(timeout=TIMEOUT)
        raise RuntimeError(f"cannot record: {messages}")

    def finish(self):
        """Sets `unknown`: how many samples jitdumpctl puts in gaps, for each tuple of pids."""
        _, self.messages = self.process.communicate(timeout=TIMEOUT)
        if self.process.returncode != 0:
            raise RuntimeError(f"the recording failed: {self.messages}")

        if self.verb == "record":
            self.unknown = {tuple(self.pids): sum(map(int, UNKNOWN.findall(self.messages)))}
        else:
            result = self.site.ctl("inject", "--json", "-i", self.raw, "-o", self.named)
            counts = {row["pid"]: row["unknown"] for row in json.loads(result.stdout)["processes"]}
            self.unknown = {(pid,): counts.get(pid, 0) for pid in self.pids}
            self.messages += result.stderr + result.stdout

    def samples(self):
        """Those in JIT code, as stock perf shows them, for each pid."""
        # A root with only the JIT code's files spares perf the runtimes' own symbols.
        root = self.site.root / "symfs"
        link = root / self.directory.relative_to("/")
        if not link.is_symlink():
            link.parent.mkdir(parents=True)
            link.symlink_to(self.directory)
        script = self.site.run("perf", "script", "-i", self.named, "--symfs", root, "--ns",
                               "--no-demangle", "-F", "pid,time,ip,sym,dso").stdout

        samples = collections.defaultdict(list)
        for line in script.splitlines():
            pid, seconds, nanoseconds, address, name, path = LINE.fullmatch(line).groups()
            if path.startswith(f"{self.named}.jit/") or NAMELESS.match(path):
                samples[int(pid)].append(Sample(int(seconds + nanoseconds), int(address, 16),
                                                None if name == "[unknown]" else name))
        return samples
