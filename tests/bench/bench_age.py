# SPDX-License-Identifier: MIT
"""What a long history costs a process with 1,000 live functions, and the size of its patches."""
import contextlib
import functools
import json
import pathlib
import re
import time

from frame import Result, disk_mib, fresh_daemon, interleave, measure, ratios
from harness.site import BUILD, temporary_site

LIVE = 1000
CAP_MIB = 4
PERF_OPTIONS = "-q", "-e", "cpu-clock:u", "-k", "mono", "-B", "-N", "--no-bpf-event"


class Client:
    """See programs/aging.c."""

    def __init__(self, site, size, slots=LIVE):
        self.site, self.size, self.slots, self.loads = site, size, slots, 0
        self.process = site.spawn(BUILD / "bench/aging")
        self.pid, self.address = self.process.pid, int(self.process.stdout.readline(), 16)

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def load(self, count, gap_ns=0):
        self.loads += count
        return self.ask("load", count, self.size, gap_ns, self.slots)

    def require_names(self):
        """That the capture has each current function, and no other."""
        lines = self.site.ctl("export", self.pid, "--format", "perf-map").stdout.splitlines()
        found = {int(address, 16): name for address, _, name in map(str.split, lines)}
        if found != {self.address + n % self.slots * self.size: f"f_{n}"
                     for n in range(max(self.loads - self.slots, 0), self.loads)}:
            raise RuntimeError(f"the names are not right after {self.loads} loads")

    def disk_mib(self):
        return disk_mib(self.site.capture(self.pid)["path"])

    def close(self):
        self.process.communicate()


class History:
    """A daemon with default settings, whose one client has made so many loads."""

    def __init__(self, site, loads):
        self.site, self.daemon = site, site.start_daemon()
        self.client, self.step = Client(site, 64), loads // 271
        self.client.load(loads)

    def ctl(self, *arguments, shows):
        with (self.site.root / "output").open("w+") as output:
            figures = measure([self.site.program("jitdumpctl"), *arguments], env=self.site.env,
                              stdout=output)
            output.seek(0)
            if not re.search(shows, output.read()):
                raise RuntimeError(f"{arguments} does not show {shows!r}")
        return figures

    def naming(self, *arguments):
        output = self.site.root / "named.data"
        figures = self.ctl(*arguments, "-o", output, shows="")
        if self.first_name() not in self.site.run("perf", "script", "-i", output).stdout:
            raise RuntimeError(f"{arguments} did not name the running function")
        return figures

    def first_name(self):
        return f" f_{(self.client.loads - 1) // LIVE * LIVE}+"

    def lookup(self):
        return self.ctl("lookup", self.client.pid, hex(self.client.address),
                        shows=re.escape(self.first_name()))

    def list(self):
        return self.ctl("list", "--json", shows=f'"functions": {LIVE},')

    def metrics(self):
        return self.ctl("metrics", shows=f"jitdump_functions {LIVE}\n")

    def record(self):
        return self.naming("record", *PERF_OPTIONS, "-p", self.client.pid, "--duration", 0.2)

    def inject(self):
        """The part of `record` that is ours; perf's time and memory could hide it."""
        raw = self.site.root / "raw.data"
        self.site.run("perf", "record", *PERF_OPTIONS, "-o", raw, "-p", self.client.pid, "--",
                      "sleep", 0.2)
        return self.naming("inject", "-i", raw)

    def start(self):
        """Until the new daemon has stored the client's next function."""
        self.daemon.stop()
        began = time.perf_counter()
        self.daemon = self.site.start_daemon()
        self.client.load(1)
        seconds = time.perf_counter() - began
        status = pathlib.Path(f"/proc/{self.daemon.pid}/status").read_text()
        peak_kib = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        return {"seconds": seconds, "memory_mib": peak_kib / 1024}

    def age_and(self, case):
        """So that no round finds the capture at the same point between two rolls."""
        self.client.load(self.step)
        return case(self)


def history(options):
    loads = 1000 if options.quick else 10_000
    with temporary_site() as one, temporary_site() as another:
        young, old = History(one, loads), History(another, 100 * loads)
        for name, case in [("lookup", History.lookup), ("list", History.list),
                           ("metrics", History.metrics), ("record -p", History.record),
                           ("inject", History.inject), ("daemon start", History.start)]:
            few, many = interleave({
                name: functools.partial(young.age_and, case),
                f"{name}, 100x history": functools.partial(old.age_and, case),
            }, 2 * options.rounds + 1).values()
            for key, word in ("seconds", "time"), ("memory_mib", "memory"):
                yield Result(f"{word}: {name} after 100 times the history", ratios(many, few, key),
                             at_most=2)
        old.client.require_names()


@contextlib.contextmanager
def only_client(site, records, *flags, **shape):
    with fresh_daemon(site, *flags, records=records), \
            contextlib.closing(Client(site, **shape)) as client:
        yield client
        client.require_names()


def capped(site):
    """The most that the capture takes, of 96 looks while twelve times the cap is reported."""
    step, most = CAP_MIB * 2 ** 20 // 512 // 8, 0
    with only_client(site, 96 * step, "--max-capture-size", f"{CAP_MIB}M", size=512) as client:
        for _ in range(96):
            client.load(step)
            most = max(most, client.disk_mib())
    return {"disk_mib": most}


def calls(site, count, rolls):
    """A function every 20 us. Code that is never replaced gives no cause for a roll."""
    flags, slots = (["--max-capture-size", f"{CAP_MIB}M"], LIVE) if rolls else ([], count)
    with only_client(site, count, *flags, size=512, slots=slots) as client:
        figures = client.load(count, gap_ns=20_000)
        if bool(site.capture(client.pid)["whole_since"]) != rolls:
            raise RuntimeError(f"the capture has {'not ' * rolls}rolled")
    return figures


def patched(site):
    with only_client(site, 1001, size=65536, slots=1) as client:
        client.load(1)
        client.ask("patch", 1000, 65536)
        # Within a second the dump gets the function as it has become.
        time.sleep(1.5)
        return {"megabytes": client.disk_mib() * 2 ** 20 / 1e6}


def run(site, options):
    yield from history(options)

    figures = interleave({"twelve times the cap": functools.partial(capped, site)}, options.rounds)
    yield Result("disk after twelve times the cap, to the cap",
                 [row["disk_mib"] / CAP_MIB for row in figures["twelve times the cap"]], at_most=1)

    count = 20_000 if options.quick else 100_000
    rolling, steady = interleave({
        "calls with rolls": functools.partial(calls, site, count, rolls=True),
        "calls without": functools.partial(calls, site, count, rolls=False),
    }, 3 * options.rounds).values()
    yield Result("longest call: with rolls / without", ratios(rolling, steady, "longest_us"),
                 at_most=1)

    figures = interleave({"patches": functools.partial(patched, site)}, options.rounds)
    yield Result("MB for 1,000 patches of 4 bytes to 64 KiB",
                 [row["megabytes"] for row in figures["patches"]], at_most=1)
