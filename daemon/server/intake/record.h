/* SPDX-License-Identifier: MIT */
/* A client's record, checked. It points into the bytes that it was parsed from. */
#pragma once

#include "model/fact.h"
#include "store/clock.h"
#include "store/function.h"
#include "wire.h"

struct record {
        enum wire_record_type type;
        enum clock_kind clock;
        uint64_t time;

        /* All types have the address. A patch has its bytes as the code. */
        struct function function;
        uint64_t target;       /* of a move */
        struct bytes timers;   /* their table */
        struct wire_span span; /* of a window, or of a time that was watched */

        struct bytes raw_eh_frame;
        uint64_t raw_eh_frame_address;
};

/*
 * Fails with -EOPNOTSUPP for a type of a later protocol, else with -EBADMSG and a static cause. The
 * record then has as much as could be read.
 */
int record_parse(struct bytes bytes, struct record *ret_record, const char **ret_cause);

/* Whether it is of a kind that only an observer may send. */
static inline bool record_is_observation(const struct record *record)
{
        return record->type == WIRE_RECORD_WINDOW || record->type == WIRE_RECORD_WATCHED ||
               record->type == WIRE_RECORD_GAP || record->function.observed;
}

/* The limit that a load breaks, or NULL. */
const char *record_check_load(const struct record *record);

/* What it says, at that time. Of a type that is not known: that something happened at its address.
 */
struct fact record_fact(const struct record *record, uint64_t time);
