/* SPDX-License-Identifier: MIT */
/*
 * The functions that are live in a shared object, by offset, for processes that map it later. It
 * also remembers where names have ended, since a fact may come after later ones.
 */
#pragma once

#include "base/rangemap.h"
#include "model/fact.h"
#include "server/capture/parcel.h"

/* A zeroed one is empty. */
struct catalog {
        struct rangemap entries; /* with a parcel as the value, or 0 where names have ended */
        size_t n_ends;
        uint64_t forgotten; /* the latest time of an end for which it had no room */
};

void catalog_deinit(struct catalog *catalog);

static inline struct parcel *catalog_parcel(const struct range *entry)
{
        return (struct parcel *)(uintptr_t)entry->value;
}

/*
 * For any fact but a move. A load and a patch have a parcel. Returns the earliest time of what it
 * has there that is later, or TIME_NEVER.
 */
uint64_t catalog_apply(struct catalog *catalog, const struct fact *fact, struct parcel *parcel);

/* For a function that a capture has had since that load. Returns whether that is news. */
bool catalog_learn(struct catalog *catalog, const struct fact *load, struct parcel *parcel);
