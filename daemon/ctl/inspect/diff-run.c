/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-run.h"

#include "base/alloc.h"
#include "base/log.h"
#include "ctl/query/captures.h"
#include "disasm/name.h"

int diff_run_init(struct diff_run *run, const char *capture)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };
        struct method_facts facts;

        int r = capture_open(capture, &run->history);
        if (r == 0)
                r = method_list_init(&list, run->history);
        if (r != 0)
                return r;

        run->compilations = xcalloc(list.n_methods, sizeof(*run->compilations));
        exit_unless_allocated(symbols_init(&run->symbols, run->history) == 0);

        for (size_t i = 0; i < list.n_methods; i++) {
                r = method_read(&list.methods[i], run->history, &facts);
                if (r < 0)
                        return r;
                run->compilations[run->n_compilations++] = (struct compilation){
                        .version = list.methods[i].first,
                        .name = facts.function.name,
                        .code = facts.function.code,
                        .statistics = facts.statistics,
                };
        }
        return 0;
}

void diff_run_deinit(struct diff_run *run)
{
        free(run->compilations);
        symbols_deinit(&run->symbols);
        history_free(run->history);
}

int diff_run_list(const struct diff_run *run, const struct compilation *compilation,
                  struct listing *ret_listing)
{
        int r = listing_init(ret_listing, run->history, compilation->version, false);

        if (r < 0)
                log_error("cannot disassemble %s in %s: %s", (const char *)compilation->name.data,
                          run->history->path, listing_strerror(r));
        return r;
}

static int walk_diffable(const struct diff_run *run, const struct compilation *compilation,
                         void (*take)(struct bytes line, void *userdata), void *userdata)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };

        int r = diff_run_list(run, compilation, &listing);
        if (r < 0)
                return r;

        formatter_walk_diffable(&listing, &run->symbols, TIME_OF_VERSION, take, userdata);
        return 0;
}

static void append_line(struct bytes line, void *text)
{
        buffer_append(text, line.data, line.size);
        exit_unless_allocated(!((struct buffer *)text)->failed);
}

int diff_run_text(const struct diff_run *run, const struct compilation *compilation,
                  struct buffer *text)
{
        return walk_diffable(run, compilation, append_line, text);
}

static void hash_line(struct bytes line, void *userdata)
{
        uint64_t *hash = userdata;

        *hash = bytes_hash_more(*hash, line);
}

static int take_digest(struct diff_run *run, struct compilation *compilation)
{
        uint64_t hash = BYTES_HASH_START;

        if (!run->compares_code || compilation->digest != 0)
                return 0;

        int r = walk_diffable(run, compilation, hash_line, &hash);
        if (r == 0)
                compilation->digest = hash | 1;
        return r;
}

int diff_run_changed(struct diff_run *a, struct diff_run *b, struct compilation *compilation)
{
        struct compilation *partner = compilation->partner;

        if (compilation->version->size != partner->version->size)
                return 1;
        /* Equal bytes may yet call another function, but only disassembly would tell. */
        if (!compilation->chosen && !partner->chosen && compilation->code.size > 0 &&
            compilation->code.size == partner->code.size &&
            memcmp(compilation->code.data, partner->code.data, partner->code.size) == 0)
                return 0;

        int r = take_digest(a, compilation);
        if (r == 0)
                r = take_digest(b, partner);
        return r < 0 ? r : compilation->digest != partner->digest;
}

static int by_index(const struct compilation *a, const struct compilation *b)
{
        return compare_u64(a->statistics.method_index, b->statistics.method_index);
}

static int by_name_and_tier(const struct compilation *a, const struct compilation *b)
{
        return name_compare_diffable(a->name, b->name)
                       ?: strcmp(a->statistics.opt_level, b->statistics.opt_level);
}

static int by_code(const struct compilation *a, const struct compilation *b)
{
        int order = by_name_and_tier(a, b) ?: compare_u64(a->version->size, b->version->size);

        return order ?: compare_u64(a->digest, b->digest);
}

static bool index_holds(const struct compilation *a, const struct compilation *b)
{
        return a->statistics.method_index != 0 && name_compare_diffable(a->name, b->name) == 0;
}

/* One round of pairing, among those that have no partner yet. Equals pair off in their order. */
struct round {
        int (*compare)(const struct compilation *a, const struct compilation *b);
        bool (*accept)(const struct compilation *a, const struct compilation *b); /* or NULL */
        bool unique_only;
        bool needs_digests;
};

struct queue {
        struct compilation **items;
        size_t n_items;
        size_t next;
};

static void queue_deinit(struct queue *queue)
{
        free(queue->items);
}

static int compare_items(const void *left, const void *right, void *userdata)
{
        struct compilation *const *a = left, *const *b = right;
        const struct round *round = userdata;

        return round->compare(*a, *b) ?: (*a > *b) - (*a < *b);
}

static int queue_init(struct queue *queue, struct diff_run *run, const struct round *round)
{
        int r = 0;

        queue->items = xcalloc(run->n_compilations, sizeof(struct compilation *));
        for (size_t i = 0; i < run->n_compilations; i++)
                if (!run->compilations[i].partner)
                        queue->items[queue->n_items++] = &run->compilations[i];
        for (size_t i = 0; r == 0 && round->needs_digests && i < queue->n_items; i++)
                r = take_digest(run, queue->items[i]);
        qsort_r(queue->items, queue->n_items, sizeof(struct compilation *), compare_items,
                (void *)round);
        return r;
}

static bool queue_next_is_unique(const struct queue *queue, const struct round *round)
{
        struct compilation *const *item = &queue->items[queue->next];

        return (queue->next == 0 || round->compare(item[-1], item[0]) != 0) &&
               (queue->next + 1 == queue->n_items || round->compare(item[0], item[1]) != 0);
}

static int round_play(const struct round *round, struct diff_run *run_a, struct diff_run *run_b)
{
        CLEANUP(queue_deinit) struct queue a = { 0 };
        CLEANUP(queue_deinit) struct queue b = { 0 };

        int r = queue_init(&a, run_a, round);
        if (r == 0)
                r = queue_init(&b, run_b, round);

        while (r == 0 && a.next < a.n_items && b.next < b.n_items) {
                struct compilation *left = a.items[a.next], *right = b.items[b.next];
                int order = round->compare(left, right);

                if (order == 0 && (!round->accept || round->accept(left, right)) &&
                    (!round->unique_only ||
                     (queue_next_is_unique(&a, round) && queue_next_is_unique(&b, round)))) {
                        left->partner = right;
                        right->partner = left;
                }
                a.next += order <= 0;
                b.next += order >= 0;
        }
        return r;
}

int diff_run_pair(struct diff_run *a, struct diff_run *b)
{
        static const struct round rounds[] = {
                { by_index, index_holds, .unique_only = true },
                /* This one only spares most methods the disassembly of the next. */
                { by_name_and_tier, .unique_only = true },
                { by_code, .needs_digests = true },
                { by_name_and_tier, .unique_only = false },
        };
        int r = 0;

        for (size_t i = 0; r == 0 && i < N_ELEMENTS(rounds); i++)
                r = round_play(&rounds[i], a, b);
        return r;
}
