/* SPDX-License-Identifier: MIT */
/*
 * perf's unwinders take a file to be mapped in one piece: libunwind counts from the lowest of its
 * mappings, libdw from the start of the sampled one less its offset. Functions with unwind tables
 * therefore go into mirrors, files in which they keep their distances. All others are packed.
 */
#include "elf/layout.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "store/ehframe.h"

#define UNPLACED SIZE_MAX
#define WORD_BITS 64

/* Together, these keep a mirror within the signed 32 bits of its tables' pointers. */
#define MIRROR_SPAN_MAX (256 * MIB)
#define MIRROR_HEAD_DISTANCE_MAX GIB

#define MIRROR_GAP_MAX MIB

struct generation {
        struct placement **members; /* by address, without overlaps */
        size_t n_members;
};

/* Functions that wait to be packed, in a queue for each address modulo the page. */
struct queues {
        size_t first[LAYOUT_PAGE]; /* an index plus one, as in `next` */
        uint64_t occupied[LAYOUT_PAGE / WORD_BITS];
        size_t next[];
};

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
        struct layout_file file = { .members = calloc(capacity, sizeof(struct placement *)) };

        if (!file.members || ARRAY_APPEND(layout->files, layout->n_files, file) < 0) {
                free(file.members);
                return NULL;
        }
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
static int add_mirror(struct layout *layout, const struct rangemap *occupied,
                      struct placement **members, size_t n_members)
{
        struct object_mapping head = { .size = LAYOUT_HEADERS_SIZE };

        for (size_t i = 0; i < n_members; i++) {
                struct bytes table = members[i]->function.eh_frame;

                head.size += table.size + eh_frame_header_size(table);
        }
        head.size = align_up(head.size, LAYOUT_PAGE);
        if (!find_room(layout, occupied, start_of(members[0]), head.size, &head.address))
                return 0;

        struct layout_file *file = add_file(layout, n_members);
        if (!file)
                return -ENOMEM;
        file->head = head;
        for (size_t i = 0; i < n_members; i++)
                place(layout, file, members[i], start_of(members[i]) - head.address);
        return 0;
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

static int mirror_generation(struct layout *layout, const struct rangemap *occupied,
                             const struct generation *generation)
{
        struct placement **members = generation->members;
        int r = 0;

        for (size_t first = 0, i = 1; r == 0 && i <= generation->n_members; i++) {
                if (i == generation->n_members ||
                    is_parted(occupied, members[first], members[i - 1], members[i])) {
                        r = add_mirror(layout, occupied, members + first, i - first);
                        first = i;
                }
        }
        return r;
}

static int generation_append(struct generation *generation, struct placement *placement)
{
        int r = array_grow(&generation->members, generation->n_members, sizeof(struct placement *));

        if (r == 0)
                generation->members[generation->n_members++] = placement;
        return r;
}

/* What overlaps every generation is left to be packed. */
static int join_generation(struct generation *generations, struct placement *placement)
{
        for (struct generation *g = generations; g < generations + LAYOUT_GENERATIONS_MAX; g++)
                if (g->n_members == 0 ||
                    end_of(g->members[g->n_members - 1]) <= start_of(placement))
                        return generation_append(g, placement);
        return 0;
}

static int compare_addresses(const void *left, const void *right)
{
        const struct placement *a = *(struct placement *const *)left;
        const struct placement *b = *(struct placement *const *)right;

        return compare_u64(start_of(a), start_of(b)) ?: (a > b) - (a < b);
}

static int add_mirrors(struct layout *layout, const struct rangemap *occupied,
                       struct placement *placements, size_t n_placements)
{
        CLEANUP(freep) struct placement **sorted = calloc(n_placements, sizeof(struct placement *));
        struct generation generations[LAYOUT_GENERATIONS_MAX] = { 0 };
        size_t n_sorted = 0;
        int r = 0;

        if (!sorted)
                return -ENOMEM;
        for (struct placement *p = placements; p < placements + n_placements; p++)
                if (p->function.eh_frame.size > 0 && start_of(p) < end_of(p) &&
                    p->function.code.size <= MIRROR_SPAN_MAX)
                        sorted[n_sorted++] = p;
        qsort(sorted, n_sorted, sizeof(struct placement *), compare_addresses);

        for (size_t i = 0; r == 0 && i < n_sorted; i++)
                r = join_generation(generations, sorted[i]);
        for (size_t i = 0; i < LAYOUT_GENERATIONS_MAX; i++) {
                if (r == 0)
                        r = mirror_generation(layout, occupied, &generations[i]);
                free(generations[i].members);
        }
        return r;
}

static void queues_push(struct queues *queues, uint64_t address, size_t index)
{
        size_t slot = address % LAYOUT_PAGE;

        queues->next[index] = queues->first[slot];
        queues->first[slot] = index + 1;
        queues->occupied[slot / WORD_BITS] |= UINT64_C(1) << slot % WORD_BITS;
}

/* Takes the function that can begin soonest from `offset` on. There must be one. */
static size_t queues_pop(struct queues *queues, uint64_t offset)
{
        size_t word = offset % LAYOUT_PAGE / WORD_BITS;
        uint64_t bits = queues->occupied[word] & UINT64_MAX << offset % WORD_BITS;

        while (bits == 0) {
                word = (word + 1) % N_ELEMENTS(queues->occupied);
                bits = queues->occupied[word];
        }

        size_t slot = word * WORD_BITS + (size_t)__builtin_ctzll(bits);
        size_t index = queues->first[slot] - 1;
        queues->first[slot] = queues->next[index];
        if (queues->first[slot] == 0)
                queues->occupied[word] &= ~(UINT64_C(1) << slot % WORD_BITS);
        return index;
}

static int pack_the_rest(struct layout *layout, struct placement *placements, size_t n_placements)
{
        CLEANUP(freep)
        struct queues *queues = calloc(1, sizeof(*queues) + n_placements * sizeof(size_t));
        size_t n_queued = 0;

        if (!queues)
                return -ENOMEM;
        for (size_t i = n_placements; i-- > 0;) {
                if (placements[i].object == UNPLACED) {
                        queues_push(queues, start_of(&placements[i]), i);
                        n_queued++;
                }
        }
        if (n_queued == 0)
                return 0;

        struct layout_file *file = add_file(layout, n_queued);
        if (!file)
                return -ENOMEM;
        for (uint64_t offset = LAYOUT_HEADERS_SIZE; n_queued > 0; n_queued--) {
                struct placement *placement = &placements[queues_pop(queues, offset)];

                offset += (start_of(placement) - offset) % LAYOUT_PAGE;
                place(layout, file, placement, offset);
                /* perf keeps one symbol for each address. */
                offset += max_u64(placement->function.code.size, 1);
        }
        return 0;
}

int layout_init(struct layout *layout, const struct rangemap *occupied,
                struct placement *placements, size_t n_placements)
{
        *layout = (struct layout){ 0 };
        if (n_placements == 0)
                return 0;
        for (size_t i = 0; i < n_placements; i++)
                placements[i].object = UNPLACED;

        int r = add_mirrors(layout, occupied, placements, n_placements);
        if (r == 0)
                r = pack_the_rest(layout, placements, n_placements);
        if (r < 0)
                layout_deinit(layout);
        return r;
}

void layout_deinit(struct layout *layout)
{
        for (size_t i = 0; i < layout->n_files; i++)
                free(layout->files[i].members);
        free(layout->files);
        *layout = (struct layout){ 0 };
}
