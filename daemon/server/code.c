/* SPDX-License-Identifier: MIT */
#include "server/code.h"

#include <inttypes.h>

#include "store/dumpwrite.h"
#include "store/ehframe.h"

/* Bounds what one load can make us write. */
#define REPEATS_MAX 4

struct outcome {
        bool forgot;
        bool kept; /* one that is later */
};

static struct outcome forget_until(struct capture *capture, uint64_t start, uint64_t end,
                                   uint64_t time)
{
        struct outcome outcome = { 0 };

        for (const struct range *live;
             start < end && (live = rangemap_first_in(&capture->functions, start, end));) {
                start = live->end;
                if (live->time > time) {
                        outcome.kept = true;
                        continue;
                }
                if (capture->tails.count > 0)
                        recent_add(&capture->ended, live->start, live->end, time);
                rangemap_remove(&capture->functions, live->start);
                outcome.forgot = true;
        }
        return outcome;
}

bool code_forget(struct capture *capture, uint64_t start, uint64_t end, uint64_t time)
{
        return forget_until(capture, start, end, time).forgot;
}

/*
 * perf maps an unwind table after the code, over any function there. Returns the size of that tail,
 * or 0 if the table has to stay out of the dump.
 */
static uint64_t free_tail_size(const struct capture *capture, const struct function *function,
                               uint64_t time)
{
        uint64_t start = function->address + function->code.size;
        uint64_t size = dump_tail_size(function), ended;

        if (size == 0 || size > UINT64_MAX - start ||
            rangemap_first_in(&capture->functions, start, start + size) ||
            recent_find(&capture->ended, start, start + size, time, &ended, 1) > 0)
                return 0;
        return size;
}

/* A function that arrives after a later one's tail was written over it takes its place back. */
static void repeat_after_tails(struct capture *capture, const struct function *function,
                               uint64_t tail_size, uint64_t dump_time)
{
        uint64_t end = function->address + function->code.size, times[REPEATS_MAX];

        for (size_t i = recent_find(&capture->tails, function->address, end, dump_time, times,
                                    REPEATS_MAX);
             i > 0; i--) {
                /* Of two records with one time, the later in the file wins. */
                writer_repeat_function(&capture->writer, function, times[i - 1], tail_size > 0);
                if (tail_size > 0)
                        recent_add(&capture->tails, end, end + tail_size, times[i - 1]);
        }
}

/* Before the work of reading a function back, or of ending the names that it replaces. */
static int admit_ahead(struct capture *capture, uint64_t code_size, uint64_t name_size)
{
        return disk_admit(capture, code_size + name_size + 1 + sizeof(struct dump_record) +
                                           sizeof(struct dump_load) +
                                           sizeof(struct sidecar_entry_header) +
                                           sizeof(struct sidecar_load));
}

/* As with a patch. Inserting then overwrites `old`, which is enough unless tails need its end. */
static bool fits_in_place(const struct capture *capture, const struct range *old,
                          const struct range *range)
{
        return old->start == range->start && old->end == range->end && old->time <= range->time &&
               capture->tails.count == 0;
}

int code_add(struct capture *capture, const struct function *function, enum function_origin origin,
             const struct moment *moment)
{
        struct writer_mark mark = writer_mark(&capture->writer);
        struct range *span = &capture->batch_span;
        struct range range = {
                .start = function->address,
                .end = function->address + function->code.size,
                .time = moment->time,
        };

        const struct range *old = rangemap_first_in(&capture->functions, range.start, range.end);
        bool overlaps = old, in_place = old && fits_in_place(capture, old, &range);

        int r = overlaps ? admit_ahead(capture, function->code.size, function->name.size) : 0;
        if (r < 0)
                return r;

        span->start = span->end == 0 ? range.start : min_u64(span->start, range.start);
        span->end = max_u64(span->end, range.end);

        /* Reported late, it may have been replaced already. */
        bool replaced = overlaps && !in_place &&
                        forget_until(capture, range.start, range.end, range.time).kept;
        uint64_t tail_size = free_tail_size(capture, function, range.time);

        range.value = writer_add_function(&capture->writer, function, origin, moment->time,
                                          moment->dump_time, tail_size > 0);
        if (tail_size > 0)
                recent_add(&capture->tails, range.end, range.end + tail_size, moment->dump_time);
        if (!replaced)
                repeat_after_tails(capture, function, tail_size, moment->dump_time);

        r = disk_admit_function(capture, mark);

        /* Without memory it is still stored; a later move or patch of it then counts as lost. */
        bool is_live = r >= 0 && !replaced && rangemap_insert(&capture->functions, &range) == 0;

        if (in_place && !is_live)
                code_forget(capture, range.start, range.end, range.time);
        return r;
}

static int load(struct capture *capture, const struct notification *notification,
                const struct moment *moment)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        struct function function = notification->function;

        if (notification->raw_eh_frame.size > 0) {
                const char *cause =
                        eh_frame_normalize(notification->raw_eh_frame,
                                           notification->raw_eh_frame_address, &function, &table);

                if (cause)
                        capture_warn(
                                capture,
                                "pid %d: ignoring the unwind data of the function at 0x%" PRIx64
                                ": %s",
                                capture->process.pid, function.address, cause);
                else
                        function.eh_frame = (struct bytes){ table.data, table.size };
        }
        return code_add(capture, &function, ORIGIN_LOADED, moment);
}

static int unload(struct capture *capture, uint64_t address, uint64_t time)
{
        const struct range *live = rangemap_next(&capture->functions, address);

        int r = disk_admit(capture, sizeof(struct sidecar_range));
        if (r < 0)
                return r;

        /* Stored even so: the load may yet come, from another stream. */
        writer_add(&capture->writer, SIDECAR_UNLOAD, 0, &(struct sidecar_range){ time, address, 0 },
                   offsetof(struct sidecar_range, size));
        if (live && live->start == address)
                code_forget(capture, live->start, live->end, time);
        return 0;
}

static int read_back(struct capture *capture, const struct range *live, struct buffer *storage,
                     struct function *ret_function)
{
        int r = admit_ahead(capture, live->end - live->start, 1);

        return r < 0 ? r
                     : writer_read_function(&capture->writer, live->value, storage, ret_function);
}

static int move(struct capture *capture, uint64_t from, uint64_t to, const struct moment *moment)
{
        const struct range *live = rangemap_next(&capture->functions, from);
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        if (!live || live->start != from || to > UINT64_MAX - (live->end - live->start))
                return -ENOENT;

        int r = read_back(capture, live, &storage, &function);
        if (r < 0)
                return r;

        r = unload(capture, from, moment->time);
        if (r < 0)
                return r;
        function.address = to;
        return code_add(capture, &function, ORIGIN_MOVED, moment);
}

static int patch(struct capture *capture, const struct function *change,
                 const struct moment *moment)
{
        const struct range *live = rangemap_next(&capture->functions, change->address);
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        if (!live || live->start > change->address ||
            change->code.size > live->end - change->address)
                return -ENOENT;

        int r = read_back(capture, live, &storage, &function);
        if (r < 0)
                return r;
        if (function.code.size != live->end - live->start)
                return -EBADMSG;

        /* Patches from two threads may be stamped in one order and arrive in the other. */
        struct moment ordered = { max_u64(moment->time, live->time), moment->dump_time };
        size_t offset =
                (size_t)(function.code.data - storage.data) + (change->address - live->start);

        buffer_set(&storage, offset, change->code.data, change->code.size);
        return code_add(capture, &function, ORIGIN_PATCHED, &ordered);
}

static int add_timers(struct capture *capture, const struct notification *notification,
                      uint64_t time)
{
        struct sidecar_timers stamp = { time, notification->function.address };
        CLEANUP(buffer_deinit) struct buffer body = { 0 };

        buffer_append(&body, &stamp, sizeof(stamp));
        buffer_append(&body, notification->timers.data, notification->timers.size);

        int r = body.failed ? -ENOMEM
                            : disk_admit(capture, sizeof(struct sidecar_entry_header) + body.size);
        if (r < 0)
                return r;
        writer_add(&capture->writer, SIDECAR_TIMERS, 0, body.data, body.size);
        return 0;
}

int code_apply(struct capture *capture, const struct notification *notification,
               const struct moment *moment)
{
        const struct function *function = &notification->function;

        capture->latest = max_u64(capture->latest, moment->time);

        switch (notification->type) {
        case WIRE_RECORD_LOAD:
                return load(capture, notification, moment);
        case WIRE_RECORD_MOVE:
                return move(capture, function->address, notification->target, moment);
        case WIRE_RECORD_PATCH:
                return patch(capture, function, moment);
        case WIRE_RECORD_UNLOAD:
                return unload(capture, function->address, moment->time);
        case WIRE_RECORD_TIMERS:
                return add_timers(capture, notification, moment->time);
        }
        return -EOPNOTSUPP;
}

void code_after_commit(struct capture *capture, int error)
{
        struct range span = capture->batch_span;
        const struct range *live;

        capture->batch_span = (struct range){ 0 };
        while (error < 0 && (live = rangemap_first_in(&capture->functions, span.start, span.end))) {
                span.start = live->end;
                if (live->value >= capture->writer.sidecar_size)
                        rangemap_remove(&capture->functions, live->start);
        }
}
