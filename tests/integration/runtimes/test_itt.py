# SPDX-License-Identifier: MIT
"""The collector for Intel's JIT Profiling API."""
import json
import sys

import pytest

from harness.runtimes import PROGRAMS
from harness.site import UNKNOWN, wait_until
from harness.stock import output_of


@pytest.fixture
def collector(site):
    site.install_adapters()
    return site.root / "lib/jitdump/libjitdump-itt.so"


class Client:
    def __init__(self, site, *libraries):
        self.site = site
        self.process = site.spawn(sys.executable, PROGRAMS / "itt_client.py", *libraries)
        self.base = int(self.process.stdout.readline())

    def __call__(self, event, offset=0, fill=0x90, lines=(), **fields):
        print(json.dumps([event, offset, fill, lines, fields]), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def at(self, offset):
        return self.site.json("lookup", self.process.pid, hex(self.base + offset))

    def functions(self):
        return self.site.capture(self.process.pid)["functions"]


@pytest.fixture
def client(site, daemon, collector):
    return Client(site, collector)


@pytest.mark.parametrize("event", ["load", "load2", "load3"])
def test_lines_end_at_their_offsets(client, event):
    assert client(event, id=1, name="f", size=21, class_name="C", file="f.js",
                  lines=[[1, 2], [12, 4], [12, 9], [15, 2], [21, 30], [40, 5]])
    found = [client.at(offset) for offset in (0, 1, 11, 12, 15, 20)]
    assert {(it["name"], it["file"]) for it in found} == {("f", "f.js")}
    assert [it["line"] for it in found] == [2, 4, 4, 2, 30, 30]


def test_a_method_is_known_by_its_id(client):
    assert client("load", 0, id=1, name="split", size=16)
    assert client("load", 32, id=1, size=16) and client("load", 64, id=1, size=16)
    assert client.at(32)["name"] == "split"

    assert client("load", 64, id=2, name="successor", size=8)
    assert client("unload", id=1)
    assert client.functions() == 1 and client.at(64)["name"] == "successor"


def test_engines_count_their_ids_apart(site, daemon, collector):
    source, engine = site.root / "engine.c", site.root / "engine.so"
    source.write_text("int pass_on(int (*to)(int, void *), int n, void *p) { return to(n, p); }")
    output_of("cc", "-O0", "-shared", "-fPIC", "-o", engine, source)
    client = Client(site, collector, engine)

    assert client("load", 0, id=1, name="first", size=16)
    assert client("load", 32, id=1, name="second", size=16, second=True)
    assert client("load", 64, id=1, name="third", size=16)
    assert [client.at(offset)["name"] for offset in (0, 32, 64)] == ["first", "second", "third"]
    assert client("unload", id=1)
    assert client.functions() == 1 and client.at(32)["name"] == "second"


@pytest.mark.parametrize("event", ["update", "update2"])
def test_an_update_changes_the_bytes(site, client, event):
    assert client("load", id=1, name="f", size=4) and client(event, 1, 0xcc, id=1, size=2)
    assert site.dump(client.process.pid).loads[-1].code == b"\x90\xcc\xcc\x90"


@pytest.mark.parametrize("away", [False, True])
def test_a_nameless_load_leaves_no_earlier_name(site, daemon, client, away):
    assert client("load", id=1, name="old", size=16) and client.at(0)["name"] == "old"
    if away:
        daemon.kill()
    assert not client("load", id=2, size=16)
    assert site.lookup(client.process.pid, client.base) == UNKNOWN


def test_a_late_daemon_gets_the_live_methods(site, collector):
    client = Client(site, collector)
    for number, name in enumerate(["gone", "early"]):
        client("load", 32 * number, id=number, name=name, size=16)
    client("unload", id=0)
    site.start_daemon()
    wait_until(lambda: client("load", 64, id=2, name="late", size=16) and client.functions() == 2)
    assert client.at(32)["name"] == "early"


def test_malformed_events_are_refused(client):
    assert not client("load", id=1, size=4)
    assert not client("load", id=1, name="empty")
    assert not client("unknown", id=1, name="f", size=4)
    assert client.functions() == 0


def test_a_write_looks_for_the_daemon_without_strerror(site, collector):
    """It may be a signal handler's, as in Python under asyncio."""
    site.run("cc", "-rdynamic", "-o", site.root / "program", "-xc", "-", "-xnone", collector,
             f"-Wl,-rpath,{collector.parent}", input="""
        #include <fcntl.h>
        #include <stdlib.h>
        #include <unistd.h>
        unsigned Initialize(void), NotifyEvent(unsigned, void *);
        static int writing, looked;
        char *strerror(int error) { if (writing) abort(); return ""; }
        int access(const char *path, int mode) {
            looked |= writing;
            return faccessat(AT_FDCWD, path, mode, 0);
        }
        int main(void) {
            struct { unsigned id; const char *name; void *address; unsigned size; char rest[64]; }
                load = { 1, "f", main, 1 };
            Initialize();
            NotifyEvent(13, &load);
            for (writing = 1; !looked; usleep(10000))
                write(1, "", 0);
            _exit(7);
        }""")
    site.run(site.root / "program", status=7,
             env={"LD_PRELOAD": collector.with_name("libjitdump-preload.so")})


def test_a_filter_that_forbids_sockets_ends_the_looks(site, daemon, collector):
    site.run("cc", f"-I{PROGRAMS}", "-o", site.root / "program", "-xc", "-", "-xnone", collector,
             f"-Wl,-rpath,{collector.parent}", input="""
        #include <sys/syscall.h>
        #include <unistd.h>
        #include "forbid.h"
        unsigned Initialize(void), NotifyEvent(unsigned, void *);
        int main(void) {
            struct { unsigned id; const char *name; void *address; unsigned size; char rest[64]; }
                load = { 1, "f", main, 1 };
            if (!Initialize() || !NotifyEvent(13, &load) ||
                forbid(SYS_recvmsg, SECCOMP_RET_KILL_PROCESS))
                return 1;
            usleep(300000); /* until a look is due */
            write(1, "", 0);
            return 7;
        }""")
    site.run(site.root / "program", status=7,
             env={"LD_PRELOAD": collector.with_name("libjitdump-preload.so")})


def test_the_program_finds_no_error_of_ours_in_dlerror(site, daemon, collector):
    (site.root / "start.c").write_text("""
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            int mode = ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "Initialize"))();
            printf("%d %s", mode, dlerror() ?: "none");
        }""")
    site.run("cc", "-o", "start", "start.c", "-ldl")
    assert site.run(site.root / "start", collector).stdout == "1 none"
