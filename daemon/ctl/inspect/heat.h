/* SPDX-License-Identifier: MIT */
/* Where in its JIT code a process's samples were. */
#pragma once

#include "ctl/cli/output.h"
#include "ctl/inspect/subject.h"
#include "ctl/query/method.h"

/* A zeroed one has no samples. */
struct heat {
        const struct subject *subject;
        struct heat_spot *spots; /* by version and offset */
        size_t n_spots;
        uint64_t *counted; /* for each stack, the last measure that has it */
        uint64_t n_measures;
};

struct measure {
        struct weight self;  /* the processor was there */
        struct weight total; /* or in something that was called from there, or in the kernel */
        uint64_t number;
};

void heat_init(struct heat *heat, const struct subject *subject);
void heat_deinit(struct heat *heat);

/*
 * Adds some bytes of a version to a measure, which begins zeroed. A sample counts once however
 * often its stack comes by, provided that one measure is finished before the next begins.
 */
void heat_add(struct heat *heat, struct measure *measure, const struct version *version,
              uint32_t offset, uint32_t size);

static inline struct measure heat_of(struct heat *heat, const struct version *version,
                                     uint32_t offset, uint32_t size)
{
        struct measure measure = { 0 };

        heat_add(heat, &measure, version, offset, size);
        return measure;
}

struct callee {
        const char *name; /* NULL if there is none */
        bool has_others;
};

/* The function that most stacks have right below some bytes, however the call gets there. */
struct callee heat_find_callee(const struct heat *heat, const struct version *version,
                               uint32_t offset, uint32_t size);

/* For each method of a list, through all its moves and patches. A new array. */
struct measure *heat_of_methods(struct heat *heat, const struct method_list *list);

/* Orders the hotter first. */
int measure_compare(const struct measure *a, const struct measure *b);

/* For JSON. */
void measure_output(const struct measure *measure, const struct subject *subject,
                    struct output *output);
