# SPDX-License-Identifier: MIT
"""What `record -g` and `inject --unwind` make of a recording, whatever the runtime."""
import re

import pytest

from harness import stacks
from harness.sampling import record_running
from harness.site import NOBODY, UserSite, needs_root, temporary_site, wait_until
from harness.stock import ROOM_FOR_STACKS, require_perf

pytestmark = stacks.needs_unwinder

# DEPTH BYTES [remove]: spins below so many frames of that size, with no frame pointers.
PROGRAM = r"""
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#ifndef SECONDS
#define SECONDS 0.25
#endif
static volatile long sink;
__attribute__((noipa)) static void spin(void) {
    while (clock() < CLOCKS_PER_SEC * SECONDS)
        for (int i = 0; i < 1000000; i++)
            sink++;
}
__attribute__((noipa)) static void down(int depth, int bytes) {
    char frame[bytes];
    memset(frame, 1, bytes);
    strcpy(frame, "private");
    __asm__ volatile("" : : "r"(frame) : "memory");
    depth > 1 ? down(depth - 1, bytes) : spin();
    sink++;
}
int main(int argc, char **argv) {
    if (argc > 3)
        unlink(argv[0]);
    down(atoi(argv[1]), atoi(argv[2]));
    return sink == 0;
}
"""

# Empties the program as soon as libelf is given it.
CUT_SHORT = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>
char *elf_memory(char *image, size_t size) {
    char *(*next)(char *, size_t) = dlsym(RTLD_NEXT, "elf_memory");
    if (memmem(image, size, "\0spin\0", 6))
        truncate("deep", 0);
    return next(image, size);
}
"""

# Spins in JIT memory that it names in its perf map.
MAPPED = r"""
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>
int main(void) {
    char path[32], *code = mmap(0, 2, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 2 spin\n", (long)memcpy(code, "\xeb\xfe", 2));
    fclose(map);
    dprintf(1, "%s", path);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 100000 }, 0);
    ((void (*)(void))code)();
}
"""

# Spins in JIT memory, at the address where a mapping of its own file had _start.
REUSED = r"""
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
extern char _start[], __executable_start[];
int main(int argc, char **argv) {
    long entry = _start - __executable_start, page = 4096;
    int all = PROT_READ | PROT_WRITE | PROT_EXEC, anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    char *area = mmap(0, 3 * page, all, anonymous, -1, 0), *code = area + page + entry % page;
    mmap(area + page, page, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
         open(argv[0], O_RDONLY), entry / page * page);
    mmap(area, 3 * page, all, anonymous | MAP_FIXED, -1, 0);
    memcpy(code, "\xeb\xfe", 2);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 250000 }, 0);
    ((void (*)(void))code)();
    return 1;
}
"""


@pytest.fixture
def site():
    require_perf()
    with temporary_site(UserSite) as site:
        site.run("cc", "-O2", "-fomit-frame-pointer", "-o", "deep", "-xc", "-", input=PROGRAM)
        yield site


def spinning(site, path="perf.data"):
    found = [it for it in stacks.read_stacks(site, path) if it.names[-1:] == ["spin"]]
    assert len(found) > 50
    return found


def attributes(site, path="perf.data"):
    return site.run("perf", "evlist", "-v", "-i", path).stdout


def test_the_result_has_whole_chains_and_no_copies(site):
    summary = site.ctl("record", "-g", "--", "./deep", 200, 16).stderr

    for stack in spinning(site):
        assert stack.names[0] == "_start" and not stack.marker
        assert stack.names[-202:] == ["main", *["down"] * 200, "spin"]
    whole, total = map(int, re.search(r"(\d+) of (\d+) call stacks are whole", summary).groups())
    assert whole > 0.9 * total
    assert int(re.search(r"perf report -i perf.data --max-stack (\d+)", summary)[1]) > 205
    assert "sample_freq }: 499" in attributes(site)
    header = site.run("perf", "report", "-i", "perf.data", "--header-only").stdout
    for description in attributes(site), header:
        assert "CALLCHAIN" in description and "STACK_USER" not in description
    assert b"private" not in (site.work / "perf.data").read_bytes()


def test_a_stack_that_is_deeper_than_the_copy_says_so(site):
    summary = stacks.record(site, "--", "./deep", 100, 1000).stderr

    for stack in spinning(site):
        assert stack.marker == "[truncated: past the copy of the stack]"
        assert set(stack.names[:-1]) == {"down"} and len(stack.names) > 55
    assert "stacks end where the copy of the stack does" in summary


def test_a_program_that_is_gone_is_not_guessed_at(site):
    summary = stacks.record(site, "--", "./deep", 3, 16, "remove").stderr

    markers = [it.marker for it in stacks.read_stacks(site)]
    assert markers.count("[truncated: missing file]") > 0.8 * len(markers)
    assert "removed or replaced" in summary


def test_a_program_that_is_gone_but_still_runs_is_unwound(site):
    site.run("cc", "-O2", "-DSECONDS=1000", "-o", "deep", "-xc", "-", input=PROGRAM)
    process = site.spawn("./deep", 3, 16, "remove")
    wait_until(lambda: not (site.work / "deep").exists())
    record_running(site, process.pid, 0.1, "-g")

    found = stacks.read_stacks(site)
    assert found and not any(it.marker for it in found)
    assert min(len(it.frames) for it in found) >= len("_start libc libc main 3 2 1 spin".split())


def record_raw(site, *command):
    site.run("perf", "record", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf",
             *ROOM_FOR_STACKS.split(), "-o", "raw.data", "--", *command)


def unwind_raw(site):
    return site.json("inject", "--unwind", "-i", "raw.data", "-o", "perf.data")["stacks"]


@pytest.mark.parametrize("tool", ["mv", "cp"])
def test_a_program_that_was_replaced_is_not_used(site, tool):
    record_raw(site, "./deep", 3, 16)
    counts = unwind_raw(site)
    assert counts["whole"] >= len(spinning(site)) and counts["missing_file"] == 0

    site.run("cc", "-O0", "-o", "other", "-xc", "-", input=PROGRAM)
    site.run(tool, "other", "deep")
    # perf's cache has a hard link, which cp writes through.
    assert (unwind_raw(site)["missing_file"] == 0) == (tool == "mv")

    site.run("rm", "-r", ".debug")
    counts = unwind_raw(site)
    assert counts["truncated"] >= counts["missing_file"] > 50


def test_a_program_that_is_rebuilt_meanwhile_serves_only_its_later_runs(site):
    site.run("cc", "-O0", "-o", "other", "-xc", "-", input=PROGRAM)
    summary = stacks.record(site, "--", "sh", "-c", "./deep 3 16; cp other deep; ./deep 3 16")

    assert int(re.search(r"(\d+) stacks end in a program or library", summary.stderr)[1]) > 50
    assert int(re.search(r"(\d+) of \d+ call stacks are whole", summary.stderr)[1]) > 50


def test_a_program_that_is_cut_short_during_inject_is_still_unwound(site):
    record_raw(site, "./deep", 3, 16)
    site.run("cc", "-shared", "-o", "cut.so", "-xc", "-", input=CUT_SHORT)
    site.ctl("inject", "--unwind", "-i", "raw.data", "-o", "perf.data",
             wrapper=["env", "LD_PRELOAD=./cut.so", "ASAN_OPTIONS=verify_asan_link_order=0"])

    assert (site.work / "deep").stat().st_size == 0
    assert sum(not it.marker and len(it.frames) >= 8 for it in stacks.read_stacks(site)) > 50


def test_a_stack_that_ends_in_a_perf_map_is_not_called_unreported(site):
    site.run("cc", "-static", "-o", "mapped", "-xc", "-", input=MAPPED)
    result = stacks.record(site, "--", "sh", "-c", "./mapped > path; true")
    site.run("rm", (site.work / "path").read_text())
    assert re.search(r"\d+ stacks end in JIT code .* only in a perf map's file", result.stderr)


def test_jit_memory_is_not_unwound_by_a_file_that_had_its_place(site):
    site.run("cc", "-O2", "-o", "reused", "-xc", "-", input=REUSED)
    record_raw(site, "sh", "-c", "./reused; true")
    assert unwind_raw(site)["unknown_code"] > 50


@pytest.mark.parametrize("words, has, lacks", [
    ("--call-graph dwarf,512 -F 99", "STACK_USER", "499"),
    ("-g --call-graph fp", "sample_freq }: 4000", "STACK_USER"),
    ("-e cpu-clock/call-graph=fp/", "CALLCHAIN", "STACK_USER"),
])
def test_a_mode_of_the_user_is_kept_and_is_not_judged(site, words, has, lacks):
    summary = site.ctl("record", *words.split(), "--", "./deep", 1, 16).stderr

    assert has in attributes(site) and f": {lacks}," not in attributes(site)
    assert f"|{lacks}" not in attributes(site)
    assert "may skip callers" in summary and "are whole" not in summary


def test_an_event_that_is_no_clock_keeps_its_own_rate(site):
    site.ctl("record", "-g", "-e", "context-switches", "--", "true")
    assert "sample_freq }: 4000" in attributes(site)


@pytest.mark.parametrize("words, cause", [("-g -o raw.data", "no copies of stacks"),
                                          ("--call-graph dwarf -o - >raw.data", "to a pipe")])
def test_what_cannot_be_unwound_is_refused(site, words, cause):
    site.run("sh", "-c", f"perf record -e cpu-clock {words} true")
    result = site.ctl("inject", "--unwind", "-i", "raw.data", "-o", "perf.data", status=1)
    assert cause in result.stderr and not (site.work / "perf.data").exists()


@needs_root
def test_an_ordinary_user_gets_whole_stacks(site):
    site.ctl("record", "-g", "--", "./deep", 2, 16, user=NOBODY, group=NOBODY)
    assert {it.names[0] for it in spinning(site)} == {"_start"}
