/* SPDX-License-Identifier: MIT */
/* The processes of a recording, as its own records show them. All times are on its clock. */
#pragma once

#include "base/rangemap.h"
#include "elf/buildid.h"
#include "model/index.h"
#include "perfdata/recording.h"

/* Past the kernel's PID_MAX_LIMIT. Its mappings only name files, so all of them are kept. */
#define IMPOSSIBLE_PID 9999999

/* A fork or an exec: what the pid had before is gone. */
struct birth {
        uint64_t time;
        struct process *process;
        struct process *parent; /* NULL for an exec */
};

struct marker {
        char *path;
        uint64_t time;
};

/* An executable mapping that may have to do with a program's text on huge pages. */
struct text {
        uint64_t number; /* of its event */
        uint64_t time;
        uint64_t start, end, offset;
        char *path; /* NULL for anonymous memory that is no copy of a file */
        bool anonymous;
};

/* An executable one. */
struct mapping {
        uint64_t number; /* of its event */
        uint64_t time;
        uint64_t start, end, offset;
        char *path;               /* NULL for JIT memory */
        uint64_t inode;           /* or 0 */
        struct build_id build_id; /* or "" */
};

/* A source's code as a process had it, between two births. */
struct image {
        const struct source *source;
        uint64_t from, until; /* `from` is the same for all images of one life */
        uint64_t frozen;      /* for a parent's code: the time of the fork; else 0 */
};

/* All that had one pid. */
struct process {
        uint32_t pid;
        size_t number;    /* counts the processes from 0 */
        uint64_t last;    /* when it was last sampled, or forked a child */
        char command[16]; /* its latest name; empty if it has only its parent's */
        uint64_t command_time;

        struct birth fork;          /* its latest, or zeros */
        struct rangemap jit_memory; /* at any time */
        struct rangemap files;      /* see process_file_at() */
        struct rangemap memfds;     /* the JIT memory for which perf reads no perf map */

        struct mapping *mappings; /* by time; only if they are kept */
        size_t n_mappings;
        struct rangemap latest_mappings; /* with their indexes as values */
        struct timeline former_mappings; /* the parts that others replaced; likewise as locators */
        struct index former_index;

        struct text *texts; /* by number */
        size_t n_texts;

        struct birth *births; /* by time */
        size_t n_births;
        struct marker *markers;
        size_t n_markers;
        struct image *images; /* its own, and then its ancestors' */
        size_t n_images;
};

/* A zeroed set is empty. */
struct processes {
        struct rangemap by_pid;
        size_t count;
        struct birth *births; /* of all, by time */
        size_t n_births;
        uint64_t first, last; /* the recording's times */
};

void processes_deinit(struct processes *processes);

struct process *processes_find(const struct processes *processes, uint32_t pid);

/* By pid. The first follows NULL, and NULL the last. */
struct process *processes_next(const struct processes *processes, const struct process *process);

/* An image without a source, for the life that the pid had at that time or up to `slack` later. */
struct image process_life(const struct process *process, uint64_t time, uint64_t slack);

bool process_has_jit_memory(const struct process *process, uint64_t address);

/*
 * The executable file that was last mapped at an address, if that was by `time`. The range has when
 * it was mapped, and as its value when JIT memory replaced it, or UINT64_MAX.
 */
const struct range *process_file_at(const struct process *process, uint64_t address, uint64_t time);

/* What had an address at a time, or NULL. */
const struct mapping *process_mapping_at(const struct process *process, uint64_t address,
                                         uint64_t time);

/* A later time until which that, and the life of the process, stay the same. */
uint64_t process_mapping_end(const struct process *process, uint64_t address, uint64_t time);

/* Adds the addresses of the executable files that a fork passes on. */
void birth_list_files(const struct birth *birth, struct rangemap *files);

/* If that event maps a copy of a file's text over the original, the part of the file; or NULL. */
const struct text *process_moved_text(const struct process *process, uint64_t number);

/* Its name at the recording's end, or "". */
const char *process_command(const struct process *process);
