/* SPDX-License-Identifier: MIT */
#include "ctl/exact/memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/maps.h"
#include "base/proc.h"
#include "base/text.h"
#include "store/counter.h"

#define SLICE_PAGES 256U
#define RUN_PAGES 16U /* are read with one call, and stay in the cache to be compared */

#define LIVELY_FOR NS_PER_S
#define LIVELY_PAGES_MAX 128U

/* A page that has changed at so many looks in a row holds data, and is not worth its snapshots. */
#define STREAK_MAX 16U
#define STREAK_INTERVAL (20 * NS_PER_MS)

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

struct anchor memory_now(void)
{
        static _Thread_local int64_t offset = INT64_MIN;
        struct anchor now;

        if (offset == INT64_MIN)
                offset = proc_monotonic_offset(getpid());
        counter_take_anchor(&now);
        anchor_set(&now, CLOCK_KIND_MONOTONIC, monotonic_of(&now) - (uint64_t)offset);
        return now;
}

static int open_proc_file(pid_t pid, const char *file)
{
        int fd = open(TEXT_PRINT(64, "/proc/%d/%s", pid, file), O_RDONLY | O_CLOEXEC);

        return fd >= 0 ? fd : errno == ENOENT ? -ESRCH : negative_errno();
}

int memory_check_rights(pid_t pid)
{
        CLEANUP(closep) int fd = open_proc_file(pid, "mem");

        return fd < 0 ? fd : 0;
}

static int open_maps(pid_t pid, FILE **ret_maps)
{
        *ret_maps = proc_fopen(pid, "maps");
        return *ret_maps ? 0 : errno == ENOENT ? -ESRCH : negative_errno();
}

int memory_init(struct memory *memory, pid_t pid, struct anchor since)
{
        *memory = (struct memory){ .pid = pid,
                                   .forked = proc_is_mere_fork(pid) > 0,
                                   .covered = since };
        memory->mem_fd = open_proc_file(pid, "mem");
        memory->pagemap_fd = open_proc_file(pid, "pagemap");
        return memory->mem_fd < 0       ? memory->mem_fd
               : memory->pagemap_fd < 0 ? memory->pagemap_fd
                                        : open_maps(pid, &memory->maps);
}

static void drop_snapshot(struct memory *memory, struct snapshot **link)
{
        struct snapshot *snapshot = *link;

        *link = snapshot->next;
        memory->n_snapshots--;
        free(snapshot);
}

static void drop_page(struct memory *memory, struct page *page)
{
        rangemap_remove(&memory->pages, page->address);
        while (page->first)
                drop_snapshot(memory, &page->first);
        free(page);
}

void memory_deinit(struct memory *memory)
{
        for (struct page *page; (page = memory_next_page(memory, 0));)
                drop_page(memory, page);
        rangemap_deinit(&memory->pages);
        free(memory->present.all);
        free(memory->lively.all);
        closep(&memory->mem_fd);
        closep(&memory->pagemap_fd);
        fclosep(&memory->maps);
}

struct page *memory_next_page(const struct memory *memory, uint64_t address)
{
        const struct range *range = rangemap_next(&memory->pages, address);

        return range ? (struct page *)(uintptr_t)range->value : NULL;
}

static struct page *find_page(const struct memory *memory, uint64_t address)
{
        struct page *page = memory_next_page(memory, address);

        return page && page->address == address ? page : NULL;
}

void memory_release(struct memory *memory, struct page *page, enum clock_kind timeline)
{
        while (page->first->next &&
               anchor_get(&page->first->next->since, timeline) < page->compared)
                drop_snapshot(memory, &page->first);
        if (!page->first->next && page->compared >= anchor_get(&page->checked, timeline) &&
            monotonic_of(&page->checked) + LIVELY_FOR < monotonic_of(&memory->covered))
                drop_page(memory, page);
}

bool memory_is_current(const struct memory *memory)
{
        uint8_t byte;

        /* After vfork(), the address space outlives the child's use of it. */
        return pread(memory->mem_fd, &byte, 1, 0) != 0 &&
               (!memory->forked || proc_is_mere_fork(memory->pid) > 0);
}

/* Where stacks are executable, so are those of threads, which have a guard below. */
static void find_regions(FILE *maps, struct rangemap *regions)
{
        CLEANUP(freep) char *line = NULL;
        struct maps_line below = { 0 };
        bool executable_stack = false;
        size_t size = 0;

        rewind(maps);
        while (getline(&line, &size, maps) > 0) {
                struct maps_line it = maps_parse_line(line);
                bool guarded = below.end == it.start && below.protection == PROT_NONE;

                below = it;
                if (!(it.protection & PROT_EXEC) || maps_backing(it.name) != 0)
                        continue;
                if (strcmp(it.name, "[stack]") == 0)
                        executable_stack = true;
                else
                        xrangemap_assign(
                                regions,
                                (struct range){ it.start, it.end,
                                                .value = guarded && (it.protection & PROT_WRITE) });
        }
        for (const struct range *it = rangemap_next(regions, 0); it && executable_stack;) {
                struct range region = *it;

                if (region.value)
                        rangemap_remove(regions, region.start);
                it = rangemap_next(regions, region.end);
        }
}

int memory_has_code(pid_t pid)
{
        CLEANUP(rangemap_deinit) struct rangemap regions = { 0 };
        CLEANUP(fclosep) FILE *maps = NULL;

        int r = open_maps(pid, &maps);
        if (r < 0)
                return r;
        find_regions(maps, &regions);
        return rangemap_next(&regions, 0) != NULL;
}

/* Nothing runs in a page that is absent, and reading it would make the process pay for it. */
static void add_present(struct memory *memory, uint64_t start, uint64_t end)
{
        uint64_t size = (uint64_t)getpagesize(), entries[1024];

        while (start < end) {
                ssize_t got =
                        pread(memory->pagemap_fd, entries,
                              min_u64((end - start) / size, N_ELEMENTS(entries)) * sizeof(*entries),
                              (off_t)(start / size * sizeof(*entries)));
                if (got <= 0)
                        return;
                for (size_t i = 0; i < (size_t)got / sizeof(*entries); i++, start += size)
                        for (uint64_t at = 0; at < size && (entries[i] & PAGEMAP_PRESENT);
                             at += PAGE_BYTES)
                                XAPPEND(memory->present.all, memory->present.count, start + at);
        }
}

/* Where too many have changed, it takes the highest, as code memory mostly grows upwards. */
static void find_lively(struct memory *memory)
{
        uint64_t since = excess_u64(monotonic_of(&memory->began), LIVELY_FOR);
        struct addresses *lively = &memory->lively;

        lively->count = 0;
        for (size_t i = 0; i < memory->present.count && memory->present.count > SLICE_PAGES; i++) {
                const struct page *page = find_page(memory, memory->present.all[i]);

                if (!page || monotonic_of(&page->last->seen) > since)
                        XAPPEND(lively->all, lively->count, memory->present.all[i]);
        }
        if (lively->count <= LIVELY_PAGES_MAX)
                return;
        memmove(lively->all, lively->all + lively->count - LIVELY_PAGES_MAX,
                LIVELY_PAGES_MAX * sizeof(*lively->all));
        lively->count = LIVELY_PAGES_MAX;
}

/* Takes back the snapshots that the last sweep made of a page. */
static void forget_sweep(struct memory *memory, uint64_t address)
{
        struct page *page = find_page(memory, address);
        uint64_t began = monotonic_of(&memory->began);

        if (!page || monotonic_of(&page->last->seen) < began)
                return;
        if (monotonic_of(&page->first->seen) >= began) {
                drop_page(memory, page);
                return;
        }
        for (page->last = page->first; monotonic_of(&page->last->next->seen) < began;)
                page->last = page->last->next;
        page->checked = page->last->next->since;
        while (page->last->next)
                drop_snapshot(memory, &page->last->next);
}

static int begin_sweep(struct memory *memory)
{
        CLEANUP(rangemap_deinit) struct rangemap regions = { 0 };
        struct anchor now = memory_now();
        const struct range *region;

        find_regions(memory->maps, &regions);
        if (!memory_is_current(memory))
                return -ESRCH;

        /* Where code has gone, data may have come before it was read, even as an overhang. */
        for (size_t i = 0; i < memory->present.count; i++) {
                if (rangemap_at(&regions, memory->present.all[i]))
                        continue;
                forget_sweep(memory, memory->present.all[i]);
                forget_sweep(memory, memory->present.all[i] - PAGE_BYTES);
        }

        memory->began = now;
        memory->present.count = memory->n_read = 0;
        RANGEMAP_FOREACH(region, &regions)
                add_present(memory, region->start, region->end);
        find_lively(memory);
        return 0;
}

static int add_snapshot(struct memory *memory, struct page **page, uint64_t address,
                        const uint8_t *bytes, const struct anchor *seen)
{
        CLEANUP(freep) struct snapshot *snapshot = malloc(sizeof(*snapshot));

        if (!snapshot)
                return -ENOMEM;
        *snapshot = (struct snapshot){ .since = *page ? (*page)->checked : memory->covered,
                                       .seen = *seen };
        memcpy(snapshot->bytes, bytes, SNAPSHOT_BYTES);

        if (!*page) {
                *page = xcalloc(1, sizeof(**page));
                (*page)->address = address;
                xrangemap_insert(&memory->pages, &(struct range){ address, address + PAGE_BYTES,
                                                                  .value = (uintptr_t)*page });
        }
        *((*page)->last ? &(*page)->last->next : &(*page)->first) = snapshot;
        (*page)->last = STEAL(snapshot);
        memory->n_snapshots++;
        return 0;
}

static void note_pause(struct page *page, const struct anchor *until)
{
        struct snapshot *last = page->last;

        if (monotonic_of(until) - monotonic_of(&page->checked) <=
            monotonic_of(&last->pause.until) - monotonic_of(&last->pause.from))
                return;
        last->pause.from = page->checked;
        last->pause.until = *until;
}

static int check_page(struct memory *memory, uint64_t address, const uint8_t *bytes,
                      const struct anchor *before, const struct anchor *after)
{
        struct page *page = find_page(memory, address);

        if (page && page->streak >= STREAK_MAX &&
            monotonic_of(before) < monotonic_of(&page->checked) + STREAK_INTERVAL)
                return 0;

        bool same = page && memcmp(page->last->bytes, bytes, SNAPSHOT_BYTES) == 0;
        if (same)
                note_pause(page, after);
        else if (add_snapshot(memory, &page, address, bytes, after) < 0)
                return -ENOMEM;
        page->streak = same ? 0 : page->streak + 1;
        page->checked = *before;
        return 0;
}

/* Of pages that follow each other. Those that have been unmapped meanwhile are passed over. */
static int check_run(struct memory *memory, uint64_t address, size_t count)
{
        uint8_t bytes[RUN_PAGES * PAGE_BYTES + WIRE_OVERHANG_MAX];
        size_t size = count * PAGE_BYTES;
        bool overhangs = bsearch(&(uint64_t){ address + size }, memory->present.all,
                                 memory->present.count, sizeof(uint64_t), compare_u64_at);
        struct anchor before = memory_now();
        int r = 0;

        memset(bytes + size, 0, WIRE_OVERHANG_MAX);
        ssize_t got = pread(memory->mem_fd, bytes, size + (overhangs ? WIRE_OVERHANG_MAX : 0),
                            (off_t)address);
        struct anchor after = memory_now();
        if (got == 0)
                return -ESRCH;
        if (got > 0 && (size_t)got < size)
                memset(bytes + got, 0, WIRE_OVERHANG_MAX);
        for (ssize_t at = 0; r == 0 && at + PAGE_BYTES <= got; at += PAGE_BYTES)
                r = check_page(memory, address + (uint64_t)at, bytes + at, &before, &after);
        return r;
}

static int check_pages(struct memory *memory, const struct addresses *pages, size_t first,
                       size_t end)
{
        int r = 0;

        for (size_t count; r == 0 && first < end; first += count) {
                for (count = 1; count < RUN_PAGES && first + count < end; count++)
                        if (pages->all[first + count] != pages->all[first] + count * PAGE_BYTES)
                                break;
                r = check_run(memory, pages->all[first], count);
        }
        return r;
}

int memory_poll(struct memory *memory)
{
        if (memory->n_read == memory->present.count ? begin_sweep(memory) < 0
                                                    : !memory_is_current(memory))
                return -ESRCH;

        size_t first = memory->n_read;
        memory->n_read = min_u64(first + SLICE_PAGES, memory->present.count);
        int r = check_pages(memory, &memory->lively, 0, memory->lively.count)
                        ?: check_pages(memory, &memory->present, first, memory->n_read);
        if (r < 0 || memory->n_read < memory->present.count)
                return r;
        memory->covered = memory->began;
        return 1;
}
