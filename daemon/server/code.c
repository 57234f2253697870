/* SPDX-License-Identifier: MIT */
#include "server/code.h"

bool code_forget(struct capture *capture, uint64_t start, uint64_t end, uint64_t time)
{
        bool forgot = false;

        for (const struct range *live;
             (live = rangemap_first_in(&capture->functions, start, end));) {
                start = live->end;
                if (live->time <= time) {
                        rangemap_remove(&capture->functions, live->start);
                        forgot = true;
                }
        }
        return forgot;
}

int code_add(struct capture *capture, const struct function *function, enum function_origin origin,
             const struct moment *moment)
{
        struct range *span = &capture->batch_span;
        struct range range = {
                .start = function->address,
                .end = function->address + function->code.size,
                .time = moment->time,
                .value = writer_add_function(&capture->writer, function, origin, moment->time,
                                             moment->dump_time),
        };

        span->start = span->end == 0 ? range.start : min_u64(span->start, range.start);
        span->end = max_u64(span->end, range.end);

        /* Reported late, it may have been replaced already. */
        code_forget(capture, range.start, range.end, range.time);
        if (rangemap_first_in(&capture->functions, range.start, range.end))
                return 0;
        /* Without memory it is still stored; a later move or patch of it then counts as lost. */
        (void)rangemap_insert(&capture->functions, &range);
        return 0;
}

static void unload(struct capture *capture, uint64_t address, uint64_t time)
{
        const struct range *live = rangemap_next(&capture->functions, address);

        /* Stored even so: the load may yet come, from another stream. */
        writer_add(&capture->writer, SIDECAR_UNLOAD, 0, &(struct sidecar_range){ time, address, 0 },
                   offsetof(struct sidecar_range, size));
        if (live && live->start == address)
                code_forget(capture, live->start, live->end, time);
}

static int move(struct capture *capture, uint64_t from, uint64_t to, const struct moment *moment)
{
        const struct range *live = rangemap_next(&capture->functions, from);
        CLEANUP(buffer_deinit) struct buffer storage = { 0 };
        struct function function;

        if (!live || live->start != from || to > UINT64_MAX - (live->end - live->start))
                return -ENOENT;

        int r = writer_read_function(&capture->writer, live->value, &storage, &function);
        if (r < 0)
                return r;

        unload(capture, from, moment->time);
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

        int r = writer_read_function(&capture->writer, live->value, &storage, &function);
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

int code_apply(struct capture *capture, const struct notification *notification,
               const struct moment *moment)
{
        const struct function *function = &notification->function;

        capture->latest = max_u64(capture->latest, moment->time);

        switch (notification->type) {
        case WIRE_RECORD_LOAD:
                return code_add(capture, function, ORIGIN_LOADED, moment);
        case WIRE_RECORD_MOVE:
                return move(capture, function->address, notification->target, moment);
        case WIRE_RECORD_PATCH:
                return patch(capture, function, moment);
        case WIRE_RECORD_UNLOAD:
                unload(capture, function->address, moment->time);
                return 0;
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
