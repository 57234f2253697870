/* SPDX-License-Identifier: MIT */
/*
 * perf's unwinders take a file to be mapped in one piece: libunwind counts from the lowest of its
 * mappings, libdw from the start of the sampled one less its offset. Functions with unwind tables
 * therefore go into mirrors, files in which they keep their distances. So do all, if stacks are
 * left to unwind, since libdw confuses files that overlap.
 *
 * All others are packed into one file. Hotspot needs a head for each distance between address and
 * offset (see inject/heads.h), so they are packed in runs of neighbours, which share one.
 */
#include "elf/layout.h"

#include "base/alloc.h"
#include "base/bisect.h"
#include "base/cleanup.h"
#include "store/ehframe.h"

#define UNPLACED SIZE_MAX

/* Together, these keep a mirror within the signed 32 bits of its tables' pointers. */
#define MIRROR_SPAN_MAX (256 * MIB)
#define HEAD_DISTANCE_MAX GIB

#define MIRROR_GAP_MAX MIB

/* Gaps within a run waste room, but Hotspot opens and reads the file once more for each run. */
#define RUN_GAP_MIN LAYOUT_PAGE
#define RUN_GAP_MAX MIB
#define RUNS_WANTED 256

/* libdw takes the address after a module for a part of it. */
#define RUN_HEAD_ROOM (LAYOUT_RUN_HEAD_SIZE + 1)

/* Functions by address that keep their distances in the packed file. */
struct run {
        struct placement **members;
        size_t n_members;
};

static uint64_t start_of(const struct placement *placement)
{
        return placement->function.address;
}

/* perf keeps one symbol for each address, so even an empty function takes a byte. */
static uint64_t end_of(const struct placement *placement)
{
        return sum_u64(placement->function.address, max_u64(placement_size(placement), 1));
}

static struct layout_file *add_file(struct layout *layout, size_t capacity)
{
        XAPPEND(layout->files, layout->n_files, (struct layout_file){ 0 });

        struct layout_file *file = &layout->files[layout->n_files - 1];
        file->members = xcalloc(capacity, sizeof(struct placement *));
        return file;
}

/* Into the last file. */
static void place(struct layout *layout, struct run run, struct object_mapping head)
{
        struct layout_file *file = &layout->files[layout->n_files - 1];

        for (size_t i = 0; i < run.n_members; i++) {
                struct placement *placement = run.members[i];

                placement->object = (size_t)(file - layout->files);
                placement->offset = start_of(placement) - head.address;
                placement->head_size = (uint32_t)head.size;
                file->members[file->n_members++] = placement;
        }
}

static const struct range *find_head(const struct layout *layout, const struct layout_space *space,
                                     uint64_t start, uint64_t size)
{
        return rangemap_first_in(&layout->heads, start, start + size)
                       ?: rangemap_first_in(space->heads, start, start + size);
}

/* Looks for room below `code`, in steps that grow with the distance. */
static bool find_room(const struct layout *layout, const struct layout_space *space, uint64_t code,
                      uint64_t size, uint64_t *ret_address)
{
        uint64_t top = code - code % LAYOUT_PAGE;

        for (uint64_t distance = size; distance < min_u64(top, HEAD_DISTANCE_MAX);) {
                uint64_t start = top - distance;
                const struct range *taken = find_head(layout, space, start, size);

                if (taken) {
                        distance = align_up(top - taken->start, LAYOUT_PAGE) + size;
                } else if (!rangemap_first_in(space->occupied, start, start + size)) {
                        *ret_address = start;
                        return true;
                } else {
                        distance = align_up(distance + distance / 8, LAYOUT_PAGE);
                }
        }
        return false;
}

/* Without room for the tables, the functions are left to be packed. */
static void add_mirror(struct layout *layout, const struct layout_space *space,
                       struct placement **members, size_t n_members)
{
        struct object_mapping head = { .size = LAYOUT_HEADERS_SIZE };

        for (size_t i = 0; i < n_members; i++) {
                struct bytes table = members[i]->function.eh_frame;

                head.size += table.size > 0 ? table.size + eh_frame_header_size(table) : 0;
        }

        /* Hotspot would merge a head with code that it touches. */
        uint64_t room = align_up(head.size + 1, LAYOUT_PAGE);
        if (!find_room(layout, space, start_of(members[0]), room, &head.address))
                return;

        struct layout_file *file = add_file(layout, n_members);
        file->has_tables = head.size > LAYOUT_HEADERS_SIZE;
        xrangemap_cover(&layout->heads, head.address, head.address + room);
        place(layout, (struct run){ members, n_members }, head);
}

/* A gap that is full of other code would only come back as the distance to the next file's head. */
static bool is_parted(const struct rangemap *occupied, const struct placement *first,
                      const struct placement *last, const struct placement *next)
{
        uint64_t page = start_of(next) - start_of(next) % LAYOUT_PAGE;

        return end_of(next) - start_of(first) > MIRROR_SPAN_MAX ||
               (start_of(next) - end_of(last) > MIRROR_GAP_MAX &&
                !rangemap_first_in(occupied, page - MIRROR_GAP_MAX / 2, page - MIRROR_GAP_MAX / 4));
}

/* The members are by address, and do not overlap. */
static void mirror_generation(struct layout *layout, const struct layout_space *space,
                              struct placement **members, size_t n_members)
{
        for (size_t first = 0, i = 1; i <= n_members; i++) {
                if (i == n_members ||
                    is_parted(space->occupied, members[first], members[i - 1], members[i])) {
                        add_mirror(layout, space, members + first, i - first);
                        first = i;
                }
        }
}

static int compare_addresses(const void *left, const void *right)
{
        const struct placement *a = *(struct placement *const *)left;
        const struct placement *b = *(struct placement *const *)right;

        return compare_u64(start_of(a), start_of(b)) ?: (a > b) - (a < b);
}

static void add_mirrors(struct layout *layout, const struct layout_space *space, bool all,
                        struct placement *placements, size_t n_placements)
{
        CLEANUP(freep)
        struct placement **sorted = xcalloc(n_placements, sizeof(struct placement *));
        CLEANUP(freep)
        struct placement **members = xcalloc(n_placements, sizeof(struct placement *));
        size_t n_sorted = 0;

        for (struct placement *p = placements; p < placements + n_placements; p++)
                if ((all || p->function.eh_frame.size > 0) && p->function.code.size > 0 &&
                    p->function.code.size <= MIRROR_SPAN_MAX)
                        sorted[n_sorted++] = p;
        qsort(sorted, n_sorted, sizeof(struct placement *), compare_addresses);

        /* Each generation takes what fits of the rest. What overlaps them all is left to be packed.
         */
        for (int generation = 0; generation < LAYOUT_GENERATIONS_MAX; generation++) {
                size_t n_members = 0, n_left = 0;

                for (size_t i = 0; i < n_sorted; i++)
                        if (n_members == 0 || end_of(members[n_members - 1]) <= start_of(sorted[i]))
                                members[n_members++] = sorted[i];
                        else
                                sorted[n_left++] = sorted[i];
                n_sorted = n_left;
                mirror_generation(layout, space, members, n_members);
        }
}

/* The position of the first function that starts at `address` or above. */
static size_t first_from(struct placement *const *sorted, size_t n_sorted, uint64_t address)
{
        return BISECT(i, n_sorted, start_of(sorted[i]) < address);
}

/* The largest gap that a run is to go across. */
static uint64_t choose_gap(struct placement *const *sorted, size_t n_sorted)
{
        uint64_t gap = RUN_GAP_MIN;

        for (; gap < RUN_GAP_MAX; gap *= 2) {
                size_t n_avoidable = 0;

                for (size_t i = 1; i < n_sorted; i++) {
                        uint64_t size = excess_u64(start_of(sorted[i]), end_of(sorted[i - 1]));

                        n_avoidable += size > gap && size <= RUN_GAP_MAX;
                }
                if (n_avoidable < RUNS_WANTED)
                        break;
        }
        return gap;
}

/* Each run goes on with the nearest function that is left. `members` gets those of all runs. */
static size_t make_runs(struct placement *const *sorted, size_t n_sorted,
                        struct placement **members, struct run **ret_runs)
{
        CLEANUP(rangemap_deinit) struct rangemap left = { 0 };
        uint64_t gap = choose_gap(sorted, n_sorted);
        size_t n_runs = 0;

        xrangemap_cover(&left, 0, n_sorted);
        for (const struct range *next; (next = rangemap_next(&left, 0));) {
                struct run run = { members, 0 };

                for (size_t at = next->start;;) {
                        uint64_t end = end_of(sorted[at]);

                        run.members[run.n_members++] = sorted[at];
                        exit_unless_allocated(rangemap_cut(&left, *next, at, at + 1) == 0);
                        at = first_from(sorted, n_sorted, end);
                        if (!(next = rangemap_next(&left, at)))
                                break;
                        at = max_u64(at, next->start);
                        if (start_of(sorted[at]) - end > gap)
                                break;
                }
                members += run.n_members;
                XAPPEND(*ret_runs, n_runs, run);
        }
        return n_runs;
}

/* Moves a run on in its file, by whole pages, until its head hides nothing. */
static bool find_run_room(const struct layout *layout, const struct layout_space *space,
                          uint64_t code, uint64_t *offset)
{
        for (uint64_t at = *offset; at < code && at - *offset < HEAD_DISTANCE_MAX;) {
                uint64_t head = code - at;
                const struct range *taken =
                        rangemap_first_in(space->named, head, head + RUN_HEAD_ROOM)
                                ?: find_head(layout, space, head, RUN_HEAD_ROOM);

                if (!taken) {
                        *offset = at;
                        return true;
                }
                at += align_up(head + RUN_HEAD_ROOM - taken->start, LAYOUT_PAGE);
        }
        return false;
}

/* Orders runs by their addresses modulo the page, and then by their positions. */
static uint64_t queue_key(uint64_t address, uint32_t position)
{
        return address % LAYOUT_PAGE << 32 | position;
}

/*
 * Packs runs into a new file, in whichever order leaves the smallest gaps. Those that find no room
 * for a head are left, and their number is returned. Without `space`, they all go without one.
 */
static size_t pack(struct layout *layout, const struct layout_space *space, struct run *runs,
                   size_t n_runs)
{
        CLEANUP(rangemap_deinit) struct rangemap queue = { 0 };
        size_t n_files = layout->n_files, n_members = 0, n_left = 0;

        for (uint32_t i = 0; i < n_runs; i++) {
                uint64_t key = queue_key(start_of(runs[i].members[0]), i);

                xrangemap_insert(&queue, &(struct range){ key, key + 1, .value = i });
                n_members += runs[i].n_members;
        }
        for (uint64_t end = LAYOUT_HEADERS_SIZE, n_queued = n_runs; n_queued > 0; n_queued--) {
                const struct range *soonest =
                        rangemap_next(&queue, queue_key(end, 0)) ?: rangemap_next(&queue, 0);
                struct run run = runs[soonest->value];
                uint64_t code = start_of(run.members[0]), offset = end + (code - end) % LAYOUT_PAGE;
                bool has_head = space && !rangemap_at(space->libraries, code);

                rangemap_remove(&queue, soonest->start);
                if (has_head && !find_run_room(layout, space, code, &offset))
                        continue;
                if (has_head)
                        xrangemap_cover(&layout->heads, code - offset,
                                        code - offset + RUN_HEAD_ROOM);
                if (layout->n_files == n_files)
                        add_file(layout, n_members);
                place(layout, run,
                      (struct object_mapping){ code - offset, has_head ? LAYOUT_RUN_HEAD_SIZE : 0,
                                               0 });

                const struct placement *last = run.members[run.n_members - 1];
                end = last->offset + max_u64(placement_size(last), 1);
        }

        for (size_t i = 0; i < n_runs; i++)
                if (runs[i].members[0]->object == UNPLACED)
                        runs[n_left++] = runs[i];
        return n_left;
}

static void pack_the_rest(struct layout *layout, const struct layout_space *space,
                          struct placement *placements, size_t n_placements)
{
        CLEANUP(freep)
        struct placement **sorted = xcalloc(n_placements, sizeof(struct placement *));
        CLEANUP(freep)
        struct placement **members = xcalloc(n_placements, sizeof(struct placement *));
        CLEANUP(freep) struct run *runs = NULL;
        size_t n_sorted = 0;

        for (struct placement *p = placements; p < placements + n_placements; p++)
                if (p->object == UNPLACED)
                        sorted[n_sorted++] = p;
        qsort(sorted, n_sorted, sizeof(struct placement *), compare_addresses);

        /* A head lies as far below its run as the run lies into the file: a new file helps. */
        size_t n_runs = make_runs(sorted, n_sorted, members, &runs);
        for (size_t before = SIZE_MAX; n_runs < before;) {
                before = n_runs;
                n_runs = pack(layout, space, runs, n_runs);
        }
        pack(layout, NULL, runs, n_runs);
}

struct layout layout_make(const struct layout_space *space, bool mirror_all,
                          struct placement *placements, size_t n_placements)
{
        struct layout layout = { 0 };

        for (size_t i = 0; i < n_placements; i++)
                placements[i].object = UNPLACED;
        add_mirrors(&layout, space, mirror_all, placements, n_placements);
        pack_the_rest(&layout, space, placements, n_placements);
        return layout;
}

void layout_deinit(struct layout *layout)
{
        for (size_t i = 0; i < layout->n_files; i++)
                free(layout->files[i].members);
        free(layout->files);
        rangemap_deinit(&layout->heads);
}
