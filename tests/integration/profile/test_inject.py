# SPDX-License-Identifier: MIT
"""Which name `jitdumpctl inject` gives to which sample, as stock perf then shows it."""
import itertools
import os
import pathlib
import pty
import random
import re
import shutil
import struct
import sys
import time

import pytest

from harness import perfdata, records
from harness.puppet import PAGE
from harness.sampling import recording, sample, samples, stock_inject
from harness.site import as_user, needs_root

UNKNOWN = "[unknown]"
USER = 54321
LOOP_SIZE = 6
LATENESS_MAX = 2
SAMPLE, UNDATED = 9, 0xffffffff << 32
RX, RWX = 5, 7


def inject(site, path, *options, **settings):
    return site.json("inject", "-i", path, "-o", "out", *options, **settings)


def names(site, puppet, address, size=PAGE, path="out"):
    """The names that follow each other in the samples of that range."""
    symbols = (symbol for pid, ip, symbol in samples(site, path)
               if pid == puppet.pid and address <= ip < address + size)
    return [symbol for symbol, _ in itertools.groupby(symbols)]


def run(puppet, address):
    puppet("run_loop", address, 40)


def unreported_loop(puppet):
    address = puppet("map", PAGE)
    puppet("make_loop", address)
    return address


def take_turns(site, client, *options):
    address = unreported_loop(client)
    with recording(site, [client], *options) as path:
        for name in "first", "second", "third":
            assert client("load", name, address, LOOP_SIZE) == 0
            run(client, address)
    return path, address


@pytest.mark.parametrize("exited", [False, True])
@pytest.mark.parametrize("options", ["", "-k mono", "-k monotonic_raw"])
@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
def test_every_pair_of_clocks(site, clock, options, exited):
    site.start_daemon("--clock", clock)
    client = site.client()
    path, address = take_turns(site, client, *options.split())
    if exited:
        client.exit()
    before = path.read_bytes()

    report = inject(site, path)
    assert names(site, client, address) == ["first", "second", "third"]
    assert report["notes"] == [] and report["clock_error_ns"] < 10_000
    (process,) = report["processes"]
    assert process["unnamed"] == 0
    assert process["named"] == sum(0 <= ip - address < PAGE for _, ip, _ in samples(site, path))
    assert path.read_bytes() == before


def test_undated_samples_are_named_where_time_does_not_matter(site, daemon):
    """As `perf record --off-cpu` writes its sums, which Debian's build cannot."""
    client = site.client()
    once, twice = unreported_loop(client), unreported_loop(client)
    with recording(site, [client]) as path:
        for name, address in ("only", once), ("first", twice), ("second", twice):
            assert client("load", name, address, LOOP_SIZE) == 0
            run(client, address)
        assert client("unload", once) == 0
        run(client, twice)
    client.exit()

    parsed = perfdata.Recording.parse(path.read_bytes())
    dated = [raw for raw in parsed.records if perfdata.kind_of(raw) == SAMPLE]
    for address in once, twice:
        raw = next(raw for raw in dated
                   if 0 <= struct.unpack_from("<Q", raw, 8)[0] - address < LOOP_SIZE)
        parsed.records.append(raw[:24] + struct.pack("<Q", UNDATED) + raw[32:])
    path.write_bytes(bytes(parsed))

    report = inject(site, path)
    assert [symbol for _, _, symbol in samples(site, "out")[-2:]] == ["only", UNKNOWN]
    assert names(site, client, twice) == ["first", "second", UNKNOWN]
    assert report["notes"] == [] and report["processes"][0]["unknown"] == 1


# Reports a loop in a dump of its own, and runs it once for each line of its input.
OWN_DUMP = """
import ctypes, mmap, os, platform, sys, time
from harness.records import header, load
code = bytes.fromhex("000400f1 e1ffff54 c0035fd6" if platform.machine() == "aarch64"
                     else "48ffcf 75fb c3")
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
page.write(code)
address, pid = ctypes.addressof(ctypes.c_char.from_buffer(page)), os.getpid()
dump = os.open(f"inside/jit-{pid}.dump", os.O_RDWR | os.O_CREAT)
os.write(dump, header(pid=pid) + load(1, address, b"contained", code, time.monotonic_ns(), pid))
marker = mmap.mmap(dump, 0, mmap.MAP_PRIVATE, 5)
print(address, flush=True)
for _ in sys.stdin:
    ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(100_000_000)
    print(flush=True)
"""


@needs_root
def test_own_dump_is_found_in_a_container(site, daemon):
    process = site.spawn(
        "unshare", "--mount", "sh", "-ec", 'mkdir inside; mount -t tmpfs none inside; exec "$@"',
        "-", sys.executable, "-Bc", OWN_DUMP,
        env={"PYTHONPATH": str(pathlib.Path(__file__).parents[1])})
    address = int(process.stdout.readline())
    with recording(site, [process], "-k", "mono") as path:
        print(file=process.stdin, flush=True)
        process.stdout.readline()
    assert inject(site, path)["notes"] == []
    assert names(site, process, address) == ["contained"]


@needs_root
def test_default_clock_though_the_daemon_may_not_read_it(site):
    site.run(site.program("jitdumpd"), "--probe-clock")
    site.start_daemon(wrapper=[site.program("refuse-tracing")])
    client = site.client()
    path, address = take_turns(site, client)
    client.exit()
    assert inject(site, path)["clock_error_ns"] < 10_000
    assert names(site, client, address) == ["first", "second", "third"]


def test_clocks_that_cannot_be_related_are_refused(site, daemon):
    path, _ = take_turns(site, site.client(), "-k", "boottime")
    assert "record with -k mono" in site.ctl("inject", "-i", path, "-o", "out", status=1).stderr
    assert not list(site.root.glob("out*"))
    assert inject(site, take_turns(site, site.client(), "-k", "mono")[0])["functions"] == 3


def test_a_recording_without_times_is_refused(site, daemon):
    def record(*options):
        site.run("perf", "record", "-e", "cpu-clock", "-o", "perf.data", "--per-thread", *options,
                 site.program("example-jit"))

    record()
    assert "record with -T" in site.ctl("inject", "-o", "out", status=1).stderr
    record("-T")
    assert inject(site, "perf.data")["functions"] == 1


def test_a_capture_that_began_too_late(site, daemon):
    puppet = site.puppet()
    address = unreported_loop(puppet)
    path = sample(site, [(puppet, address)], "-k", "mono")
    time.sleep(LATENESS_MAX)
    assert puppet("open", "puppet", 0, 10_000) == puppet("load", "f", address, LOOP_SIZE) == 0
    assert "record again" in inject(site, path)["notes"][0]

    assert inject(site, sample(site, [(puppet, address)]))["notes"] == []
    assert names(site, puppet, address) == ["f"]


@needs_root
def test_unload_unmap_and_mprotect(site, daemon):
    client = site.client()
    with recording(site, [client]) as path:
        unloaded, unmapped, flipped = (client.loop(name) for name in ("a", "b", "c"))
        for address in unloaded, unmapped, flipped:
            run(client, address)
        client("unload", unloaded)
        client("unmap", unmapped, PAGE)
        client("make_loop", client("map", PAGE, unmapped))
        for protection in RX, RWX, RX:
            client("protect", flipped, PAGE, protection)
        for address in unloaded, unmapped, flipped, unreported_loop(client):
            run(client, address)

    (process,) = inject(site, path)["processes"]
    assert names(site, client, unloaded) == ["a", UNKNOWN]
    assert names(site, client, unmapped) == ["b", UNKNOWN]
    assert names(site, client, flipped) == ["c"]
    assert process["unloaded"] > process["unreported"] > 0
    assert process["unnamed"] == process["unloaded"] + process["unreported"]


@pytest.mark.parametrize("sampled_before", [False, True])
def test_a_perf_map_revives_no_name(site, daemon, sampled_before):
    client = site.client()
    address, other = client.loop("gone"), unreported_loop(client)
    with recording(site, [client]) as path:
        if sampled_before:
            run(client, address)
        client("unload", address)
        for protection in RX, RWX:
            run(client, address)
            client("protect", address, PAGE, protection)
        client("load", "next", address, LOOP_SIZE)
        run(client, address)
        client("unload", address)
        for loop in address, other:
            run(client, loop)

    perf_map = pathlib.Path(f"/tmp/perf-{client.pid}.map")
    try:
        perf_map.write_text(f"{address:x} {LOOP_SIZE} stale\n{other:x} {LOOP_SIZE} mapped\n")
        inject(site, path)
        assert names(site, client, address) == \
            ["gone"] * sampled_before + [UNKNOWN, "next", UNKNOWN]
        assert names(site, client, other) == ["mapped"]
    finally:
        perf_map.unlink()


def test_late_notification_is_inferred_only_at_a_fresh_address(site, daemon):
    client = site.client()
    with recording(site, [client]) as path:
        fresh, reused = unreported_loop(client), client.loop("old")
        client("unload", reused)
        for name, address in ("late", fresh), ("doubtful", reused):
            run(client, address)
            client("load", name, address, LOOP_SIZE)

    (process,) = inject(site, path)["processes"]
    assert names(site, client, fresh) == ["late"]
    assert names(site, client, reused) == [UNKNOWN]
    assert process["inferred"] > 0 and process["unloaded"] > 0 and process["named"] == 0


@pytest.mark.parametrize("track", ["clients", "off"])
def test_children(site, track):
    site.start_daemon("--track", track)
    parent = site.client()
    address, dropped = parent.loop("inherited"), parent.loop("dropped")
    with recording(site, [parent]) as path:
        run(parent, dropped)
        silent, busy = parent.fork(), parent.fork()
        parent("load", "of the parent", address, LOOP_SIZE)
        silent("protect", address, PAGE, RX)
        for puppet in silent, busy:
            run(puppet, address)
        busy("load", "own", address, LOOP_SIZE)
        busy("unload", dropped)
        for puppet in parent, silent, busy:
            run(puppet, address)
        run(busy, dropped)

    inject(site, path)
    assert names(site, parent, address) == ["of the parent"]
    assert names(site, silent, address) == ["inherited"]
    assert names(site, busy, address) == ["inherited", "own"]
    assert names(site, busy, dropped) == [UNKNOWN]


@pytest.mark.parametrize("track", ["clients", "off"])
def test_what_a_child_has_overwritten_keeps_no_part_of_its_name(site, track):
    site.start_daemon("--track", track)
    parent = site.client()
    address = unreported_loop(parent)
    parent("load", "wide", address, 64)
    with recording(site, [parent]) as path:
        run(parent, address)
        child = parent.fork()
        run(child, address)
        child("load", "narrow", address + 32, 8)
        run(child, address)

    inject(site, path)
    assert names(site, parent, address) == ["wide"]
    assert names(site, child, address) == ["wide", UNKNOWN]


def test_a_copy_of_the_dump_revives_no_name(site, daemon):
    client = site.client()
    with recording(site, [client]) as path:
        address = client.loop("gone")
        run(client, address)
        client("unload", address)
        run(client, address)
    site.ctl("export", client.pid, "-o", "copy.dump")

    for options in [], ["--all"]:
        report = inject(site, path, "--capture", "./copy.dump", *options)
        assert len(report["sources"]) == 2 and report["processes"][0]["unloaded"] > 0
        assert names(site, client, address) == ["gone", UNKNOWN]


@pytest.mark.parametrize("track", ["clients", "off"])
def test_names_end_at_an_exec(site, track):
    site.start_daemon("--track", track)
    client = site.client()
    address = client("map", PAGE, 0x10000000)
    with recording(site, [client]) as path:
        client("load", "old image", address, client("make_loop", address))
        run(client, address)
        client.exec()
        client("make_loop", client("map", PAGE, address))
        run(client, address)

    inject(site, path)
    assert names(site, client, address) == ["old image", UNKNOWN]


@pytest.mark.parametrize("shift", [0, 0x40])
def test_lines_in_a_batch_before_their_loads(site, shift):
    puppet = site.puppet()
    loops = {11: unreported_loop(puppet), 22: unreported_loop(puppet)}
    records.write(
        site.root / "batch.dump", records.header(pid=puppet.pid),
        *(records.lines(address, (shift, line, b"a.c"), (shift + LOOP_SIZE, line, b"a.c"))
          for line, address in loops.items()),
        *(records.load(line, address, code=bytes(LOOP_SIZE), pid=puppet.pid)
          for line, address in loops.items()))
    path = sample(site, [(puppet, address) for address in loops.values()], "-k", "mono")

    inject(site, path, "--capture", "./batch.dump")
    report = site.run(*"perf report -i out --stdio -s sym,srcline".split()).stdout
    assert set(re.findall(r"(f\d+) +(\S+)", report)) == {("f11", "a.c:11"), ("f22", "a.c:22")}


def test_only_sampled_code_is_written_unless_all_is_asked_for(site, daemon):
    client = site.client()
    client("load_many", "cold", client("map", 16 * 1000), 16, 1000)
    path = sample(site, [(client, client.loop("hot"))])
    assert inject(site, path)["functions"] == 1
    assert inject(site, path, "--all")["functions"] == 1001


def without_marker(path):
    data = path.read_bytes()
    assert b".dump\0" in data
    path.write_bytes(data.replace(b".dump\0", b".dumb\0"))
    return path


def rewrite_sidecar(site, daemon, client, change):
    client.exit()
    sidecar = pathlib.Path(site.capture(client.pid)["path"], "sidecar")
    daemon.stop()
    data = bytearray(sidecar.read_bytes())
    change(data)
    sidecar.unlink()
    sidecar.write_bytes(data)


def as_of_a_day_earlier(data):
    """Another boot id, and the same uptimes on the day before."""
    (offset,) = struct.unpack_from("<I", data, 12)
    data[offset + 40] ^= 1
    while offset < len(data):
        size, kind = struct.unpack_from("<IH", data, offset)
        if kind == 16:
            (wall,) = struct.unpack_from("<Q", data, offset + 40)
            struct.pack_into("<Q", data, offset + 40, wall - 86_400 * 10**9)
        offset += (size + 7) // 8 * 8


def as_of_another_host(data):
    host = os.uname().nodename.encode()
    data[data.index(struct.pack("<I2H", 8 + len(host), 2, 5) + host) + 8] ^= 1


@pytest.mark.parametrize("options", ["", "-k mono"])
@pytest.mark.parametrize("change", [None, as_of_a_day_earlier, as_of_another_host])
def test_without_a_marker_only_this_boots_capture_is_used(site, daemon, change, options):
    client = site.client()
    address = client.loop("loop")
    path = without_marker(sample(site, [(client, address)], *options.split()))
    rewrite_sidecar(site, daemon, client, change or (lambda data: None))

    notes = inject(site, path)["notes"]
    assert names(site, client, address) == [UNKNOWN if change else "loop"]
    assert ["another host or boot" in note for note in notes] == ([True] if change else [])

    inject(site, path, "--capture", client.pid)
    assert names(site, client, address) == ["loop"]


def test_copied_recording_is_matched_but_not_in_silence(site, daemon):
    client = site.client()
    address = client.loop("loop")
    path = without_marker(sample(site, [(client, address)]))
    os.utime(path, (time.time() + 3600,) * 2)

    (note,) = inject(site, path)["notes"]
    assert "pid and time alone" in note and names(site, client, address) == ["loop"]


def test_missing_capture_costs_only_its_own_names(site, daemon):
    clients = site.client(), site.client()
    loops = [(client, client.loop("loop")) for client in clients]
    path = sample(site, loops)
    shutil.move(site.capture(clients[0].pid)["path"], site.root / "moved")

    report = inject(site, path)
    assert [names(site, *loop) for loop in loops] == [[UNKNOWN], ["loop"]]
    assert "No such file" in report["notes"][0]
    assert {process["pid"]: process["uncaptured"] > 0 for process in report["processes"]} == \
        {clients[0].pid: True, clients[1].pid: False}

    assert "name it with --capture" in report["notes"][0]
    assert inject(site, path, "--capture", "./moved")["notes"] == []
    assert names(site, *loops[0]) == ["loop"]


NATIVE_WRITER = """if True:
    import ctypes, mmap, os, struct, time
    code = bytes.fromhex("48ffcf75fbc3")
    with open(f"jit-{os.getpid()}.dump", "w+b", buffering=0) as dump:
        dump.write(struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, os.getpid(), 0, 0))
        marker = mmap.mmap(dump.fileno(), 0, mmap.MAP_PRIVATE, 5)
        memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
        memory.write(code)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        for index, name in enumerate([b"one", b"two"]):
            dump.write(struct.pack("<2IQ2I4Q", 0, 66, time.monotonic_ns(), os.getpid(), os.getpid(),
                                   address, address, 6, index) + name + b"\\0" + code)
            ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(200_000_000)
"""


@pytest.mark.parametrize("options", ["", "-k mono"])
def test_dump_that_a_runtime_wrote_itself(site, options):
    site.run(*f"perf record -q -N -e cpu-clock -o perf.data {options} --".split(),
             "/usr/bin/python3", "-c", NATIVE_WRITER)
    (process,) = inject(site, "perf.data")["processes"]
    symbols = [symbol for _, _, symbol in samples(site, "out")]
    assert symbols.count("one") > 10 < symbols.count("two") and process["unnamed"] == 0

    os.utime(site.root / "perf.data", (time.time() - 3600,) * 2)
    site.ctl("inject", "-o", "later", status=0 if options else 1)


# Beyond the first gigabytes, where the heap of a Python that is not a PIE lies at random.
SHARED_ADDRESS = 1 << 40
FILE_AND_JIT = f"""if True:
    import ctypes, mmap, os, struct, sys, time
    code, address = bytes.fromhex("48ffcf75fbc3"), {SHARED_ADDRESS}
    libc, library = ctypes.CDLL(None), open("library", "w+b", buffering=0)
    library.write(code)
    dump = open("jit-%d.dump" % os.getpid(), "w+b", buffering=0)
    dump.write(struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, os.getpid(), 0, 0))
    marker = mmap.mmap(dump.fileno(), 0, mmap.MAP_PRIVATE, 5)
    for step in sys.argv[1:]:
        if step == "jit":
            libc.mmap(ctypes.c_void_p(address), 4096, 7, 0x32, -1, ctypes.c_long())
            ctypes.memmove(address, code, 6)
            dump.write(struct.pack("<2IQ2I4Q", 0, 66, time.monotonic_ns(), 1, 1, address, address,
                                   6, 0) + b"jit\\0" + code)
        elif step == "file":
            libc.mmap(ctypes.c_void_p(address), 4096, 5, 0x12, library.fileno(), ctypes.c_long())
        elif step == "run":
            ctypes.CFUNCTYPE(None, ctypes.c_long)(address)(200_000_000)
        elif step == "fork" and os.fork():
            sys.exit(os.wait()[1])
        elif step == "exec":
            os.execv(sys.executable, [*sys.orig_argv[:3], "jit", "run"])
"""


@pytest.mark.parametrize("steps, name", [
    ("file run jit", UNKNOWN), ("jit file run", UNKNOWN), ("jit fork file run", UNKNOWN),
    ("jit file fork run", UNKNOWN), ("file jit run", "jit"), ("jit exec", "jit")])
def test_file_and_function_that_share_an_address(site, steps, name):
    site.run(*"perf record -q -N -e cpu-clock -k mono -o perf.data --".split(),
             "/usr/bin/python3", "-c", FILE_AND_JIT, *steps.split())
    processes = inject(site, "perf.data")["processes"]
    symbols = [symbol for _, ip, symbol in samples(site, "out") if 0 <= ip - SHARED_ADDRESS < PAGE]
    assert set(symbols) == {name}
    assert sum(each["named"] + each["inferred"] for each in processes) == symbols.count("jit")


@needs_root
def test_ordinary_user_and_sudo(site, daemon):
    client = site.client(wrapper=as_user(USER))
    address = client.loop("loop")
    path = sample(site, [(client, address)])
    path.chmod(0o644)
    site.root.chmod(0o777)
    before = set(site.state.rglob("*"))

    inject(site, path, wrapper=as_user(USER))
    assert names(site, client, address) == ["loop"] and set(site.state.rglob("*")) == before

    site.ctl("inject", "-i", path, "-o", "sudo", env={"SUDO_UID": f"{USER}", "SUDO_GID": "7"})
    written = [*site.root.glob("sudo*"), *site.root.glob("sudo.jit/*")]
    assert len(written) == 4
    assert {(p.stat().st_uid, p.stat().st_gid) for p in written} == {(USER, 7)}


def test_output_may_not_be_the_input(site, daemon):
    client = site.client()
    path = sample(site, [(client, client.loop("loop"))])
    (site.root / "link").symlink_to(path)
    assert "is the input" in site.ctl("inject", "-o", "link", status=1).stderr
    assert "not a regular file" in site.ctl("inject", "-o", "/dev/null", status=1).stderr
    assert "with -o" in site.ctl("inject", status=2).stderr


@pytest.mark.slow
def test_progress_only_on_a_terminal(site, daemon):
    client = site.client()
    address = client.loop("loop")
    with recording(site, [client], "-F", "20000", "-m", "1024") as path:
        while path.stat().st_size < 1 << 20:
            client("run_loop", address, 200)
    assert site.ctl("inject", "-o", "out").stderr == ""

    screen, terminal = map(open, pty.openpty())
    with screen, terminal:
        assert site.spawn(site.program("jitdumpctl"), "inject", "-o", "out",
                          stderr=terminal).wait() == 0
        assert b"injecting: " in os.read(screen.fileno(), 4096)


@pytest.mark.parametrize("seed", [1, 2])
def test_same_names_as_stock_inject(site, seed):
    site.start_daemon("--clock", "monotonic")
    choice, client = random.Random(seed), site.client()
    base = client("map", 4 * PAGE)
    with recording(site, [client], "-k", "mono") as path:
        for number in range(150):
            address = base + choice.randrange(4 * PAGE - 300)
            client("make_loop", address)
            client("load", f"f{number}", address, choice.randrange(LOOP_SIZE, 300))
            if choice.random() < 0.2:
                client("protect", base, 4 * PAGE, RX)
                client("protect", base, 4 * PAGE, RWX)
            client("run_loop", address, 3)
    client.flush()

    inject(site, path)
    stock = samples(site, stock_inject(site, path))
    assert samples(site, "out") == stock and len({name for _, _, name in stock}) > 100
