/* SPDX-License-Identifier: MIT */
/* A function, or a patch's bytes, on the way from one capture to the others of its pool. */
#pragma once

#include "base/cleanup.h"
#include "server/loop/loop.h"
#include "store/capture-types.h"
#include "store/clock.h"
#include "store/function.h"

/* Who may read a capture. */
struct audience {
        uid_t uid;
        bool private;
};

#define AUDIENCE_NONE ((struct audience){ (uid_t)-1, true })

static inline struct audience audience_of(const struct identity *identity)
{
        return (struct audience){ identity->uid, identity->private };
}

static inline bool audience_may_pass(struct audience from, struct audience to)
{
        return from.uid == to.uid && (to.private || !from.private);
}

static inline bool audience_equal(struct audience a, struct audience b)
{
        return audience_may_pass(a, b) && audience_may_pass(b, a);
}

/* It is charged to its owner, and so is each reference, for the queue or the map that holds it. */
struct parcel {
        struct loop *loop;
        struct charge charge;
        size_t n_references;
        struct audience owner;
        enum clock_kind dump_clock; /* of the capture that it comes from */
        struct parcel *twin;        /* the same function, from another audience */
        struct function function;   /* at its owner's address */
        uint8_t data[];             /* the code comes first */
};

/* Both return NULL if the owner is at the limit. */
struct parcel *parcel_new(struct loop *loop, struct audience owner, enum clock_kind dump_clock,
                          const struct function *function);
struct parcel *parcel_ref(struct parcel *parcel);

void parcel_unref(struct parcel *parcel);
DEFINE_CLEANUP(struct parcel *, parcel_unref)

/* Whether it may be kept for long. The last quarter of the limit is for those that only pass. */
bool parcel_may_stay(const struct parcel *parcel);

/* Itself or the twin that may pass to this audience, or NULL. */
struct parcel *parcel_for(struct parcel *parcel, struct audience audience);

static inline bool parcel_has(const struct parcel *parcel, const struct function *function)
{
        return bytes_equal(parcel->function.name, function->name) &&
               bytes_equal(parcel->function.code, function->code);
}
