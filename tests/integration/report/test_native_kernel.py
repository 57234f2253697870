# SPDX-License-Identifier: MIT
"""The names that `report` gives to the kernel's code, in this boot and in others."""
import os
import random
import re
import struct

import pytest

from harness import natives, perfdata
from harness.site import needs_root

pytestmark = needs_root

KSYMBOL = 17
UNKNOWN = "[unknown kernel code]"
MODULE = 0xffffffffc8000000


class Kernel:
    """A recording of the running one, with samples in some of its functions."""

    def __init__(self, site, *options):
        self.site = site
        self.path = natives.record(site, "dd", "if=/dev/zero", "of=/dev/null", "count=20000",
                                   options=options)
        with open("/proc/kallsyms") as file:
            self.symbols = file.read()
        self.start, self.end = (int(re.search(rf"^(\w+) . {name}$", self.symbols, re.M)[1], 16)
                                for name in ("_text", "_etext"))
        self.sample_at(random.Random(1).sample(range(self.start, self.end), 3000))

    def sample_at(self, addresses):
        natives.move_samples(self.path, addresses, natives.KERNEL)

    def add(self, kind, body, name):
        """A record before the samples, with no pid and no time."""
        recording = perfdata.Recording.parse(self.path.read_bytes())
        body += name.encode() + bytes(8 - len(name) % 8 + 16)
        recording.records.insert(1, perfdata.record(kind, body, natives.KERNEL))
        self.path.write_bytes(bytes(recording))

    def replace(self, old, new):
        assert old in self.path.read_bytes()
        self.path.write_bytes(self.path.read_bytes().replace(old, new))

    def give_another_build_id(self):
        """Returns where perf's cache would have its symbols."""
        listing = self.site.run("perf", "buildid-list", "-k", "-i", self.path).stdout
        self.replace(bytes.fromhex(listing.strip()), b"\x11" * 20)
        cached = self.site.work / ".debug/.build-id/11" / ("11" * 19) / "kallsyms"
        cached.parent.mkdir(parents=True)
        return cached

    def moved_by(self, distance):
        return re.sub(r"(?m)^ffff\w+", lambda it: f"{int(it[0], 16) + distance:x}", self.symbols)

    def report_with(self, **files):
        """With these in place of /proc's."""
        for name, text in files.items():
            (self.site.work / name).write_text(text)
        script = f'mount -t tmpfs none /proc; cp {" ".join(files)} /proc; exec "$@"'
        return natives.report(self.site, wrapper=["unshare", "-m", "sh", "-ec", script, "sh"])


@pytest.mark.plain
@pytest.mark.parametrize("options",
                         ["-N", "--buildid-mmap", "--no-buildid", "--no-buildid -k mono"])
def test_the_names_are_those_of_perf(site, options):
    Kernel(site, *options.split())

    names, warnings = natives.report(site)
    assert names == natives.perf_names(site) and len(names) > 500 and not warnings


@pytest.mark.plain
def test_another_kernel_is_named_only_by_its_own_symbols(site):
    kernel = Kernel(site)
    expected = natives.perf_names(site)
    cached = kernel.give_another_build_id()
    names, warnings = natives.report(site)
    assert set(names) == {UNKNOWN} and "cannot be read here" in warnings

    cached.write_text(kernel.moved_by(0x1200000))
    assert natives.report(site) == (expected, "")

    site.ctl("archive", "perf.data", "-o", "trip.tar")
    site.run("sh", "-ec", "tar xf trip.tar; rm -r .debug")
    assert natives.report(site, "trip/perf.data") == (expected, "")


@pytest.mark.plain
def test_without_a_build_id_only_this_boot_is_named(site):
    kernel = Kernel(site, "--no-buildid")
    now = kernel.path.stat().st_mtime
    os.utime(kernel.path, (now - 3600, now - 3600))
    assert set(natives.report(site)[0]) == {UNKNOWN}

    kernel.replace(perfdata.words(kernel.start), perfdata.words(kernel.start - 0x200000))
    assert set(natives.report(site)[0]) == {UNKNOWN}


def test_damaged_symbols_name_nothing_wrongly(site):
    kernel = Kernel(site)
    expected = natives.perf_names(site)
    cached = kernel.give_another_build_id()
    half = kernel.symbols.index("\n", len(kernel.symbols) // 4)

    cached.write_text(kernel.symbols[:half - 2])
    names, _ = natives.report(site)
    assert names[UNKNOWN] > 500 and len(names) > 100 and set(names - expected) == {UNKNOWN}
    cached.write_bytes(kernel.symbols[:half].encode() + random.Random(1).randbytes(1 << 20))
    assert natives.report(site)[0].total() == 3000


@pytest.mark.plain
def test_hidden_addresses_give_a_note(site):
    kernel = Kernel(site, "-N")
    names, warnings = kernel.report_with(kallsyms=re.sub(r"(?m)^\w+", "0" * 16, kernel.symbols))
    assert set(names) == {UNKNOWN} and "/proc/kallsyms hides" in warnings

    kernel.replace(perfdata.words(kernel.start), bytes(8))
    names, warnings = natives.report(site)
    assert set(names) == {UNKNOWN} and "hidden from perf" in warnings


@pytest.mark.plain
@pytest.mark.parametrize("module, distance, expected", [
    ("my_driver", 0, {"probe": 1, UNKNOWN: 1}),
    ("my_driver", 0x1000, {UNKNOWN: 2}),
    ("my_other", 0, {UNKNOWN: 2})])
def test_a_module_is_named_while_it_stays_where_it_was(site, module, distance, expected):
    kernel = Kernel(site, "-N")
    kernel.add(natives.MMAP, struct.pack("<2i3Q", -1, 0, MODULE, 0x4000, 0), "/lib/my-driver.ko.xz")
    kernel.sample_at([MODULE + 0x2000, MODULE + 0x4000])

    names, _ = kernel.report_with(
        kallsyms=f"{kernel.symbols}{MODULE + distance:x} t probe\t[{module}]\n",
        modules=f"{module} 16384 0 - Live {MODULE + distance:#x} (O)\n")
    assert names == expected


def test_bpf_programs_are_named_by_the_recording_unless_they_shared_an_address(site):
    kernel = Kernel(site, "-N")
    for name, offset in ("bpf_prog_a", 0), ("bpf_prog_b", 48), ("bpf_prog_a", 0):
        kernel.add(KSYMBOL, struct.pack("<QI2H", MODULE + offset, 64, 1, 0), name)
    kernel.sample_at(range(MODULE, MODULE + 113))

    assert natives.report(site)[0] == {"bpf_prog_a": 48, "bpf_prog_b": 48, UNKNOWN: 17}
