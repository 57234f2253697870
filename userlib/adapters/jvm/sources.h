/* SPDX-License-Identifier: MIT */
/* Methods' names and lines, remembered: the same few are inlined over and over. */
#pragma once

#include <jvmti.h>
#include <stdint.h>

/* What a class file says about one method. Generated classes often have no file and no lines. */
struct source {
        jmethodID method;
        char *name;       /* or NULL */
        const char *file; /* or NULL. Equal names are one pointer */
        jvmtiLineNumberEntry *table;
        jint table_size;
        uint64_t turn;       /* in which it was last compared with the JVM's */
        struct source *next; /* with the same hash */
};

/* One thread has them at a time, and another gets new ones and does not wait. NULL is failure. */
struct sources *sources_take(jvmtiEnv *jvmti);
void sources_give_back(struct sources *sources);

/* It lasts until they are given back. NULL if memory is short. */
const struct source *sources_get(struct sources *sources, jmethodID method);

/* The same, but it asks for the name again, as JVMTI lets an id be reused. It must come first. */
const struct source *sources_get_anew(struct sources *sources, jmethodID method);

/* 0 if it has none. A negative index stands for the method's entry. */
uint32_t source_line(const struct source *source, jint bytecode_index);
