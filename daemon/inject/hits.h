/* SPDX-License-Identifier: MIT */
/* The functions that a recording's samples touch, and the mappings that could hide them. */
#pragma once

#include "inject/stacks.h"

struct sample_counts {
        uint32_t pid;
        char command[16];
        uint64_t samples[OUTCOME_NATIVE]; /* by outcome */
        uint64_t uncertain;
        struct stack_counts stacks;
};

struct recorded_mapping {
        uint64_t number; /* of its event */
        uint64_t time;
        uint64_t start, end, offset;
        uint64_t backing; /* see maps_backing() */
        uint64_t span;    /* of its file, if it is executable; see elf_span() */
        bool executable;
};

/* A version that has addresses of an earlier one. */
struct reuse {
        const struct image *image;
        const struct version *version;
        uint64_t pause; /* between the two */
        bool of_stub;   /* both are stubs */
};

/* Of one process. Zeroed, it is empty. */
struct hits {
        struct sample_counts counts;
        struct rangemap versions;          /* see hits_next() */
        struct recorded_mapping *mappings; /* only if it needs a plan */
        size_t n_mappings;
        struct reuse *reuses; /* only for a trace */
        size_t n_reuses;

        /* For undated samples: the keys of the hits that they need, and the addresses to hide. */
        struct rangemap undated, undated_nameless;
        bool traced;
        uint64_t first, last; /* the recording's times */

        struct rangemap perf_map;  /* the addresses that it names; read when first needed */
        struct rangemap ambiguous; /* those for which it has several names */
        bool perf_map_read;
        bool perf_map_is_ours; /* from export --follow: it may have any address by the report */
        struct rangemap stale; /* those of them where it must not be believed, and from when */
};

/* Whether perf has to be shown any names in the process, or kept from any. */
static inline bool hits_need_plan(const struct hits *hits, const struct process *process)
{
        return process->n_images > 0 || hits->perf_map_is_ours ||
               rangemap_next(&hits->ambiguous, 0);
}

/* A version, and when perf must show it. An inherited one that has no such time must be hidden. */
struct hit {
        uint64_t key; /* the lower one wins */
        const struct image *image;
        const struct version *version;
        uint64_t begin, end;
};

/*
 * Reads the recording once, into an array by process number. With `all`, all live code is hit.
 * `stacks` is NULL unless its samples are to be unwound.
 */
int hits_gather(struct hits *hits, const struct processes *processes, struct recording *recording,
                struct stacks *stacks, bool all);
void hits_deinit(struct hits *hits);

/* Has a version shown from `begin` at the latest. */
void hits_add(struct hits *hits, const struct process *process, const struct image *image,
              const struct version *version, uint64_t begin);

/* The first hit whose key is at least `key`. */
bool hits_next(const struct hits *hits, const struct process *process, uint64_t key,
               struct hit *ret_hit);
