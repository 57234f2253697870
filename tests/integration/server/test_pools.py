# SPDX-License-Identifier: MIT
"""Code in shared memory, which each process that maps it must have."""
import ctypes
import mmap as memory
import os
import pathlib
import random
import signal
import struct
import time

import pytest

from harness import wire
from harness.dump import Dump
from harness.puppet import PAGE
from harness.site import NOBODY, UNKNOWN, as_user, needs_root, wait_until

SIZE = 4096 * PAGE
SHARED, PRIVATE, FIXED, ANONYMOUS = 1, 2, 0x10, 0x20
MONOTONIC = 1
SEEDS = range(*map(int, os.environ.get("JITDUMP_SEEDS", "0:1").split(":")))


def mmap(puppet, flags=SHARED | ANONYMOUS, fd=-1, offset=0, address=0, size=SIZE, protection=7):
    address = puppet("syscall", 9, address, size, protection, flags, fd, offset)
    assert address > 0
    return address


def open_memfd(puppet, pid, fd):
    """Another process's descriptor, as one of the puppet's."""
    path = puppet("map", PAGE)
    puppet("write", path, f"/proc/{pid}/fd/{fd}".encode().hex())
    fd = puppet("syscall", 2, path, os.O_RDWR)
    assert fd > 0
    return fd


def connect(puppet):
    """Without the tracker, a child is known only from its first call."""
    assert puppet("unload", PAGE) == 0
    return puppet


class Pool:
    """A master that has mapped a buffer, and loaded a stub at its end."""

    def __init__(self, site, **options):
        self.site = site
        self.master = site.client(**options)
        self.base = mmap(self.master)
        self.stub = self.master.function("stub", address=self.base + SIZE - PAGE)
        self.tracked = site.json("status")["tracker"]["active"]

    def worker(self, uid=None):
        worker = self.master.fork()
        if uid:
            assert worker("setuid", uid) == 0
        if not self.tracked:
            connect(worker)
        return worker

    def load(self, puppet, name, offset=0, size=16, byte=0xC3):
        puppet.function(name, size, byte, self.base + offset)

    def name(self, puppet, offset=0, time=None):
        return name_at(self.site, puppet, self.base + offset, time)


def name_at(site, puppet, address, time=None):
    options = ("--time", f"monotonic:{time}") if time else ()
    return site.lookup(site.captures(puppet.pid)[-1]["id"], address, *options)


@pytest.fixture(params=["tracked", "untracked"])
def start(request, site):
    if request.param == "tracked":
        return site.start_tracking
    return lambda *flags: site.start_daemon("--track", "off", *flags)


@pytest.fixture
def pool(site, start):
    start()
    return Pool(site)


@pytest.fixture
def tracked(site):
    site.start_tracking()
    return Pool(site)


def test_all_have_what_one_has_loaded_from_its_time_on(site, pool):
    first, second = pool.worker(), pool.worker()
    before = first.now()
    first("line", "a.php", 0, 7)
    assert first("load_code", "f", pool.base, 16) == 0
    after = first.now()
    own = first.function("own")

    for it in pool.master, first, second:
        assert [pool.name(it, time=time) for time in (before, after)] == [None, "f"]
        assert site.json("lookup", it.pid, hex(pool.base))["line"] == 7
        assert site.lookup(it.pid, pool.stub) == "stub"
        assert [load.name for load in site.dump(it.pid).loads].count("f") == 1
        site.ctl("verify", site.capture(it.pid)["id"])
    assert site.lookup(second.pid, own) is None


def test_code_outlives_the_worker_that_loaded_it(site, pool):
    first = pool.worker()
    site.json("status")
    pool.load(first, "f")
    first("unmap", pool.base, SIZE)
    first.exit()
    site.json("status")
    assert pool.name(pool.worker()) == "f"


def test_a_worker_that_exits_at_once_gets_what_it_may_have_run(site, pool):
    first, second = connect(pool.worker()), pool.worker()
    site.json("status")
    with site.daemons[0].paused():
        pool.load(first, "f")
        time = second.now()
        second("unmap", pool.base, SIZE)
        second.exit()
    assert pool.name(second, time=time) == "f"


def test_reuse_leaves_no_wrong_name(site, pool):
    first, second, idle = pool.worker(), pool.worker(), pool.worker()
    pool.load(first, "old", size=64)
    then = first.now()
    pool.load(second, "new", offset=32)
    late = pool.worker()
    for it in first, idle:
        assert [pool.name(it, offset) for offset in (0, 32)] == [None, "new"]
    # If it joins after both loads were passed on, it is told only that a name has ended there.
    assert pool.name(late, 0) in (None, UNKNOWN) and pool.name(late, 32) == "new"
    assert pool.name(idle, 32, then) == "old"


def test_unloads_moves_and_patches(site, pool):
    first, second = pool.worker(), pool.worker()
    for number, name in enumerate(["unloaded", "moved", "patched", "evicted"]):
        pool.load(first, name, 64 * number, size=4)
    site.json("status")
    assert second("unload", pool.base) == 0
    assert second("move", pool.base + 64, pool.base + 512) == 0
    second("fill", pool.base + 129, 2, 0x90)
    assert second("patch", pool.base + 129, 2) == 0
    assert second("move", pool.base + 192, second("map", PAGE)) == 0

    for it in first, pool.worker():
        assert [pool.name(it, offset) for offset in (0, 64, 512, 128, 192)] == \
            [None, None, "moved", "patched", None]
        assert site.capture(it.pid)["lost"] == 0
    assert [it.code for it in site.dump(first.pid).loads if it.name == "patched"][-1] == \
        b"\xc3\x90\x90\xc3"


def test_a_late_record_takes_its_place_in_time(site, pool):
    first, second = pool.worker(), pool.worker()
    early, between = first.now(), first.now()
    pool.load(second, "new")
    site.json("status")
    young = pool.worker()
    assert pool.name(young) == "new"

    assert first("load_code", "old", pool.base, 16, 0, 0, MONOTONIC, early) == 0
    assert [pool.name(it) for it in (first, second, young, pool.worker())] == ["new"] * 4
    assert pool.name(second, time=between) == "old"


def test_a_lost_record_is_unknown_to_all(site, start):
    start()
    pool = Pool(site, ring_bytes=1 << 16, wait_ms=100)
    first, second = pool.worker(), pool.worker()
    pool.load(first, "old")
    pool.load(first, "apart", PAGE)
    own = first("map", 2 * PAGE)
    site.json("status")
    with site.daemons[0].paused():
        first.fill_ring(own)
        assert first("load", "new", pool.base, 16) < 0
    assert [pool.name(second, offset) for offset in (0, PAGE)] == [UNKNOWN, "apart"]


def test_a_stranger_gets_the_live_code_at_its_own_addresses(site, start):
    start()
    owner, stranger = site.client(), site.client()
    fd = owner.memfd(SIZE)
    base = mmap(owner, SHARED, fd)
    for name, offset in ("outside", 0), ("across", PAGE - 8), ("f", PAGE + 64), ("gone", 2 * PAGE):
        owner.function(name, address=base + offset)
    owner("unload", base + 2 * PAGE)
    site.json("status")

    there = mmap(stranger, SHARED, open_memfd(stranger, owner.pid, fd), PAGE, size=2 * PAGE)
    stranger.function("g", address=there + 128)
    # Without the tracker, the daemon looks at a process's memory when it connects.
    if not site.json("status")["tracker"]["active"]:
        for it in owner, stranger:
            it("use", 1), it("open", "again", 0, 10_000), connect(it)
    assert [site.lookup(stranger.pid, there + it) for it in (0, 64, 128, PAGE)] == \
        [UNKNOWN, "f", "g", None]
    assert site.lookup(owner.pid, base + PAGE + 128) == "g"


def test_the_loads_of_a_followed_dump(site):
    site.start_tracking()
    with open(os.memfd_create("code"), "r+b") as code, \
            open(os.memfd_create("dump"), "r+b", buffering=0) as dump:
        code.truncate(PAGE)
        with memory.mmap(code.fileno(), PAGE, prot=7) as ours:
            address = ctypes.addressof(ctypes.c_char.from_buffer(ours))
            with wire.Connection(site.socket, 1) as connection:
                connection.greet([dump.fileno()], flags=wire.HELLO_DUMP)
            puppet = connect(site.client())
            there = mmap(puppet, SHARED, open_memfd(puppet, os.getpid(), code.fileno()), size=PAGE)
            site.json("status")
            dump.write(struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) +
                       struct.pack("<2IQ2I4Q", 0, 59, time.monotonic_ns(), 1, 1, address, address,
                                   1, 0) + b"f\0\xc3")
            assert site.lookup(puppet.pid, there) == "f"


def test_a_fork_that_only_leads_to_an_exec_leaves_no_capture(site, tracked):
    child = tracked.master.fork()
    child.exec()
    assert site.captures(child.pid) == []


@pytest.mark.parametrize("other", ["private", "anonymous", "file"])
def test_other_memory_at_the_same_address_is_apart(site, start, other):
    start()
    master = site.client()
    fd = master.memfd(SIZE)
    base = mmap(master, SHARED, fd)
    master.function("first", address=base)
    child = connect(master.fork())
    site.json("status")

    flags, fd = {"private": (PRIVATE, fd), "anonymous": (SHARED | ANONYMOUS, -1),
                 "file": (SHARED, child.memfd(SIZE))}[other]
    mmap(child, flags | FIXED, fd, address=base)
    child.function("theirs", address=base + 64)
    master.function("ours", address=base + 128)
    assert site.lookup(child.pid, base + 128) is None
    assert site.lookup(master.pid, base + 64) in (None, UNKNOWN)
    assert site.lookup(master.pid, base) == "first"


def test_a_segment_that_has_the_id_of_another_is_apart(site):
    site.start_tracking()
    puppets = [site.client(wrapper=["unshare", "--ipc"]) for _ in range(2)]
    ids = [it("syscall", 29, 0, SIZE, 0o700) for it in puppets]
    bases = [it("syscall", 30, ids[0], 0, 0o100000) for it in puppets]
    assert ids[0] == ids[1] >= 0
    puppets[0].function("f", address=bases[0])
    site.json("status")
    child = puppets[0].fork()
    puppets[0].function("g", address=bases[0] + 64)
    assert site.lookup(child.pid, bases[0] + 64) == "g"
    assert site.capture(puppets[1].pid)["functions"] == 0


def test_a_double_mapping_duplicates_nothing(site, start):
    start()
    puppet = site.client()
    fd = puppet.memfd(SIZE)
    writable, code = (mmap(puppet, SHARED, fd, protection=it) for it in (3, 5))
    assert puppet("load", "f", code, 16) == 0
    assert site.lookup(puppet.pid, writable) is None
    assert [it.name for it in site.dump(puppet.pid).loads] == ["f"]


def test_a_part_that_is_unmapped_gets_nothing(tracked):
    first, second = tracked.worker(), tracked.worker()
    second("unmap", tracked.base + PAGE, PAGE)
    second("protect", tracked.base, PAGE, 3)
    for page in range(3):
        tracked.load(first, f"f{page}", page * PAGE)
    assert [tracked.name(second, page * PAGE) for page in range(3)] == ["f0", None, "f2"]


def test_a_fork_that_comes_before_the_first_snapshot(site):
    daemon = site.start_tracking()
    master = connect(site.client())
    site.json("status")
    with daemon.paused():
        base = mmap(master)
        first, second = master.fork(), master.fork()
        first("use", 1), first("open", "puppet", 0, -1)
        first.function("f", address=base)
        time = second.now()
    assert name_at(site, second, base, time) == name_at(site, master, base, time) == "f"


@needs_root
def test_a_master_whose_snapshots_are_dear_keeps_the_code_of_its_first_workers(site):
    """No jitdumpctl runs meanwhile, as it would cut the master's rest short."""
    def has_code(puppet):
        return any(b"shared code" in it.read_bytes()
                   for it in site.state.glob(f"*/{puppet.pid}-*/*.dump"))

    site.start_tracking()
    master = site.client()
    for index in range(10_000):
        mmap(master, PRIVATE | ANONYMOUS, size=PAGE, protection=index % 2)
    for _ in range(4):
        mmap(master, PRIVATE | ANONYMOUS, size=PAGE)
        site.json("status")

    base = mmap(master)
    workers = [connect(master.fork())]
    workers[0].function("shared code", address=base)
    for _ in range(3):
        workers.append(connect(master.fork()))
        wait_until(lambda: has_code(workers[-1]))
    for worker in workers:
        worker.exit()
    site.json("status")
    assert name_at(site, master, base) == "shared code"


def test_a_master_that_is_writing_to_its_buffer_when_it_connects(site):
    site.start_daemon("--track", "off")
    master = site.puppet()
    base = mmap(master, protection=3)
    assert master("open", "puppet", 0, 10_000) == 0
    first, second = connect(connect(master).fork()), connect(master.fork())
    for it in first, second:
        it("setuid", NOBODY)
        connect(it)
    first.function("f", address=base)
    assert name_at(site, second, base) == "f"


def stored(site, puppet):
    """All bytes in the files of its captures."""
    return b"".join(file.read_bytes() for it in site.captures(puppet.pid)
                    for file in pathlib.Path(it["path"]).iterdir())


@needs_root
def test_nothing_passes_from_a_private_capture_to_a_readable_one(site, start):
    start()
    pool = Pool(site, wrapper=as_user(NOBODY))
    readable, private, other = pool.worker(), pool.worker(), pool.worker()
    for it in private, other:
        it("dumpable", 0)
        connect(it)
    pool.load(readable, "public", 0)
    pool.load(readable, "overwritten", 64)
    site.json("status")
    pool.load(private, "secret", 64, byte=0xAB)
    pool.load(private, "secret too", PAGE, byte=0xAB)

    assert [pool.name(other, it) for it in (0, 64, PAGE)] == ["public", "secret", "secret too"]
    assert pool.name(readable, 64) == UNKNOWN
    for it in pool.master, readable, pool.worker():
        assert [pool.name(it, offset) for offset in (0, PAGE)] == ["public", None]
        assert pool.name(it, 64) in (UNKNOWN, None)
        assert b"secret" not in stored(site, it) and b"\xab" * 16 not in stored(site, it)


@needs_root
def test_nothing_passes_between_users(site, tracked):
    pool = tracked
    first, stranger = pool.worker(NOBODY), pool.worker(NOBODY - 1)
    # To a capture that begins late, what was loaded since its fork may have hidden inherited code.
    site.json("status")
    pool.load(stranger, "strange", 64)
    pool.load(first, "secret", 0)
    pool.load(first, "secret too", 64, byte=0x90)
    first.exit()
    site.json("status")

    # No process of that user is left, and the next one never calls the library.
    second = pool.master.fork()
    site.json("status")
    second("setuid", NOBODY)
    time = second.now()
    second("unmap", second("map", PAGE), PAGE)
    assert [pool.name(second, it, time) for it in (0, 64)] == ["secret", "secret too"]
    assert name_at(site, second, pool.stub) == "stub"
    assert [pool.name(stranger, it) for it in (0, 64)] == [None, UNKNOWN]
    assert b"secret" not in stored(site, pool.master) + stored(site, stranger)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_restart_of_the_daemon(site, start, how):
    daemon = start()
    pool = Pool(site)
    first, second = pool.worker(), pool.worker()
    pool.load(first, "kept", 64)
    pool.load(first, "old")
    assert pool.name(second) == "old"
    getattr(daemon, how)()
    first("load", "new", pool.base, 16)
    time = second.now()

    start()
    wait_until(lambda: first("flush", 1000) == 0)
    assert pool.name(second, time=time) == "new"
    assert [pool.name(pool.worker(), it) for it in (0, 64)] == ["new", "kept"]
    assert sorted(it.name for it in site.dump(second.pid).loads) == ["kept", "new", "old", "stub"]


@pytest.mark.parametrize("stored", [False, True])
def test_a_load_that_a_killed_daemon_did_not_pass_on_leaves_no_old_name(site, start, stored):
    daemon = start()
    pool = Pool(site)
    first, second = connect(pool.worker()), pool.worker()
    pool.load(first, "old")
    assert pool.name(second) == "old"
    if stored:
        pool.load(first, "new")
        first.flush()
        first("close")
    daemon.kill()
    if not stored:
        first("load", "new", pool.base, 16)
    first.exit()

    start()
    assert pool.name(second) in ("new", UNKNOWN)


def test_captures_roll_and_keep_the_live_code(site):
    flags = "--max-capture-size", "1M"
    daemon = site.start_tracking(*flags)
    pool = Pool(site)
    first, second = pool.worker(), pool.worker()
    pool.load(first, "kept", SIZE // 2)
    first.churn(pool.base, 3 << 20)
    wait_until(lambda: site.json("status")["caught_up"])
    capture = site.capture(second.pid)
    assert capture["whole_since"] and capture["lost"] == 0
    assert os.path.getsize(capture["dump"]) < 1 << 20

    daemon.stop()
    site.start_tracking(*flags)
    wait_until(lambda: first("flush", 1000) == 0)
    pool.load(first, "last", 1024)
    assert [pool.name(second, it) for it in (0, 1024, SIZE // 2)] == \
        [f"g{first.generation}_0", "last", "kept"]
    assert "kept" in [it.name for it in Dump(capture["dump"]).loads]


@pytest.mark.parametrize("restart", [False, True])
def test_a_capture_that_was_at_its_cap_gets_the_code_later(site, restart):
    config = site.root / "config"
    config.write_text("max-capture-size = 1M\n")
    daemon = site.start_tracking("--config", config)
    pool = Pool(site)
    first, second = connect(pool.worker()), pool.worker()
    pool.load(first, "old")
    second.reach_cap(second("map", 4 << 20))
    pool.load(first, "new", size=1 << 18)
    assert pool.name(second) == UNKNOWN

    config.write_text("")
    if restart:
        daemon.stop()
        site.start_tracking()
    else:
        daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: pool.name(second) == "new")


@needs_root
def test_the_code_that_the_daemon_holds_is_bounded(site):
    daemon = site.start_tracking("--max-user-buffered", "1M")
    pool = Pool(site)
    first, second = pool.worker(NOBODY), pool.worker(NOBODY)
    connect(second)
    pool.load(first, "small", 0)
    site.json("status")
    pool.load(first, "too large", 0, size=2 << 20)
    assert [pool.name(it) for it in (first, second)] == ["too large", UNKNOWN]
    assert "max-user-buffered" in daemon.log

    # Those that run get all. Only so much is kept for those to come.
    offsets = [(24 + it) << 17 for it in range(10)]
    for offset in offsets:
        pool.load(first, "f", offset, size=1 << 17)
        assert pool.name(second, offset) == "f"
    third = connect(pool.worker(NOBODY))
    assert [pool.name(third, it) for it in offsets].count("f") == 5


def test_the_views_that_the_daemon_holds_are_bounded(site):
    daemon = site.start_tracking("--max-user-buffered", "1M")
    pool = Pool(site)
    fd = pool.master.memfd(PAGE)
    for _ in range(1500):
        mmap(pool.master, SHARED, fd, size=PAGE)
    site.json("status")
    first = pool.worker()
    site.json("status")
    assert "too many shared mappings" not in daemon.log

    second = pool.worker()
    wait_until(lambda: "too many shared mappings" in daemon.log)
    for it in first, second:
        it.exit()
    site.json("status")
    third = pool.worker()
    pool.load(pool.master, "f")
    assert pool.name(third) == "f"


def test_a_child_has_the_code_of_its_first_instant_though_that_is_replaced_at_once(site):
    """Without the tracker, it inherits only what its parent had at the parent's last record."""
    daemon = site.start_daemon("--track", "off")
    pool = Pool(site)
    parent, sibling = pool.worker(), pool.worker()
    pool.load(parent, "stale")
    pool.load(sibling, "current")
    site.json("status")

    with daemon.paused():
        child = connect(parent.fork())
        instant = child.now()
        pool.load(sibling, "next")
    assert [pool.name(child, time=instant), pool.name(child)] == ["current", "next"]


def test_a_process_past_the_limit_on_views_leaves_no_wrong_name(site):
    daemon = site.start_tracking("--max-user-buffered", "1M")
    pool = Pool(site)
    for offset in 0, 64:
        pool.load(pool.master, "old", offset)
    hog = connect(site.client())
    fd = hog.memfd(PAGE)
    for _ in range(1500):
        mmap(hog, SHARED, fd, size=PAGE)
    site.json("status")
    children = [hog.fork(), hog.fork()]
    wait_until(lambda: "too many shared mappings" in daemon.log)

    worker = pool.worker()
    pool.load(worker, "new")
    site.json("status")
    assert [pool.name(pool.master, it) for it in (0, 64)] == [UNKNOWN, "old"]
    assert [pool.name(worker, it) for it in (0, 64)] == [UNKNOWN, UNKNOWN]
    for it in children:
        it.exit()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_workers_agree_with_the_memory_at_every_instant(site, pool, seed):
    """Nothing waits for the daemon until all is over."""
    choose = random.Random(seed)
    workers, live, checks = [pool.master], {}, []

    for step in range(150):
        worker, kind = choose.choice(workers), choose.random()
        if kind < 0.08:
            workers.append(connect(worker.fork()))
        elif kind < 0.14 and worker is not pool.master:
            workers.remove(worker)
            worker("unmap", pool.base, SIZE)
            worker.exit()
        elif kind < 0.25 and live:
            offset = choose.choice(list(live))
            assert worker("unload", pool.base + offset) == 0
            del live[offset]
        elif kind < 0.9:
            offset, size = 16 * choose.randrange(24), 16 * choose.randint(1, 3)
            pool.load(worker, f"f{step}", offset, size, step)
            live = {at: it for at, it in live.items()
                    if at + it[0] <= offset or offset + size <= at}
            live[offset] = size, f"f{step}"
        else:
            checks.append((worker, worker.now(), dict(live)))
            time.sleep(choose.random() / 50)

    for worker, instant, expected in checks:
        rows = site.json("methods", worker.pid, "--time", f"monotonic:{instant}")
        assert {it["name"] for it in rows} == {"stub", *(name for _, name in expected.values())}
