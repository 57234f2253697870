/* SPDX-License-Identifier: MIT */
#include "server/capture/code.h"

#include "base/now.h"
#include "store/dumpwrite.h"

/* Neighbours then merge, though there is padding between them. */
#define STALE_GRAIN UINT64_C(256)

#define DIGESTED_BYTES 16

#define PLACEHOLDER_MAX MIB
#define PLACEHOLDER_MAX_AT_CAP (4 * KIB)
#define PLACEHOLDERS_PER_BATCH (4 * MIB)

/* What a function takes in the two files besides its code and tables, with the shortest name. */
#define FUNCTION_OVERHEAD                                                                          \
        (sizeof(struct dump_record) + sizeof(struct dump_load) + 2 +                               \
         sizeof(struct sidecar_entry_header) + sizeof(struct sidecar_load))

void code_note_stale(struct code *code, uint64_t start, uint64_t end)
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

static void count_live(struct code *code, const struct range *function, int sign)
{
        struct stored stored = stored_unpack(function->value);
        uint64_t change = sign > 0 ? stored.bytes : -stored.bytes;

        code->live_bytes += change;
        code->bytecode_bytes += stored.bytecode ? change : 0;
}

static int on_began(void *userdata, enum layer layer, struct range *range, const struct fact *fact)
{
        struct code *code = userdata;

        if (layer == LAYER_GAPS) {
                note_unmasked(code, range->start, range->end);
                return 0;
        }
        range->value = stored_pack(code->stored);
        code->largest = max_u64(code->largest, range->end - range->start);
        count_live(code, range, 1);
        code->n_functions++;
        return 0;
}

static void on_ended(void *userdata, enum layer layer, const struct range *range, uint64_t time)
{
        struct code *code = userdata;

        if (layer != LAYER_FUNCTIONS)
                return;
        count_live(code, range, -1);
        code->journal->quota.past += stored_unpack(range->value).bytes;
        code->n_functions--;
        if (stored_unpack(range->value).bytecode)
                return;
        /* A name that is only replaced leaves nothing stale, and is by far the most common case. */
        if (range->start != code->incoming.start || range->end != code->incoming.end)
                code_note_stale(code, range->start, range->end);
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
        bursts_deinit(&code->bursts);
}

static int apply_gap(struct code *code, uint64_t address, uint64_t size, uint64_t time)
{
        struct fact gap = fact_gap(address, size, time, time);

        return model_apply(&code->model, &gap);
}

int code_adopt(struct code *code, const struct fact *fact, struct stored stored)
{
        code->stored = stored;
        return model_apply(&code->model, fact);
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

/* A word at a time, since every load pays for it. */
static uint8_t digest(const struct function *function)
{
        struct bytes name = function->name;
        uint64_t words[2][DIGESTED_BYTES / sizeof(uint64_t)], hash = 0;

        bytes_skip(&name, excess_u64(name.size, DIGESTED_BYTES));
        bytes_read_padded(name, words[0], DIGESTED_BYTES);
        bytes_read_padded(function->code, words[1], DIGESTED_BYTES);
        for (size_t i = 0; i < N_ELEMENTS(words[0]); i++)
                hash = ((hash ^ words[0][i]) * HASH_FACTOR ^ words[1][i]) * HASH_FACTOR;
        return (uint8_t)(hash % STORED_DIGEST_MAX + 1);
}

static void add_records(struct code *code, enum sidecar_type type, const struct fact *fact,
                        const struct function *function, const struct range *leaving)
{
        struct writer *writer = &code->journal->writer;
        uint64_t pending = writer_pending(writer);
        enum function_origin origin = fact->type == FACT_MOVE    ? ORIGIN_MOVED
                                      : fact->type == FACT_PATCH ? ORIGIN_PATCHED
                                                                 : fact->detail;

        code->stored.locator = writer_add_function(
                writer, function,
                (struct writer_stamp){ type, origin, fact->time, code->dump_time,
                                       is_tail_free(code, function, leaving) });
        code->stored.bytes = writer_pending(writer) - pending;
        code->stored.digest = digest(function);
        code->stored.bytecode = function->bytecode;
}

/* Compares them as they are stored, since storing mends names and sorts lines. */
static bool has_same_records(const struct writer *writer, uint64_t locator, uint64_t other,
                             struct sidecar_load *ret_load)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 }, other_storage = { 0 };
        struct sidecar_load other_load;
        struct function a, b;

        return writer_read_function(writer, locator, &storage, &a, ret_load) == 0 &&
               writer_read_function(writer, other, &other_storage, &b, &other_load) == 0 &&
               a.address == b.address && bytes_equal(a.name, b.name) &&
               bytes_equal(a.code, b.code) && bytes_equal(a.lines, b.lines) &&
               bytes_equal(a.eh_frame, b.eh_frame);
}

/* One that is there already gets only an entry, without which a late fact could displace it. */
static void add_load(struct code *code, const struct fact *fact, const struct function *function)
{
        const struct range *live = rangemap_at(&code->model.layers[LAYER_FUNCTIONS], fact->address);
        struct stored old = stored_unpack(live ? live->value : 0);
        struct writer *writer = &code->journal->writer;
        struct writer_mark mark = writer_mark(writer);
        struct sidecar_load load;

        add_records(code, SIDECAR_LOAD, fact, function, NULL);
        if (!live || old.bytecode || function->bytecode ||
            (old.digest != code->stored.digest && old.digest != 0) ||
            !has_same_records(writer, old.locator, code->stored.locator, &load))
                return;
        writer_take_back(writer, mark);
        load.time = fact->time;
        code->stored.locator = writer_add_repeat(writer, function, load, fact->detail);
}

int code_read(const struct code *code, const struct range *live, struct buffer *storage,
              struct function *ret_function)
{
        const struct burst *burst = bursts_find(&code->bursts, live);
        struct sidecar_load load;

        int r = writer_read_function(&code->journal->writer, stored_unpack(live->value).locator,
                                     storage, ret_function, &load);
        if (r != 0)
                return r;
        if (ret_function->code.size != live->end - live->start)
                return -EBADMSG;
        ret_function->address = live->start;
        if (burst)
                burst_apply(burst, storage, (size_t)(ret_function->code.data - storage->data));
        return 0;
}

/* Adds a function that is in the files to the dump again, as its burst and `fact` leave it. */
static int restate(struct code *code, const struct range *live, const struct fact *fact,
                   const struct function *patch)
{
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        /* Before the work of reading it back. */
        int r = quota_admit(&code->journal->quota, live->end - live->start + FUNCTION_OVERHEAD)
                        ?: code_read(code, live, &storage, &function);
        if (r != 0)
                return r;

        size_t start = (size_t)(function.code.data - storage.data);
        if (fact->type == FACT_MOVE)
                function.address = fact->target;
        if (fact->type == FACT_PATCH && patch)
                buffer_set(&storage, start + fact->address - live->start, patch->code.data,
                           fact->size);
        add_records(code, SIDECAR_RESTATED, fact, &function, live);
        return 0;
}

/* 0 if the function may be an inherited one that the model lacks. */
static uint64_t sure_move_size(const struct code *code, const struct fact *move)
{
        return code->partial && !model_subject(&code->model, move)
                       ? 0
                       : model_move_size(&code->model, move);
}

/* Adds all that the fact takes, or nothing. */
static int add(struct code *code, const struct fact *fact, const struct function *function)
{
        struct journal *journal = code->journal;
        struct writer_mark mark = writer_mark(&journal->writer);
        const struct range *subject = NULL;
        struct burst *burst = NULL;
        int r = 0;

        if (fact->type == FACT_LOAD) {
                add_load(code, fact, function);
        } else if (fact->type == FACT_MOVE) {
                struct sidecar_move move = { fact->time, fact->address, fact->target,
                                             sure_move_size(code, fact) };

                writer_add(&journal->writer, SIDECAR_MOVE, 0, &move, sizeof(move));
        } else {
                sidecar_append_fact(&journal->writer.batch->sidecar, fact,
                                    function ? function->code.data : NULL);
        }
        if (fact->type == FACT_MOVE || fact->type == FACT_PATCH) {
                subject = model_subject(&code->model, fact);
                code->missed |= !subject;
        }
        if (subject && fact->type == FACT_PATCH)
                burst = bursts_find(&code->bursts, subject);
        if (subject && !burst)
                r = restate(code, subject, fact, function);
        if (r < 0)
                writer_take_back(&journal->writer, mark);
        r = r ?: quota_admit_since(&journal->quota, mark);
        if (r < 0 || !subject || fact->type != FACT_PATCH || !function)
                return r;

        if (burst) {
                code->stored = stored_unpack(subject->value);
                bursts_gather(&code->bursts, burst, fact->time, fact->address - subject->start,
                              function->code);
        } else {
                bursts_open(&code->bursts, &(struct range){ subject->start, subject->end,
                                                            .value = stored_pack(code->stored) });
        }
        return 0;
}

/* One that had patches stays open for more, and one that finds no room is tried again. */
static void restate_burst(struct code *code, struct range range)
{
        struct rangemap *functions = &code->model.layers[LAYER_FUNCTIONS];
        const struct range *live = rangemap_at(functions, range.start);
        const struct burst *burst = live ? bursts_find(&code->bursts, live) : NULL;

        if (!burst || burst->patches.size == 0) {
                bursts_close(&code->bursts, range.start, range.end);
                return;
        }
        if (restate(code, live, &(struct fact){ burst->time, .type = FACT_PATCH }, NULL) < 0)
                return;

        range = *live;
        count_live(code, &range, -1);
        range.value = stored_pack(code->stored);
        count_live(code, &range, 1);
        (void)rangemap_insert(functions, &range);
        bursts_open(&code->bursts, &range);
}

void code_restate_bursts(struct code *code, bool all)
{
        struct bursts *bursts = &code->bursts;
        uint64_t start = all ? 0 : bursts->next;

        if (bursts->deadline == 0 || (!all && now_ns(CLOCK_MONOTONIC) < bursts->deadline))
                return;
        for (const struct range *it; (it = rangemap_next(&bursts->functions, start));) {
                bursts->next = start;
                if (!all &&
                    writer_pending(&code->journal->writer) >= code->journal->quota.turn_bytes)
                        return;
                start = it->end;
                restate_burst(code, *it);
        }
        bursts_renew(bursts);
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
        if (fact->type == FACT_LOAD && !late && !code->stored.bytecode &&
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
        return r == -ENOENT && !code->partial ? r : 0;
}

/* The bytes of the functions whose records the fact supersedes. */
static uint64_t superseded(const struct code *code, const struct fact *fact)
{
        const struct rangemap *functions = &code->model.layers[LAYER_FUNCTIONS];
        uint64_t start = fact->address, end = sum_u64(start, fact_span(fact)), bytes = 0;

        for (const struct range *it; (it = rangemap_first_in(functions, start, end));
             start = it->end)
                bytes += stored_unpack(it->value).bytes;
        return bytes;
}

int code_store(struct code *code, const struct fact *fact, const struct function *function)
{
        uint64_t credit = superseded(code, fact);

        code->journal->quota.past += credit;
        int r = add(code, fact, function);
        code->journal->quota.past -= credit;
        if (r == 0)
                return apply(code, fact);
        code_lose(code, fact);
        return r;
}

int code_inherit(struct code *code, enum sidecar_type type, uint64_t time,
                 const struct function *function)
{
        struct fact load = { time, function->address, .size = function->code.size,
                             .type = FACT_LOAD,
                             .detail = type == SIDECAR_LOAD ? ORIGIN_INHERITED : ORIGIN_PATCHED };
        struct writer_mark mark = writer_mark(&code->journal->writer);

        add_records(code, type, &load, function, NULL);
        return quota_admit_since(&code->journal->quota, mark) ?: apply(code, &load);
}

int code_inherit_past(struct code *code, uint64_t time, const struct function *function)
{
        struct writer *writer = &code->journal->writer;
        struct writer_mark mark = writer_mark(writer);

        sidecar_append_whole_load(&writer->batch->sidecar, SIDECAR_LOAD, ORIGIN_INHERITED, time,
                                  function);
        return quota_admit_since(&code->journal->quota, mark);
}

/* Returns how many gaps the fact leaves. `move_size` is 0 if it is not known. */
static size_t find_gaps(const struct code *code, const struct fact *fact, uint64_t move_size,
                        struct fact gaps[2])
{
        uint64_t largest = code->partial ? FUNCTION_SIZE_MAX : code->largest;

        gaps[0] = fact_gap_for(fact);
        gaps[1] = fact_gap(fact->target, move_size ?: largest ?: 1, fact->time, fact->time);
        return fact->type == FACT_MOVE ? 2 : gaps[0].size > 0;
}

static void add_gap(struct code *code, const struct fact *gap)
{
        journal_add_gap(code->journal, gap);
        model_apply(&code->model, gap);
}

void code_lose(struct code *code, const struct fact *fact)
{
        uint64_t move_size = fact->type == FACT_MOVE ? sure_move_size(code, fact) : 0;
        struct fact gaps[2];
        size_t count = find_gaps(code, fact, move_size, gaps);

        code->missed = true;
        if (count > 0)
                add_gap(code, &gaps[0]);
        /* Readers know the size of inherited code, and take a move of the unknown for its gap. */
        if (count > 1 && move_size == 0 && code->partial && add(code, fact, NULL) == 0)
                apply(code, fact);
        else if (count > 1)
                add_gap(code, &gaps[1]);
        code_mask(code);
}

static void lose_entry(struct code *code, struct sidecar_entry entry)
{
        struct sidecar_load load = SIDECAR_BODY(&entry, struct sidecar_load);
        uint64_t move_size = SIDECAR_BODY(&entry, struct sidecar_move).size;
        struct fact fact, gaps[2];

        if (sidecar_is_marked(&entry, SIDECAR_SECTION_OBSERVED))
                return;
        /* Of these, only the dump has lost anything. */
        if (entry.type == SIDECAR_RESTATED ||
            (entry.type == SIDECAR_LOAD && entry.detail == ORIGIN_INHERITED)) {
                apply_gap(code, load.address, load.code_size, load.time);
                if (!sidecar_is_marked(&entry, SIDECAR_SECTION_BYTECODE))
                        code_note_stale(code, load.address, load.address + load.code_size);
                note_unmasked(code, load.address, load.address + load.code_size);
                return;
        }
        while (sidecar_take_fact(&entry, &fact) && fact.type != FACT_REGION && !fact.observed) {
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
