/* SPDX-License-Identifier: MIT */
/*
 * The API knows methods by id. One may have several regions of code, takes its name and file from
 * the first, and is unloaded as a whole. The caller serialises these calls.
 */
#pragma once

#include <sys/queue.h>

#include "api.h"
#include "jitdump.h"

struct method {
        unsigned id;
        char *name;
        char *file; /* or NULL */
        LIST_HEAD(, region) regions;
};

/* Adds a region, and forgets those that it overwrites. NULL without memory, or without a name. */
const struct method *methods_add(const struct itt_method *event, const char *file);

void methods_unload(struct jitdump *handle, unsigned id);
