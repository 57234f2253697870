/* SPDX-License-Identifier: MIT */
/*
 * perf's unwinders take a file to be mapped in one piece: libunwind counts from the lowest of its
 * mappings, libdw from the start of the sampled one less its offset. Functions with unwind tables
 * therefore go into mirrors, files in which they keep their distances. All others are packed.
 */
#include "elf/layout.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/ehframe.h"

#define UNPLACED SIZE_MAX

/* Together, these keep a mirror within the signed 32 bits of its tables' pointers. */
#define MIRROR_SPAN_MAX (256 * MIB)
#define MIRROR_HEAD_DISTANCE_MAX GIB

#define MIRROR_GAP_MAX MIB

static uint64_t start_of(const struct placement *placement)
{
        return placement->function.address;
}

static uint64_t end_of(const struct placement *placement)
{
        return placement->function.address + placement->function.code.size;
}

static struct layout_file *add_file(struct layout *layout, size_t capacity)
{
        struct layout_file file = { .members = xcalloc(capacity, sizeof(struct placement *)) };

        XAPPEND(layout->files, layout->n_files, file);
        return &layout->files[layout->n_files - 1];
}

static void place(struct layout *layout, struct layout_file *file, struct placement *placement,
                  uint64_t offset)
{
        placement->object = (size_t)(file - layout->files);
        placement->offset = offset;
        file->members[file->n_members++] = placement;
}

static const struct object_mapping *find_head(const struct layout *layout, uint64_t start,
                                              uint64_t end)
{
        for (size_t i = 0; i < layout->n_files; i++) {
                const struct object_mapping *head = &layout->files[i].head;

                if (head->address < end && start < head->address + head->size)
                        return head;
        }
        return NULL;
}

/* Looks for room below `code`, in steps that grow with the distance. */
static bool find_room(const struct layout *layout, const struct rangemap *occupied, uint64_t code,
                      uint64_t size, uint64_t *ret_address)
{
        uint64_t top = code - code % LAYOUT_PAGE;

        for (uint64_t distance = size; distance < min_u64(top, MIRROR_HEAD_DISTANCE_MAX);) {
                uint64_t start = top - distance;
                const struct object_mapping *taken = find_head(layout, start, start + size);

                if (taken) {
                        distance = top - taken->address + size;
                } else if (!rangemap_first_in(occupied, start, start + size)) {
                        *ret_address = start;
                        return true;
                } else {
                        distance = align_up(distance + distance / 8, LAYOUT_PAGE);
                }
        }
        return false;
}

/* Without room for the tables, the functions are left to be packed. */
static void add_mirror(struct layout *layout, const struct rangemap *occupied,
                       struct placement **members, size_t n_members)
{
        struct object_mapping head = { .size = LAYOUT_HEADERS_SIZE };

        for (size_t i = 0; i < n_members; i++) {
                struct bytes table = members[i]->function.eh_frame;

                head.size += table.size + eh_frame_header_size(table);
        }
        head.size = align_up(head.size, LAYOUT_PAGE);
        if (!find_room(layout, occupied, start_of(members[0]), head.size, &head.address))
                return;

        struct layout_file *file = add_file(layout, n_members);
        file->head = head;
        for (size_t i = 0; i < n_members; i++)
                place(layout, file, members[i], start_of(members[i]) - head.address);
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
static void mirror_generation(struct layout *layout, const struct rangemap *occupied,
                              struct placement **members, size_t n_members)
{
        for (size_t first = 0, i = 1; i <= n_members; i++) {
                if (i == n_members ||
                    is_parted(occupied, members[first], members[i - 1], members[i])) {
                        add_mirror(layout, occupied, members + first, i - first);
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

static void add_mirrors(struct layout *layout, const struct rangemap *occupied,
                        struct placement *placements, size_t n_placements)
{
        CLEANUP(freep)
        struct placement **sorted = xcalloc(n_placements, sizeof(struct placement *));
        CLEANUP(freep)
        struct placement **members = xcalloc(n_placements, sizeof(struct placement *));
        size_t n_sorted = 0;

        for (struct placement *p = placements; p < placements + n_placements; p++)
                if (p->function.eh_frame.size > 0 && start_of(p) < end_of(p) &&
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
                mirror_generation(layout, occupied, members, n_members);
        }
}

/* Orders functions by their addresses modulo the page, and then by their positions. */
static uint64_t queue_key(uint64_t address, uint32_t position)
{
        return address % LAYOUT_PAGE << 32 | position;
}

static void pack_the_rest(struct layout *layout, struct placement *placements, size_t n_placements)
{
        CLEANUP(rangemap_deinit) struct rangemap queue = { 0 };
        size_t n_queued = 0;

        for (uint32_t i = 0; i < n_placements; i++) {
                uint64_t key = queue_key(start_of(&placements[i]), i);

                if (placements[i].object != UNPLACED)
                        continue;
                xrangemap_insert(&queue, &(struct range){ key, key + 1, .value = i });
                n_queued++;
        }
        if (n_queued == 0)
                return;

        struct layout_file *file = add_file(layout, n_queued);
        for (uint64_t offset = LAYOUT_HEADERS_SIZE; n_queued > 0; n_queued--) {
                const struct range *soonest =
                        rangemap_next(&queue, queue_key(offset, 0)) ?: rangemap_next(&queue, 0);
                struct placement *placement = &placements[soonest->value];

                rangemap_remove(&queue, soonest->start);
                offset += (start_of(placement) - offset) % LAYOUT_PAGE;
                place(layout, file, placement, offset);
                /* perf keeps one symbol for each address. */
                offset += max_u64(placement->function.code.size, 1);
        }
}

struct layout layout_make(const struct rangemap *occupied, struct placement *placements,
                          size_t n_placements)
{
        struct layout layout = { 0 };

        for (size_t i = 0; i < n_placements; i++)
                placements[i].object = UNPLACED;
        add_mirrors(&layout, occupied, placements, n_placements);
        pack_the_rest(&layout, placements, n_placements);
        return layout;
}

void layout_deinit(struct layout *layout)
{
        for (size_t i = 0; i < layout->n_files; i++)
                free(layout->files[i].members);
        free(layout->files);
}
