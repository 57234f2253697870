/* SPDX-License-Identifier: MIT */
/*
 * The address-and-time model. Events go in as they were stored, in any order of time. Settling then
 * gives each version of a function, and each region, the interval in which it held its addresses.
 *
 * A name ends, whole, at its unload, when other code overlaps it, or when part of it is unmapped.
 * Of two events at one time the one added later is the later.
 */
#pragma once

#include <stddef.h>

#include "model/fact.h"

struct version {
        uint64_t address;
        uint64_t begin;
        uint64_t end;     /* TIME_NEVER if it never ended */
        uint64_t locator; /* for whoever added it, to find the function by */
        uint32_t size;
        uint8_t origin; /* enum function_origin */
        uint8_t depth;  /* how many ancestors up the locator applies */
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
};

/* A zeroed timeline is empty. */
struct timeline {
        struct version *versions; /* as they were added */
        size_t n_versions;
        struct region *regions;
        size_t n_regions;
        struct gap *gaps;
        size_t n_gaps;

        struct timeline_event *events; /* until it is settled */
        size_t n_events;
};

void timeline_deinit(struct timeline *timeline);

int timeline_add_version(struct timeline *timeline, const struct version *version);
int timeline_add_unload(struct timeline *timeline, uint64_t time, uint64_t address);
int timeline_add_unmap(struct timeline *timeline, uint64_t time, uint64_t address, uint64_t size);

/* From `time` on the range is of this kind, which may be REGION_NONE. */
int timeline_add_region(struct timeline *timeline, uint64_t time, uint64_t address, uint64_t size,
                        enum region_kind kind);

/* Call it once, after the last event. */
int timeline_settle(struct timeline *timeline);

static inline bool version_is_live(const struct version *version, uint64_t time)
{
        return version->begin <= time && time < version->end;
}

static inline bool region_is_live(const struct region *region, uint64_t time)
{
        return region->begin <= time && time < region->end;
}

struct coverage {
        uint64_t functions;
        uint64_t named_bytes;   /* in those functions */
        uint64_t unknown_bytes; /* in gaps */
        uint64_t regions;
        uint64_t mapped_bytes; /* in those regions */
};

struct coverage timeline_coverage(const struct timeline *timeline, uint64_t time);

/* The last instant up to `limit` at which the most bytes were mapped. */
int timeline_peak_time(const struct timeline *timeline, uint64_t limit, uint64_t *ret_time);
