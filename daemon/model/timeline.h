/* SPDX-License-Identifier: MIT */
/*
 * A process's code over time. Facts go in as they were stored, in any order. Settling sorts them
 * and replays them through the model, which gives each version of a function, each gap and each
 * region its interval. Of two facts with one time, the one added later is the later.
 */
#pragma once

#include <stddef.h>

#include "base/rangemap.h"
#include "model/fact.h"

struct version {
        uint64_t address;
        uint64_t begin;
        uint64_t end;     /* TIME_NEVER if it never ended */
        uint64_t locator; /* of the load that it is, or that it was moved and patched from */
        uint32_t size;
        uint32_t revision : 27; /* its latest move or patch, counted from 1; else 0 */
        uint32_t origin : 3;    /* enum function_origin */
        uint32_t observed : 1;  /* a stub: memory that nobody reported, whatever its origin */
        uint32_t bytecode : 1;  /* what an interpreter's frame points into */
};

/*
 * Stubs and bytecode are auxiliary: they answer for their addresses, but are no compiled functions.
 * So they are in no dump, export, count or list of functions.
 */
static inline bool version_is_auxiliary(const struct version *version)
{
        return version->observed || version->bytecode;
}

/* A move or a patch. */
struct revision {
        uint64_t locator;
        uint32_t previous; /* of the same function, as in a version */
};

/* "loaded" and so on; NULL for an origin of a later format. */
const char *version_origin_name(const struct version *version);

struct region {
        uint64_t address;
        uint64_t size;
        uint64_t begin;
        uint64_t end;
        enum region_kind kind;
};

/* Addresses whose code is unknown for a while. No version and no other gap has them meanwhile. */
struct gap {
        uint64_t address;
        uint64_t size;
        uint64_t begin;
        uint64_t end;
        uint64_t until; /* the end of its window */
};

/* A zeroed timeline is empty. */
struct timeline {
        struct version *versions; /* by their beginnings */
        size_t n_versions;
        struct region *regions;
        size_t n_regions;
        struct gap *gaps;
        size_t n_gaps;
        struct revision *revisions;
        size_t n_revisions;
        uint64_t *unmatched; /* the locators of reported moves and patches that met no function */
        size_t n_unmatched;
        struct rangemap former; /* covers the versions that had ended before its first fact */

        struct fact *facts; /* until it is settled */
        size_t n_facts;
};

void timeline_deinit(struct timeline *timeline);

int timeline_add(struct timeline *timeline, const struct fact *fact);

/* Call it once, after the last fact. All that is left ends at `end`, which may be TIME_NEVER. */
int timeline_settle(struct timeline *timeline, uint64_t end);

static inline bool version_is_live(const struct version *version, uint64_t time)
{
        return version->begin <= time && time < version->end;
}

static inline bool gap_is_live(const struct gap *gap, uint64_t time)
{
        return gap->begin <= time && time < gap->end;
}

static inline bool region_is_live(const struct region *region, uint64_t time)
{
        return region->begin <= time && time < region->end;
}

struct coverage {
        uint64_t functions;     /* without auxiliary ones */
        uint64_t named_bytes;   /* in those functions */
        uint64_t unknown_bytes; /* in gaps, where there is JIT memory or has been a function */
        uint64_t regions;
        uint64_t mapped_bytes; /* in those regions */
};

struct coverage timeline_coverage(const struct timeline *timeline, uint64_t time);

/* The last instant up to `limit` at which the most bytes were mapped. */
int timeline_peak_time(const struct timeline *timeline, uint64_t limit, uint64_t *ret_time);
