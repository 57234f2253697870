/* SPDX-License-Identifier: MIT */
/* Allocation that exits when it fails, for jitdumpctl. The daemon must not use it. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/log.h"
#include "base/rangemap.h"

struct rescue {
        void (*run)(void *userdata);
        void *userdata;
        const struct rescue *outer;
};

void rescue_begin(struct rescue *rescue, void (*run)(void *userdata), void *userdata);
void rescue_end(const struct rescue *rescue);

/* An exit skips CLEANUP(). Within this scope it calls `run` first, to remove or save files. */
#define ON_OUT_OF_MEMORY(run, userdata)                                                            \
        CLEANUP(rescue_end) struct rescue rescue_##run;                                            \
        rescue_begin(&rescue_##run, run, userdata)

_Noreturn void exit_out_of_memory(void);

static inline void exit_unless_allocated(bool succeeded)
{
        if (!succeeded)
                exit_out_of_memory();
}

/* For the result of any function that allocates. */
static inline void *allocated(void *pointer)
{
        exit_unless_allocated(pointer != NULL);
        return pointer;
}

/* Never NULL, even for no elements. */
static inline void *xcalloc(size_t count, size_t size)
{
        return allocated(calloc(count ?: 1, size));
}

static inline void xrangemap_insert(struct rangemap *map, const struct range *range)
{
        exit_unless_allocated(rangemap_insert(map, range) == 0);
}

static inline void xrangemap_assign(struct rangemap *map, struct range range)
{
        exit_unless_allocated(rangemap_assign(map, range) == 0);
}

static inline void xrangemap_cover(struct rangemap *map, uint64_t start, uint64_t end)
{
        exit_unless_allocated(rangemap_cover(map, start, end) == 0);
}

#define XAPPEND(array, count, ...)                                                                 \
        exit_unless_allocated(ARRAY_APPEND(array, count, __VA_ARGS__) == 0)
