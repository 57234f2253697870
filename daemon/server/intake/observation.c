/* SPDX-License-Identifier: MIT */
#include "server/intake/observation.h"

#include "server/intake/deliver.h"
#include "server/intake/record.h"

/* Puts its times on the timeline. Returns what is wrong with it, or NULL. */
static const char *check(const struct stream *stream, struct record *record)
{
        bool has_span = record->type == WIRE_RECORD_WINDOW || record->type == WIRE_RECORD_WATCHED;

        if (record->type == WIRE_RECORD_GAP)
                return "what only a proxy may send";
        if (!record_is_observation(record) && record->type != WIRE_RECORD_PATCH &&
            record->type != WIRE_RECORD_UNLOAD)
                return "what only the process itself may report";
        if (!stream_date(stream, &record->time, record->clock) ||
            (has_span && !stream_date(stream, &record->span.until, record->clock)))
                return "a timestamp in the future";
        return NULL;
}

static void append(struct buffer *sidecar, const struct record *record)
{
        const struct function *function = &record->function;
        struct sidecar_gap span = { record->time, function->address, record->span.size,
                                    record->span.until };
        struct fact fact = record_fact(record, record->time);

        fact.observed = true;
        if (record->type == WIRE_RECORD_LOAD)
                sidecar_append_whole_load(sidecar, SIDECAR_LOAD, ORIGIN_OBSERVED, record->time,
                                          function);
        else if (record->type == WIRE_RECORD_WINDOW)
                sidecar_append(sidecar, SIDECAR_WINDOW, 0, &span, sizeof(span));
        else if (record->type == WIRE_RECORD_WATCHED)
                sidecar_append(sidecar, SIDECAR_WATCHED, 0, &span, sizeof(span));
        else
                sidecar_append_fact(sidecar, &fact, function->code.data);
}

static int store(struct stream *stream, const struct record *record)
{
        struct capture *capture = stream->capture;
        struct journal *journal = &capture->journal;
        struct writer_mark mark = writer_mark(&journal->writer);

        /* It would vouch for changes that the capture lacks. */
        if (record->type == WIRE_RECORD_WATCHED && stream->discarded > 0)
                return stream->discard_error;
        /* No roll frees a live stub, and the process's own code must keep its room. */
        if (record->type == WIRE_RECORD_LOAD &&
            capture->upkeep.overhead > quota_limit(&journal->quota) / 4)
                return -EDQUOT;
        /* That memory is another image's. */
        if (capture_has_ended(capture) && record->time >= capture->end.time)
                return 0;

        append(&journal->writer.batch->sidecar, record);

        /* Unlike a refusal by quota_admit(), this does not stop the process's own records. */
        int r = quota_is_stopped(&journal->quota) ? -EDQUOT : quota_check(&journal->quota, 0);
        if (r < 0)
                writer_take_back(&journal->writer, mark);
        else
                stream->in_batch++;
        return r;
}

/* These are stored as the process's own would be. */
static int deliver_by_proxy(struct stream *stream, const struct record *record,
                            const char **ret_cause)
{
        struct capture *capture = stream->capture;
        uint64_t time = record->time, address = record->function.address;

        if (record->type != WIRE_RECORD_GAP &&
            (record->type != WIRE_RECORD_LOAD || record->function.observed))
                *ret_cause = "what a proxy may not send";
        else if (!stream_date(stream, &time, record->clock))
                *ret_cause = "a timestamp in the future";
        if (*ret_cause)
                return -EBADMSG;

        /* One that has begun to report meanwhile knows better. */
        if (streams_have_client(capture))
                return -EALREADY;
        if (capture_has_ended(capture) && time >= capture->end.time)
                return 0;
        if (record->type == WIRE_RECORD_LOAD)
                return deliver_record(stream, record, ret_cause);

        struct fact gap =
                fact_gap(address, min_u64(record->span.size, UINT64_MAX - address), time, time);
        code_lose(&capture->code, &gap);
        return 0;
}

int observation_deliver(struct stream *stream, struct bytes bytes, const char **ret_cause)
{
        struct record record;

        int r = record_parse(bytes, &record, ret_cause);
        if (r == 0 && stream->proxy)
                r = deliver_by_proxy(stream, &record, ret_cause);
        else if (r == 0)
                r = (*ret_cause = check(stream, &record)) ? -EBADMSG : store(stream, &record);
        if (r < 0)
                stream_discard(stream, LOSS_INVALID, 1, r);
        return r == -EBADMSG ? r : 0;
}
