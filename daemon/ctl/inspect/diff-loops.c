/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-loops.h"

#include "base/alloc.h"
#include "disasm/rows.h"

/* HotSpot's stubs have a jump to itself where the target is still to be patched in. */
static bool is_placeholder(const struct listing *listing, const struct loop *loop)
{
        const struct instruction *first =
                &listing->instructions[listing->blocks[loop->block].first];

        return first->flow == FLOW_JUMP && first->size == loop->size;
}

static int list_loops(const struct diff_run *run, const struct compilation *compilation,
                      struct listing *ret_listing)
{
        size_t kept = 0;

        int r = diff_run_list(run, compilation, false, ret_listing);
        for (size_t i = 0; r == 0 && i < ret_listing->n_loops; i++)
                if (!is_placeholder(ret_listing, &ret_listing->loops[i]))
                        ret_listing->loops[kept++] = ret_listing->loops[i];
        ret_listing->n_loops = kept;
        return r;
}

DEFINE_COMPARE(compare_sizes, struct loop, size)

static bool size_is_unique(const struct listing *sorted, const struct loop *loop)
{
        return (loop == sorted->loops || loop[-1].size != loop->size) &&
               (loop + 1 == sorted->loops + sorted->n_loops || loop[1].size != loop->size);
}

/* Where loops came or went, order proves nothing, and only a size of its own identifies one. */
static const struct loop *find_by_size(const struct listing *own, const struct listing *other,
                                       const struct loop *loop)
{
        const struct loop *found =
                bsearch(loop, other->loops, other->n_loops, sizeof(*loop), compare_sizes);

        return found && size_is_unique(own, loop) && size_is_unique(other, found) ? found : NULL;
}

int shifted_loops_find(struct shifted_loops *found, struct diff_run *a, struct diff_run *b,
                       const struct compilation *compilation, bool changed)
{
        CLEANUP(listing_deinit) struct listing before = { 0 };
        CLEANUP(listing_deinit) struct listing after = { 0 };
        const struct version *version_a = compilation->version;
        const struct version *version_b = compilation->partner->version;

        if (!a->compares_code || compilation->code_unknown || compilation->partner->code_unknown ||
            compilation->is_buffer ||
            (!changed && (version_a->address - version_b->address) % CHUNK_LARGE == 0))
                return 0;

        int r = list_loops(a, compilation, &before);
        if (r == 0 && before.n_loops > 0)
                r = list_loops(b, compilation->partner, &after);
        if (r < 0 || after.n_loops == 0)
                return r;

        bool in_order = before.n_loops == after.n_loops;
        if (!in_order) {
                qsort(before.loops, before.n_loops, sizeof(*before.loops), compare_sizes);
                qsort(after.loops, after.n_loops, sizeof(*after.loops), compare_sizes);
        }
        for (size_t i = 0; i < before.n_loops; i++) {
                const struct loop *old = &before.loops[i];
                const struct loop *new =
                        in_order ? &after.loops[i] : find_by_size(&before, &after, old);

                if (new && (old->address - new->address) % CHUNK_LARGE != 0)
                        XAPPEND(found->loops, found->n_loops,
                                (struct shifted_loop){ compilation, *old, *new });
        }
        return 0;
}

/* The loop whose span grew by the greater factor comes first: tight loops feel it most. */
static int compare_growth(const struct shifted_loop *x, const struct shifted_loop *y, uint64_t unit)
{
        return compare_u64(loop_chunks(&y->b, unit) * loop_chunks(&x->a, unit),
                           loop_chunks(&x->b, unit) * loop_chunks(&y->a, unit));
}

static int compare_shifts(const void *left, const void *right)
{
        const struct shifted_loop *x = left, *y = right;
        int order = compare_growth(x, y, CHUNK_LARGE) ?: compare_growth(x, y, CHUNK_SMALL);

        return order ?: compare_u64(x->a.address, y->a.address);
}

static void output_loop(struct output *output, const char *key, const struct loop *loop)
{
        output_begin_object(output, key);
        output_address(output, "address", NULL, loop->address);
        output_count(output, "offset", NULL, loop->offset);
        output_count(output, "size", NULL, loop->size);
        output_count(output, "start_mod_64", NULL, loop->address % CHUNK_LARGE);
        output_count(output, "chunks_32", NULL, loop_chunks(loop, CHUNK_SMALL));
        output_count(output, "chunks_64", NULL, loop_chunks(loop, CHUNK_LARGE));
        output_end(output);
}

static void output_pair(struct output *output, const char *label, uint64_t a, uint64_t b)
{
        output_count(output, NULL, label, a);
        if (a != b)
                output_remark(output, " -> %ju", (uintmax_t)b);
}

void shifted_loops_output(struct shifted_loops *found, bool only_sampled, struct output *output)
{
        ARRAY_SORT(found->loops, found->n_loops, compare_shifts);

        output_begin_table(output, "loops");
        for (size_t i = 0; i < found->n_loops; i++) {
                const struct compilation *compilation = found->loops[i].compilation;
                const struct loop *a = &found->loops[i].a, *b = &found->loops[i].b;

                if (only_sampled && compilation->measure.self.samples +
                                                    compilation->partner->measure.self.samples ==
                                            0)
                        continue;
                output_begin_row(output);
                output_address(output, NULL, "LOOP IN B", b->address);
                output_pair(output, "BYTES", a->size, b->size);
                output_pair(output, "START MOD 64", a->address % CHUNK_LARGE,
                            b->address % CHUNK_LARGE);
                output_pair(output, "32B CHUNKS", loop_chunks(a, CHUNK_SMALL),
                            loop_chunks(b, CHUNK_SMALL));
                output_pair(output, "64B CHUNKS", loop_chunks(a, CHUNK_LARGE),
                            loop_chunks(b, CHUNK_LARGE));
                output_text(output, "name", "NAME", (const char *)compilation->partner->name.data);
                output_loop(output, "a", a);
                output_loop(output, "b", b);
                output_end(output);
        }
        output_end(output);
}
