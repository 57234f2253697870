/* SPDX-License-Identifier: MIT */
/* The functions that a recording's samples touch, and the mappings that could hide them. */
#pragma once

#include "symbolize/symbolizer.h"

struct sample_counts {
        uint32_t pid;
        uint64_t samples[OUTCOME_NATIVE]; /* by outcome */
        uint64_t uncertain;
};

struct recorded_mapping {
        uint64_t number; /* of its event */
        uint64_t time;
        uint64_t start, end;
        uint64_t backing; /* see mapping_backing() */
        bool executable;
};

/* Of one process. Zeroed, it is empty. */
struct hits {
        struct sample_counts counts;
        struct rangemap versions;          /* see hits_next() */
        struct recorded_mapping *mappings; /* only if it has images */
        size_t n_mappings;

        /* For undated samples: the keys of the hits that they need, and the addresses to hide. */
        struct rangemap undated, undated_nameless;
        uint64_t first, last; /* the recording's times */

        struct rangemap perf_map; /* the addresses that it names; read when first needed */
        bool perf_map_read;
};

/* A version, and when perf must show it. An inherited one that has no such time must be hidden. */
struct hit {
        uint64_t key; /* the lower one wins */
        const struct image *image;
        const struct version *version;
        uint64_t begin, end;
};

/* Reads the recording once, into an array by process number. With `all`, all live code is hit. */
int hits_gather(struct hits *hits, const struct processes *processes, struct recording *recording,
                bool all);
void hits_deinit(struct hits *hits);

/* The first hit whose key is at least `key`. */
bool hits_next(const struct hits *hits, const struct process *process, uint64_t key,
               struct hit *ret_hit);
