/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-run.h"

#include "base/alloc.h"
#include "base/log.h"
#include "disasm/name.h"
#include "store/versions.h"

const char *change_name(enum change change)
{
        static const char *const names[CHANGE_COUNT] = { "added", "removed", "changed", "unchanged",
                                                         "unknown" };

        return names[change];
}

int diff_run_init(struct diff_run *run, const char *operand, struct subject_choice choice)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };
        CLEANUP(heat_deinit) struct heat heat = { 0 };
        struct method_facts facts;

        int r = subject_init(&run->subject, operand, choice, HISTORY_WHOLE);
        run->history = run->subject.history;
        if (r == 0)
                r = method_list_init(&list, run->history);
        if (r != 0)
                return r;

        heat_init(&heat, &run->subject);
        CLEANUP(freep) struct measure *measures = heat_of_methods(&heat, &list);
        run->compilations = xcalloc(list.n_methods, sizeof(*run->compilations));
        exit_unless_allocated(symbols_init(&run->symbols, run->history) == 0);

        for (size_t i = 0; i < list.n_methods; i++) {
                r = method_read(&list.methods[i], run->history, &facts);
                if (r < 0)
                        return r;

                struct hotspot_frame frame = hotspot_frame_of(run->history, &facts.function);
                run->compilations[run->n_compilations++] = (struct compilation){
                        .version = list.methods[i].first,
                        .name = facts.function.name,
                        .code = facts.function.code,
                        .statistics = facts.statistics,
                        .measure = measures[i],
                        .code_unknown = facts.function.code_unknown,
                        .hotspot = frame.kind,
                        .is_buffer = hotspot_is_buffer(&frame, &facts.function),
                };
        }
        return 0;
}

void diff_run_deinit(struct diff_run *run)
{
        free(run->compilations);
        symbols_deinit(&run->symbols);
        subject_deinit(&run->subject);
}

int diff_run_list(const struct diff_run *run, const struct compilation *compilation, bool diffable,
                  struct listing *ret_listing)
{
        int r = (diffable ? listing_init_diffable : listing_init)(ret_listing, run->history,
                                                                  compilation->version, false);

        if (r < 0)
                log_error("cannot disassemble %s in %s: %s", (const char *)compilation->name.data,
                          run->history->path, subject_strerror(&run->subject, r));
        return r;
}

/* The Java method that a call had been linked to when its caller was reported; or nothing. */
static struct bytes find_callee(const struct diff_run *run, const struct listing *listing,
                                const struct instruction *call)
{
        const struct version *callee =
                listing_mark(listing, call) == MARK_BOUND_CALL
                        ? symbols_find(&run->symbols, call->target, listing->version->begin).version
                        : NULL;
        struct function function;

        return callee && history_read_without_lines(run->history, callee, &function) == 0 &&
                               hotspot_frame_of(run->history, &function).kind == HOTSPOT_COMPILED
                       ? function.name
                       : (struct bytes){ 0 };
}

static void listings_deinit(struct listing (*listings)[2])
{
        listing_deinit(&(*listings)[0]);
        listing_deinit(&(*listings)[1]);
}

/*
 * Whether a JVM has linked a call yet is chance, so diffable code names no callee. Those are
 * unmasked that are known in both runs and differ. Returns whether there are any, or an error.
 */
static int list_pair(const struct diff_run *const runs[2], const struct compilation *const pair[2],
                     struct listing ret_listings[2])
{
        struct listing *a = &ret_listings[0], *b = &ret_listings[1];
        int r = 0;

        for (size_t i = 0; r == 0 && i < 2; i++)
                r = pair[i] ? diff_run_list(runs[i], pair[i], true, &ret_listings[i]) : 0;
        for (size_t i = 0;
             r >= 0 && a->n_instructions == b->n_instructions && i < a->n_instructions; i++) {
                struct bytes old = find_callee(runs[0], a, &a->instructions[i]);
                struct bytes new = find_callee(runs[1], b, &b->instructions[i]);

                if (old.size > 0 && new.size > 0 && name_compare_diffable(old, new) != 0) {
                        a->marks[a->instructions[i].offset] = MARK_NONE;
                        b->marks[b->instructions[i].offset] = MARK_NONE;
                        r = 1;
                }
        }
        return r;
}

static void append_line(struct bytes line, void *text)
{
        buffer_append(text, line.data, line.size);
        exit_unless_allocated(!((struct buffer *)text)->failed);
}

int diff_run_texts(const struct diff_run *const runs[2], const struct compilation *const pair[2],
                   struct buffer *const texts[2])
{
        CLEANUP(listings_deinit) struct listing listings[2] = { 0 };

        int r = list_pair(runs, pair, listings);
        if (r < 0)
                return r;

        for (size_t i = 0; i < 2; i++)
                if (pair[i])
                        formatter_walk_diffable(&listings[i], &runs[i]->symbols, TIME_OF_VERSION,
                                                append_line, texts[i]);
        return 0;
}

static void hash_line(struct bytes line, void *userdata)
{
        uint64_t *hash = userdata;

        *hash = bytes_hash_more(*hash, line);
}

static bool has_comparable_code(const struct diff_run *run, const struct compilation *compilation)
{
        return run->compares_code && !compilation->is_buffer && !compilation->code_unknown;
}

static int take_digest(struct diff_run *run, struct compilation *compilation)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };
        uint64_t hash = BYTES_HASH_START;

        if (!has_comparable_code(run, compilation) || compilation->digest != 0)
                return 0;

        int r = diff_run_list(run, compilation, true, &listing);
        if (r < 0)
                return r;

        formatter_walk_diffable(&listing, &run->symbols, TIME_OF_VERSION, hash_line, &hash);
        compilation->digest =
                (hash ^ (listing.layout_varies ? 0 : (uint64_t)compilation->version->size << 1)) |
                1;
        return 0;
}

int diff_run_compare(struct diff_run *a, struct diff_run *b, struct compilation *compilation,
                     struct compilation *partner)
{
        CLEANUP(listings_deinit) struct listing listings[2] = { 0 };
        bool resized = compilation->version->size != partner->version->size;
        bool is_java = compilation->hotspot == HOTSPOT_COMPILED;

        if (a->compares_code && !resized && (compilation->code_unknown || partner->code_unknown))
                return CHANGE_UNKNOWN;
        if (!has_comparable_code(a, compilation) || !has_comparable_code(b, partner) ||
            (resized && !is_java))
                return resized ? CHANGE_CHANGED : CHANGE_UNCHANGED;
        /* Equal bytes may yet call another function, but only disassembly would tell. */
        if (!compilation->chosen && !partner->chosen && !resized && compilation->code.size > 0 &&
            compilation->code.size == partner->code.size &&
            memcmp(compilation->code.data, partner->code.data, partner->code.size) == 0)
                return CHANGE_UNCHANGED;

        int r = take_digest(a, compilation) ?: take_digest(b, partner);
        if (r == 0)
                r = compilation->digest != partner->digest;
        if (r == 0 && is_java)
                r = list_pair((const struct diff_run *[]){ a, b },
                              (const struct compilation *[]){ compilation, partner }, listings);
        return r < 0 ? r : r ? CHANGE_CHANGED : CHANGE_UNCHANGED;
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
        return by_name_and_tier(a, b)
                       ?: compare_u64(a->digest ?: a->version->size, b->digest ?: b->version->size);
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
