/* SPDX-License-Identifier: MIT */
/* A fact has a time, and says one thing about a process's code. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TIME_NEVER UINT64_MAX
#define FUNCTION_SIZE_MAX (UINT64_C(64) << 20)

/* The numbers of these two are stored. */

enum region_kind {
        REGION_NONE, /* no JIT memory */
        REGION_ANONYMOUS,
        REGION_SHARED,
        REGION_MEMFD,
};

/* How a version of a function came to be. */
enum function_origin {
        ORIGIN_LOADED,
        ORIGIN_MOVED,
        ORIGIN_PATCHED,
        ORIGIN_INHERITED,
        ORIGIN_OBSERVED,
};

enum fact_type {
        FACT_LOAD,   /* a function has the range */
        FACT_MOVE,   /* the function that begins at the address now begins at `target` */
        FACT_PATCH,  /* the range, within one function, has new bytes */
        FACT_UNLOAD, /* the function that begins at the address is gone */
        FACT_UNMAP,  /* the range's memory is gone, or replaced */
        FACT_GAP,    /* anything may have happened to the range, from `time` to `until` */
        FACT_REGION, /* the range is JIT memory of this kind, or none */
};

struct fact {
        uint64_t time;
        uint64_t address;
        union {
                uint64_t size;
                uint64_t target;
        };
        union {
                uint64_t locator; /* of a load, move or patch: where its source keeps the rest */
                uint64_t until;
        };
        uint32_t order;    /* for a timeline's sorting */
        uint8_t type;      /* enum fact_type */
        uint8_t detail;    /* a load's origin, or a region's kind */
        bool observed : 1; /* it was found in memory, and not reported; of a load: it is a stub */
        bool bytecode : 1; /* of a load: the code is for an interpreter */
        bool first : 1;    /* it precedes the others of its time, whenever it was added */
};

static inline struct fact fact_gap(uint64_t address, uint64_t size, uint64_t time, uint64_t until)
{
        return (struct fact){
                .type = FACT_GAP, .time = time, .address = address, .size = size, .until = until
        };
}

/* A move or an unload names its function by the first byte alone. */
static inline uint64_t fact_span(const struct fact *fact)
{
        return fact->type == FACT_MOVE || fact->type == FACT_UNLOAD ? 1 : fact->size;
}

/* What is unknown at its address if it is lost. A move leaves another gap at its target. */
static inline struct fact fact_gap_for(const struct fact *fact)
{
        return fact_gap(fact->address, fact_span(fact), fact->time,
                        fact->type == FACT_GAP ? fact->until : fact->time);
}

/* For one that has a range. */
static inline void fact_make_gap(struct fact *fact)
{
        fact->until = fact->type == FACT_GAP ? fact->until : fact->time;
        fact->type = FACT_GAP;
}

/* For records of which nothing is known but when they were lost. */
static inline struct fact fact_gap_everywhere(uint64_t time, uint64_t until)
{
        return fact_gap(0, UINT64_MAX, time, until);
}
