/* SPDX-License-Identifier: MIT */
/* A compiled method's line table, from what HotSpot says about inlining. */
#pragma once

#include <jvmti.h>

#include "jitdump.h"

struct lines {
        jvmtiEnv *jvmti;
        struct jitdump_line *entries;
        size_t n_entries;
        void *sources; /* a tsearch() tree, which owns the entries' file names */
};

/* Leaves the table empty if the JVM has no lines for this method, or memory is short. */
void lines_init(struct lines *lines, jvmtiEnv *jvmti, jmethodID method, const void *code,
                size_t code_size, const void *compile_info);
void lines_deinit(struct lines *lines);
