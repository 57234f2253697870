/* SPDX-License-Identifier: MIT */
#include "inject/inlined.h"

#include <search.h>

#include "base/alloc.h"
#include "inject/tables.h"

/* A frame is at the second, since other readers than perf take 1 from each caller's address. */
static const uint8_t position_bytes[] = { 0xcc, 0xcc };

/* A function that was inlined, anywhere. */
struct callee {
        const char *name;
        size_t number;
        struct line *positions; /* those that chains have */
        size_t n_positions;
        struct buffer code, lines;
};

static void callee_free(void *pointer)
{
        struct callee *callee = pointer;

        free(callee->positions);
        buffer_deinit(&callee->code);
        buffer_deinit(&callee->lines);
        free(callee);
}

void inlined_deinit(struct inlined *inlined)
{
        tables_forget(&inlined->versions);
        tdestroy(inlined->names, callee_free);
        free(inlined->callees);
        free(inlined->placements);
        objects_deinit(&inlined->objects);
}

const struct rangemap *inlined_outermost(const struct inlined *inlined,
                                         const struct version *version)
{
        const struct tables *tables = tables_find(&inlined->versions, version);

        return tables && rangemap_next(&tables->outermost, 0) ? &tables->outermost : NULL;
}

static int compare_callees(const void *left, const void *right)
{
        const struct callee *a = left, *b = right;

        return strcmp(a->name, b->name);
}

static struct callee *find_callee(struct inlined *inlined, const char *name)
{
        struct callee key = { name, .number = inlined->n_callees };
        struct callee **known = tfind(&key, &inlined->names, compare_callees);

        if (known)
                return *known;

        struct callee *callee = xcalloc(1, sizeof(*callee));
        *callee = key;
        exit_unless_allocated(tsearch(callee, &inlined->names, compare_callees));
        /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
        XAPPEND(inlined->callees, inlined->n_callees, callee);
        return callee;
}

static uint64_t address_of(struct inlined *inlined, const char *name, struct line position)
{
        struct callee *callee = find_callee(inlined, name);
        size_t at = 0;

        while (at < callee->n_positions && (callee->positions[at].line != position.line ||
                                            strcmp(callee->positions[at].file, position.file) != 0))
                at++;
        if (at == callee->n_positions)
                XAPPEND(callee->positions, callee->n_positions, position);
        return INLINED_ADDRESS +
               (inlined->placements ? inlined->placements[callee->number].offset : 0) +
               at * sizeof(position_bytes) + 1;
}

/* Returns how many frames the address stands for. The last is that of the compiled function. */
static size_t expand_frame(struct inlined *inlined, const struct process *process, uint64_t time,
                           uint64_t address, bool is_leaf, uint64_t *ret_addresses)
{
        struct frame frame = symbolize(process, time, address);
        struct position positions[INLINE_DEPTH_MAX + 1];

        ret_addresses[0] = address;
        if (!frame.version)
                return 1;

        const struct history *history = frame.image->source->history;
        struct tables *tables = tables_get(&inlined->versions, history, frame.version);
        uint64_t start = code_address(history, frame.version->address);
        uint64_t offset = is_leaf ? tables_leaf_offset(tables, address - start) : address - start;
        uint32_t innermost = inlines_find(&tables->inlines, offset);
        if (innermost == 0)
                return 1;

        size_t count = tables_positions(tables, offset, positions) - 1;
        for (size_t i = 0; i < count; i++)
                ret_addresses[i] = address_of(inlined, positions[i].callee, positions[i].line);

        /* An instruction's first byte keeps the innermost line, for the sample and to annotate. */
        offset += is_leaf && inlines_find(&tables->inlines, offset + 1) == innermost;
        xrangemap_cover(&tables->outermost, offset, offset + 1);
        ret_addresses[count] = start + offset;
        return count + 1;
}

void inlined_expand(struct inlined *inlined, const struct process *process, uint64_t time,
                    struct chain *chain)
{
        uint64_t addresses[CHAIN_FRAMES_MAX + INLINE_DEPTH_MAX + 1];
        size_t count = 0;

        if (process->n_images == 0)
                return;
        for (size_t taken = 0; taken < chain->count; taken++) {
                size_t more = expand_frame(inlined, process, time, chain->addresses[taken],
                                           taken == 0, addresses + count);

                if (count + more > CHAIN_FRAMES_MAX) {
                        chain->end = UNWOUND_PAST_COPY;
                        break;
                }
                count += more;
        }
        memcpy(chain->addresses, addresses, count * sizeof(*addresses));
        chain->count = count;
}

static struct function make_function(struct callee *callee, uint64_t address)
{
        for (size_t i = 0; i < callee->n_positions; i++) {
                const struct line *position = &callee->positions[i];
                struct dump_line entry = { callee->code.size, .line = position->line };

                buffer_append(&callee->lines, &entry, sizeof(entry));
                buffer_append(&callee->lines, position->file, strlen(position->file) + 1);
                buffer_append(&callee->code, position_bytes, sizeof(position_bytes));
        }
        exit_unless_allocated(!callee->code.failed && !callee->lines.failed);
        return (struct function){ address, bytes_of_string(callee->name),
                                  buffer_bytes(&callee->code),
                                  .lines = buffer_bytes(&callee->lines) };
}

int inlined_write(struct inlined *inlined, const struct objects_request *request,
                  struct error *error)
{
        uint64_t address = INLINED_ADDRESS + LAYOUT_HEADERS_SIZE;

        if (inlined->n_callees == 0)
                return 0;
        inlined->placements = xcalloc(inlined->n_callees, sizeof(*inlined->placements));
        for (size_t i = 0; i < inlined->n_callees; i++) {
                inlined->placements[i].function = make_function(inlined->callees[i], address);
                address += inlined->placements[i].function.code.size;
        }

        /* Functions without unwind tables all go into one file. */
        int r = objects_init(&inlined->objects, request, inlined->placements, inlined->n_callees,
                             error);
        inlined->mapping.address = INLINED_ADDRESS;
        for (size_t i = 0; i < inlined->n_callees; i++) {
                const struct placement *it = &inlined->placements[i];

                inlined->mapping.size =
                        max_u64(inlined->mapping.size, it->offset + placement_size(it));
        }
        return r;
}
