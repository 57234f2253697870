/* SPDX-License-Identifier: MIT */
/* A compiled method's lines and inlined calls, from what HotSpot says about its instructions. */
#pragma once

#include <jvmti.h>

#include "jitdump.h"

struct lines {
        struct jitdump_line *entries;
        size_t n_entries;
        struct jitdump_inline *inlines;
        size_t n_inlines;
        const char *name;        /* of the method itself, or NULL */
        struct sources *sources; /* which own the names */
};

/* Leaves the tables empty if the JVM says nothing about this method, or memory is short. */
void lines_init(struct lines *lines, jvmtiEnv *jvmti, jmethodID method, const void *code,
                size_t code_size, const void *compile_info);
void lines_deinit(struct lines *lines);
