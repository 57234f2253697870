/* SPDX-License-Identifier: MIT */
/*
 * The API knows methods by id, which each engine in a process counts for itself. One may have
 * several regions of code, keeps the name and file of the first, and is unloaded as a whole. The
 * caller serialises these calls.
 */
#pragma once

#include <sys/queue.h>

#include "api.h"
#include "jitdump.h"

struct method {
        const void *engine;
        unsigned id;
        char *name;
        char *file; /* or NULL */
        LIST_HEAD(, region) regions;
};

/* Adds a region, and forgets those that it overwrites. NULL without memory, or without a name. */
const struct method *methods_add(const void *engine, const struct itt_method *event,
                                 const char *file);

/* For code that could not be added. */
void methods_forget(const void *address, size_t size);

void methods_unload(struct jitdump *handle, const void *engine, unsigned id);

/* Reports each region again, as it is in memory now and without its lines. */
void methods_restate(struct jitdump *handle);
