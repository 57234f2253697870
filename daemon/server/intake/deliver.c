/* SPDX-License-Identifier: MIT */
#include "server/intake/deliver.h"

#include <inttypes.h>

#include "server/capture/publish.h"
#include "store/ehframe.h"

static int store_timers(struct capture *capture, const struct record *record, uint64_t time)
{
        struct sidecar_timers stamp = { time, record->function.address };
        CLEANUP(buffer_deinit) struct buffer body = { 0 };
        struct journal *journal = &capture->journal;

        buffer_append(&body, &stamp, sizeof(stamp));
        buffer_append(&body, record->timers.data, record->timers.size);

        uint64_t size = sizeof(struct sidecar_entry_header) + body.size;
        int r = body.failed ? -ENOMEM : quota_admit(&journal->quota, size);
        if (r == 0)
                writer_add(&journal->writer, SIDECAR_TIMERS, 0, body.data, body.size);
        return r;
}

static int store_code(struct stream *stream, const struct record *record, uint64_t time)
{
        CLEANUP(buffer_deinit) struct buffer table = { 0 };
        struct capture *capture = stream->capture;
        struct function function = record->function;
        struct fact fact = record_fact(record, time);
        const char *cause = NULL;

        if (record->raw_eh_frame.size > 0)
                cause = eh_frame_normalize(record->raw_eh_frame, record->raw_eh_frame_address,
                                           &function, &table);
        if (cause)
                capture_warn(capture,
                             "pid %d: ignoring the unwind data of the function at 0x%" PRIx64
                             ": %s",
                             capture->process.pid, function.address, cause);
        else
                function.eh_frame = (struct bytes){ table.data, table.size };

        /* The dump gets the very stamp if it is on its clock, and none that was converted twice. */
        uint64_t stamp = record->time;
        timekeeper_admit(capture_timekeeper(capture), &stamp, record->clock,
                         capture->process.monotonic_offset);
        capture_advance(capture, stamp, record->clock);
        stream->latest = max_u64(stream->latest, time);

        int r = code_store(&capture->code, &fact, &function);
        /* A proxy vouches for one process, and only for as long as it has watched. */
        if (!stream->proxy)
                publish_fact(capture, &fact, &function);
        /* The function may be a sibling's that has yet to arrive. Readers will find it. */
        if (r == -ENOENT && capture->sharing.n_active > 0 &&
            rangemap_at(&capture->sharing.views, fact.address))
                return 0;
        if (r == -ENOENT)
                capture_warn(capture, "pid %d %s 0x%" PRIx64 ", where no one function is loaded",
                             capture->process.pid, fact.type == FACT_MOVE ? "moved" : "patched",
                             fact.address);
        return r;
}

void deliver_invalid(struct stream *stream, const struct record *record, int error)
{
        uint64_t time = record->time;

        /* It cannot have been made before the one before it. */
        if (!stream_date(stream, &time, record->clock))
                time = stream->latest + 1;

        struct fact fact = record_fact(record, time);
        stream_lose(stream, &fact);
        stream_discard(stream, LOSS_INVALID, 1, error);
}

int deliver_record(struct stream *stream, const struct record *record, const char **ret_cause)
{
        uint64_t time = record->time;

        if (!stream_date(stream, &time, record->clock)) {
                *ret_cause = "a timestamp in the future";
                deliver_invalid(stream, record, -EBADMSG);
                return -EBADMSG;
        }

        int r = record->type == WIRE_RECORD_TIMERS ? store_timers(stream->capture, record, time)
                                                   : store_code(stream, record, time);
        if (r < 0)
                stream_discard(stream,
                               r == -ENOENT   ? LOSS_UNMATCHED
                               : r == -EDQUOT ? LOSS_CAP
                                              : LOSS_DISK,
                               1, r);
        else
                stream->in_batch++;
        return 0;
}

int deliver_bytes(struct stream *stream, struct bytes bytes, const char **ret_cause)
{
        struct record record;

        int r = record_parse(bytes, &record, ret_cause);
        if (r == 0 && record_is_observation(&record)) {
                *ret_cause = "what only an observer may send";
                r = -EBADMSG;
        }
        if (r == 0)
                return deliver_record(stream, &record, ret_cause);
        deliver_invalid(stream, &record, r);
        return r == -EBADMSG ? r : 0;
}
