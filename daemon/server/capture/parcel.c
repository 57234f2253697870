/* SPDX-License-Identifier: MIT */
#include "server/capture/parcel.h"

#include "base/macro.h"

/* Arrays and maps have up to half their room free. */
#define REFERENCE_BYTES 128

static uint64_t limit_of(const struct loop *loop)
{
        return loop->limits->fragments_per_user;
}

struct parcel *parcel_new(struct loop *loop, struct audience owner, enum clock_kind dump_clock,
                          const struct function *function)
{
        struct function copy = *function;
        struct bytes *parts[] = { &copy.code,       &copy.name,    &copy.lines, &copy.eh_frame,
                                  &copy.statistics, &copy.inlines, &copy.frame, &copy.links };
        size_t size = sizeof(struct parcel);
        struct charge charge;

        for (size_t i = 0; i < N_ELEMENTS(parts); i++)
                size += parts[i]->size;
        if (charge_init(&charge, &loop->users, owner.uid, RESOURCE_SHARED_BYTES,
                        size + REFERENCE_BYTES, limit_of(loop)) < 0)
                return NULL;

        struct parcel *parcel = malloc(size);
        if (!parcel) {
                charge_deinit(&charge);
                return NULL;
        }

        uint8_t *to = parcel->data;
        for (size_t i = 0; i < N_ELEMENTS(parts); to += parts[i++]->size)
                if (parts[i]->size > 0)
                        parts[i]->data = memcpy(to, parts[i]->data, parts[i]->size);
        parcel->loop = loop;
        parcel->charge = charge;
        parcel->n_references = 1;
        parcel->owner = owner;
        parcel->dump_clock = dump_clock;
        parcel->twin = NULL;
        parcel->function = copy;
        return parcel;
}

struct parcel *parcel_ref(struct parcel *parcel)
{
        if (charge_grow(&parcel->charge, REFERENCE_BYTES, limit_of(parcel->loop)) < 0)
                return NULL;
        parcel->n_references++;
        return parcel;
}

void parcel_unref(struct parcel *parcel)
{
        while (parcel && --parcel->n_references == 0) {
                struct parcel *twin = parcel->twin;

                charge_deinit(&parcel->charge);
                free(parcel);
                parcel = twin;
        }
        if (parcel)
                charge_shrink(&parcel->charge, REFERENCE_BYTES);
}

bool parcel_may_stay(const struct parcel *parcel)
{
        return user_held(&parcel->loop->users, parcel->owner.uid, RESOURCE_SHARED_BYTES) <=
               limit_of(parcel->loop) / 4 * 3;
}

struct parcel *parcel_for(struct parcel *parcel, struct audience audience)
{
        while (parcel && !audience_may_pass(parcel->owner, audience))
                parcel = parcel->twin;
        return parcel;
}
