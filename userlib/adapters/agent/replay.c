/* SPDX-License-Identifier: MIT */
#include "replay.h"

#include "record.h"

#define PAUSE (250 * NS_PER_MS)
#define DOUBLINGS_MAX 7

unsigned replay_poll(struct replay *replay, struct jitdump *handle)
{
        /* Without the message, which a signal handler could not safely have put into words. */
        struct jitdump_status status = { .size = offsetof(struct jitdump_status, message) };
        uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);

        jitdump_get_status(handle, &status);
        if (jitdump_poll(handle) == 1)
                replay->causes |= REPLAY_NEW_CAPTURE;
        /* Another thread had the connection, so the status says nothing. */
        if (status.error == -EBUSY)
                return 0;

        if (status.lost > replay->lost)
                replay_owe(replay);
        replay->lost = status.lost;

        unsigned causes = replay->causes;
        if ((status.state != JITDUMP_STATE_CAPTURING && status.state != JITDUMP_STATE_NO_MARKER) ||
            (now < replay->not_before && !(causes & REPLAY_NEW_CAPTURE)))
                return 0;

        if (causes == 0) {
                replay->doublings = 0;
        } else {
                replay->not_before = now + (PAUSE << replay->doublings);
                replay->doublings += replay->doublings < DOUBLINGS_MAX;
        }
        replay->causes = 0;
        return causes;
}

void replay_leave_gap(struct jitdump *handle, const void *address, uint64_t size, uint64_t time)
{
        struct wire_record header = { .type = WIRE_RECORD_LOAD,
                                      .clock = time ? WIRE_CLOCK_MONOTONIC : 0,
                                      .time = time,
                                      .address = (uintptr_t)address };

        record_drop(handle, header, size, 0);
}
