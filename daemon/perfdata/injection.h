/* SPDX-License-Identifier: MIT */
/*
 * The state of one injection, for its steps alone. They run in the order in which they are
 * declared. All times are on the recording's clock.
 */
#pragma once

#include "perfdata/index.h"
#include "perfdata/inject.h"
#include "perfdata/objects.h"
#include "perfdata/relation.h"

/* How long after code first ran its runtime may report it. */
#define LATENESS_MAX (2 * NS_PER_S)

/* A capture, or a dump that a runtime wrote. */
struct source {
        struct history *history;
        struct index index;
        uint64_t clock_error;

        struct rangemap placed; /* a slot's number, as an address, to its placement's */
        struct placement *placements;
        size_t n_placements;
        struct objects objects;
};

/* A source's code as one process had it, for the life of one process image. */
struct image {
        struct source *source;
        uint64_t from, until;
        uint64_t frozen; /* for a child without a capture: its code is as at this time; else 0 */

        /* A slot's number, as an address, to its first need; TIME_NEVER: only its end is. */
        struct rangemap needed;
};

/* A fork or an exec: what the pid had before is gone. */
struct birth {
        uint64_t time;
        struct task *task;
        struct task *parent; /* NULL for an exec */
};

struct marker {
        char *path;
        uint64_t time;
};

struct recorded_mapping {
        uint64_t number;
        uint64_t time;
        uint64_t start, end;
        uint64_t backing; /* a hash of its file's name; 0 for JIT memory */
        bool executable;
};

/* All that had one pid. */
struct task {
        struct inject_process counts; /* first, for its pid */
        struct task *parent;          /* of its latest fork */
        struct rangemap jit_memory;   /* at any time */
        struct rangemap files;        /* executable ones, each range with when it was last mapped */

        bool has_own_mounts;

        struct birth *births;
        size_t n_births;
        struct marker *markers;
        size_t n_markers;
        struct image *images;
        size_t n_images;
        struct recorded_mapping *mappings; /* only if it has images */
        size_t n_mappings;
        struct rangemap objects; /* a file's address in our memory, to when its extras were added */
};

/* A mapping to add. Without a source, it gives the range back to nameless memory. */
struct addition {
        uint64_t time;
        uint64_t order;
        uint64_t address, size;
        const struct source *source;
        uint32_t placement;
        uint32_t pid;
};

struct injection {
        const struct inject_options *options;
        struct inject_report *report;
        struct fault *fault;
        struct recording *recording;
        unsigned passes_done;

        uint64_t first, last;
        void *tasks_by_pid;
        struct task **tasks;
        size_t n_tasks;
        struct task *recent_task;

        struct present present;
        struct source **sources;
        size_t n_sources;
        bool clock_refused; /* a source is out for no other reason */

        struct addition *additions;
        size_t n_additions;
        uint64_t *omissions; /* the numbers of records */
        size_t n_omissions;

        struct rewriter *rewriter;
        size_t n_added;
        size_t n_omitted;
};

/* Reads the recording once. A failure of `visit` without a fault is reported as its errno value. */
int injection_pass(struct injection *injection,
                   int (*visit)(struct injection *injection, const struct event *event));

int injection_note(struct injection *injection, const char *format, ...) PRINTF(2, 3);

/* tasks.c: the first pass, for the processes and their lives. */
int tasks_survey(struct injection *injection);
struct task *task_find(struct injection *injection, uint32_t pid);
bool task_has_jit_memory(const struct task *task, uint64_t address);
uint64_t mapping_backing(const char *path);

int births_compare(const void *a, const void *b);
void tasks_deinit(struct injection *injection);

/* lives.c, for sources.c: the life of the process image that had the task's pid at that time. */
struct image task_image_around(const struct task *task, uint64_t time, uint64_t slack);

/* Gives each forked child its parent's images. All sources must have been found. */
int lives_inherit(struct injection *injection);

/* sources.c: which captures and dumps belong to the processes. */
int sources_find(struct injection *injection);
void sources_deinit(struct injection *injection);

/* needs.c: the second pass, for the code that samples touch. */
int needs_gather(struct injection *injection);

/* plan.c: the mappings to add and to omit, both in order. */
int plan_make(struct injection *injection);

/* emit.c: the ELF files, and the third pass, which writes the output. */
int emit(struct injection *injection);
