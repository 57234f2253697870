/* SPDX-License-Identifier: MIT */
#include "server/capture/code.h"

#include "store/dumpwrite.h"

/* Neighbours then merge, though there is padding between them. */
#define STALE_GRAIN UINT64_C(256)

#define PLACEHOLDER_MAX MIB
#define PLACEHOLDER_MAX_AT_CAP (4 * KIB)
#define PLACEHOLDERS_PER_BATCH (4 * MIB)

/* What a function takes in the two files besides its code and tables, with the shortest name. */
#define FUNCTION_OVERHEAD                                                                          \
        (sizeof(struct dump_record) + sizeof(struct dump_load) + 2 +                               \
         sizeof(struct sidecar_entry_header) + sizeof(struct sidecar_load))

static void note_stale(struct code *code, uint64_t start, uint64_t end)
{
        (void)rangemap_cover(&code->stale, start & -STALE_GRAIN,
                             max_u64(end, align_up(end, STALE_GRAIN)));
}

static void note_unmasked(struct code *code, uint64_t start, uint64_t end)
{
        if (!code_is_masked(code)) {
                start = min_u64(start, code->unmasked.start);
                end = max_u64(end, code->unmasked.end);
        }
        code->unmasked = (struct range){ .start = start, .end = end };
}

static int on_began(void *userdata, enum layer layer, struct range *range, const struct fact *fact)
{
        struct code *code = userdata;

        range->value = code->locator;
        if (layer == LAYER_GAPS)
                note_unmasked(code, range->start, range->end);
        else
                code->largest = max_u64(code->largest, range->end - range->start);
        return 0;
}

static void on_ended(void *userdata, enum layer layer, const struct range *range, uint64_t time)
{
        struct code *code = userdata;

        /* A name that is only replaced leaves nothing stale, and is by far the most common case. */
        if (layer == LAYER_FUNCTIONS &&
            (range->start != code->incoming.start || range->end != code->incoming.end))
                note_stale(code, range->start, range->end);
}

void code_init(struct code *code, struct journal *journal)
{
        static const struct model_observer observer = { on_began, on_ended };

        *code = (struct code){ .journal = journal,
                               .model = { .observer = &observer, .userdata = code } };
}

void code_deinit(struct code *code)
{
        model_deinit(&code->model);
        rangemap_deinit(&code->stale);
}

static int apply_gap(struct code *code, uint64_t address, uint64_t size, uint64_t time)
{
        struct fact gap = fact_gap(address, size, time, time);

        return model_apply(&code->model, &gap);
}

static int restore_version(struct code *code, const struct history *history,
                           const struct version *version)
{
        struct fact load = { version->begin, version->address, .size = version->size };

        if (history_is_borrowed(version) && version->revision == 0)
                return 0;
        if (version->end != TIME_NEVER) {
                note_stale(code, version->address, version->address + version->size);
                return 0;
        }
        return history_find_records(history, version, &code->locator)
                       ? model_apply(&code->model, &load)
                       : apply_gap(code, load.address, load.size, load.time);
}

int code_restore(struct code *code, const struct history *history)
{
        const struct timeline *timeline = &history->timeline;
        struct bytes entries = history->files.entries;
        struct fact fact;
        int r = 0;

        for (size_t i = 0; r == 0 && i < timeline->n_gaps; i++)
                if (timeline->gaps[i].end == TIME_NEVER)
                        r = apply_gap(code, timeline->gaps[i].address, timeline->gaps[i].size,
                                      timeline->gaps[i].begin);
        code->unmasked = (struct range){ 0 };
        for (size_t i = 0; r == 0 && i < timeline->n_versions; i++)
                r = restore_version(code, history, &timeline->versions[i]);

        /* The history leaves inherited copies out until they are complete. */
        for (struct sidecar_entry entry;
             r == 0 && history->ancestor && sidecar_take_entry(&entries, &entry);) {
                code->locator = sidecar_entry_offset(&entry, history->files.sidecar.data);
                if (entry.type == SIDECAR_LOAD && entry.detail == ORIGIN_INHERITED &&
                    sidecar_take_fact(&entry, &fact))
                        r = model_apply(&code->model, &fact);
        }
        return r;
}

/* perf maps an unwind table after the code, over any function there but one that is moving away. */
static bool is_tail_free(const struct code *code, const struct function *function,
                         const struct range *leaving)
{
        uint64_t start = function->address + function->code.size;
        uint64_t end = start + dump_tail_size(function);
        const struct range *other;

        for (uint64_t at = start;
             (other = rangemap_first_in(&code->model.layers[LAYER_FUNCTIONS], at, end));
             at = other->end)
                if (other != leaving && other->start >= start)
                        return false;
        return end > start;
}

static void add_records(struct code *code, enum sidecar_type type, const struct fact *fact,
                        const struct function *function, const struct range *leaving)
{
        code->locator = writer_add_function(
                &code->journal->writer, function,
                (struct writer_stamp){ type, fact->detail, fact->time, code->dump_time,
                                       is_tail_free(code, function, leaving) });
}

/* Adds a function that is in the files to the dump again, as `fact` leaves it. */
static int restate(struct code *code, const struct range *live, const struct fact *fact,
                   const struct function *patch)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        uint64_t size = live->end - live->start;
        struct function function;

        /* Before the work of reading it back. */
        int r = quota_admit(&code->journal->quota, size + FUNCTION_OVERHEAD)
                        ?: writer_read_function(&code->journal->writer, live->value, &storage,
                                                &function);
        if (r != 0)
                return r;
        if (function.code.size != size)
                return -EBADMSG;

        if (fact->type == FACT_MOVE)
                function.address = fact->target;
        if (fact->type == FACT_PATCH && patch)
                buffer_set(&storage,
                           (size_t)(function.code.data - storage.data) + fact->address -
                                   live->start,
                           patch->code.data, fact->size);
        add_records(code, SIDECAR_RESTATED, fact, &function, live);
        return 0;
}

/* Adds all that the fact takes, or nothing. */
static int add(struct code *code, const struct fact *fact, const struct function *function)
{
        struct journal *journal = code->journal;
        struct writer_mark mark = writer_mark(&journal->writer);
        const struct range *subject = NULL;
        int r = 0;

        if (fact->type == FACT_LOAD) {
                add_records(code, SIDECAR_LOAD, fact, function, NULL);
        } else if (fact->type == FACT_MOVE) {
                struct sidecar_move move = { fact->time, fact->address, fact->target,
                                             model_move_size(&code->model, fact) };

                writer_add(&journal->writer, SIDECAR_MOVE, 0, &move, sizeof(move));
        } else {
                sidecar_append_fact(&journal->writer.batch->sidecar, fact,
                                    function ? function->code.data : NULL);
        }
        if (fact->type == FACT_MOVE || fact->type == FACT_PATCH)
                subject = model_subject(&code->model, fact);
        if (subject)
                r = restate(code, subject, fact, function);
        if (r < 0)
                writer_take_back(&journal->writer, mark);
        return r ?: quota_admit_since(&journal->quota, mark);
}

/* The dump has a late function after those that replaced it, so they take their places back. */
static void restate_later(struct code *code, uint64_t start, uint64_t end, uint64_t time)
{
        const struct range *live;

        for (; (live = rangemap_first_in(&code->model.layers[LAYER_FUNCTIONS], start, end));
             start = live->end)
                if (live->time > time &&
                    restate(code, live, &(struct fact){ .time = time }, NULL) < 0)
                        return;
}

static int apply(struct code *code, const struct fact *fact)
{
        bool is_move = fact->type == FACT_MOVE, late = fact->time < code->journal->latest;
        uint64_t start = is_move ? fact->target : fact->address;
        uint64_t end = sum_u64(start, is_move ? model_move_size(&code->model, fact) : fact->size);

        code->journal->latest = max_u64(code->journal->latest, fact->time);
        if (fact->type == FACT_LOAD && !late &&
            !rangemap_first_in(&code->model.layers[LAYER_GAPS], start, end))
                code->incoming = (struct range){ .start = start, .end = end };
        int r = model_apply(&code->model, fact);
        code->incoming = (struct range){ 0 };
        if (is_move || fact->type == FACT_LOAD) {
                if (late)
                        restate_later(code, start, end, fact->time);
                /* It may have come within a gap's window. */
                if (rangemap_first_in(&code->model.layers[LAYER_GAPS], start, end))
                        note_unmasked(code, start, end);
        }
        if (!code_is_masked(code))
                code_mask(code);

        /* Short of memory it is stored all the same, and only the dump may suffer. */
        return r == -ENOENT ? r : 0;
}

int code_store(struct code *code, const struct fact *fact, const struct function *function)
{
        int r = add(code, fact, function);
        if (r == 0)
                return apply(code, fact);
        code_lose(code, fact);
        return r;
}

int code_inherit(struct code *code, const struct fact *load, const struct function *function)
{
        return add(code, load, function) ?: apply(code, load);
}

/* Returns how many gaps the fact leaves. `move_size` is 0 if it is not known. */
static size_t find_gaps(const struct code *code, const struct fact *fact, uint64_t move_size,
                        struct fact gaps[2])
{
        bool has_range = fact->type != FACT_MOVE && fact->type != FACT_UNLOAD;

        gaps[0] = fact_gap(fact->address, has_range ? fact->size : 1, fact->time,
                           fact->type == FACT_GAP ? fact->until : fact->time);
        gaps[1] = fact_gap(fact->target, move_size ?: code->largest ?: 1, fact->time, fact->time);
        return fact->type == FACT_MOVE ? 2 : gaps[0].size > 0;
}

void code_lose(struct code *code, const struct fact *fact)
{
        uint64_t move_size = fact->type == FACT_MOVE ? model_move_size(&code->model, fact) : 0;
        struct fact gaps[2];

        for (size_t i = find_gaps(code, fact, move_size, gaps); i-- > 0;) {
                journal_add_gap(code->journal, &gaps[i]);
                model_apply(&code->model, &gaps[i]);
        }
        code_mask(code);
}

static void lose_entry(struct code *code, struct sidecar_entry entry)
{
        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        uint64_t move_size = SIDECAR_BODY(&entry, struct sidecar_move).size;
        struct fact fact, gaps[2];

        /* Of these, only the dump has lost anything. */
        if (entry.type == SIDECAR_RESTATED ||
            (entry.type == SIDECAR_LOAD && entry.detail == ORIGIN_INHERITED)) {
                apply_gap(code, load.address, load.code_size, load.time);
                note_stale(code, load.address, load.address + load.code_size);
                note_unmasked(code, load.address, load.address + load.code_size);
                return;
        }
        while (sidecar_take_fact(&entry, &fact) && fact.type != FACT_REGION) {
                for (size_t i = find_gaps(code, &fact, move_size, gaps); i-- > 0;) {
                        journal_keep_gap(code->journal, &gaps[i]);
                        model_apply(&code->model, &gaps[i]);
                }
        }
}

void code_lose_batch(struct code *code, const struct buffer *entries)
{
        struct bytes rest = { entries->data, entries->size };
        struct fact all = fact_gap_everywhere(code->journal->latest, code->journal->latest);

        for (struct sidecar_entry entry; sidecar_take_entry(&rest, &entry);)
                lose_entry(code, entry);
        if (entries->failed) {
                journal_keep_gap(code->journal, &all);
                model_apply(&code->model, &all);
        }
}

static bool add_placeholder(struct code *code, uint64_t address, uint64_t size)
{
        CLEANUP(freep) uint8_t *zeros = NULL;
        struct function function = {
                .address = address,
                .name = { (const uint8_t *)DUMP_PLACEHOLDER, sizeof(DUMP_PLACEHOLDER) - 1 },
        };

        if (!quota_overdraw(&code->journal->quota, size + function.name.size + FUNCTION_OVERHEAD) ||
            !(zeros = calloc(1, size)))
                return false;
        function.code = (struct bytes){ zeros, size };
        add_records(code, SIDECAR_RESTATED, &(struct fact){ 0 }, &function, NULL);
        return true;
}

void code_mask(struct code *code)
{
        struct range *todo = &code->unmasked;
        const struct range *gap, *stale;

        while ((gap = rangemap_first_in(&code->model.layers[LAYER_GAPS], todo->start, todo->end))) {
                todo->start = max_u64(todo->start, gap->start);
                stale = rangemap_first_in(&code->stale, todo->start, gap->end);
                if (!stale) {
                        todo->start = gap->end;
                        continue;
                }

                uint64_t start = max_u64(todo->start, stale->start);
                uint64_t size =
                        min_u64(min_u64(gap->end, stale->end) - start,
                                quota_is_stopped(&code->journal->quota) ? PLACEHOLDER_MAX_AT_CAP
                                                                        : PLACEHOLDER_MAX);
                if (writer_pending(&code->journal->writer) > PLACEHOLDERS_PER_BATCH ||
                    !add_placeholder(code, start, size))
                        return;
                (void)rangemap_cut(&code->stale, *stale, start, start + size);
                todo->start = start + size;
        }
        todo->start = todo->end;
}
