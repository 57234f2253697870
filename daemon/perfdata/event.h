/* SPDX-License-Identifier: MIT */
/* The kernel's records, whose layout depends on their event: see perf_event_open(2). */
#pragma once

#include "perfdata/header.h"

enum event_kind {
        EVENT_OTHER,
        EVENT_SAMPLE,
        EVENT_MAPPING, /* MMAP or MMAP2 of user memory */
        EVENT_FORK,    /* of a process; not of a thread, nor one that perf made up at its start */
        EVENT_EXEC,
};

/* A record. What it points to lasts until the next is read. Lists are of unaligned 64-bit words. */
struct event {
        enum event_kind kind;
        uint64_t number; /* from 0, and the same in each pass */
        uint64_t time;   /* 0 if it has none */
        uint32_t pid, tid;
        uint32_t parent_tid; /* if the thread was made now, as the first of a process or not */
        const char *command; /* if it got that name now */
        struct bytes raw;
        const struct perf_event_attr *attr; /* of a sample */
        struct file_section payload;
        uint64_t trace_size; /* of a sample, with --aux-sample */
        bool trace_lost;

        union {
                struct {
                        uint64_t ip;
                        uint64_t period;
                        uint64_t cookie; /* or 0; a record without `attr` has the chain's rest */
                        bool in_kernel;
                        bool in_user;           /* `ip` is an address of the process */
                        struct bytes chain;     /* with perf's context markers */
                        struct bytes branches;  /* from, to and flags, repeated */
                        struct bytes registers; /* of user mode */
                        struct bytes stack;     /* the part that was filled */
                        bool is_32_bit;

                        /* Whole fields of `raw`: the chain, and the registers with the stack. */
                        struct bytes chain_field, copy_fields;
                } sample;
                struct {
                        uint64_t address, size, offset;
                        uint64_t inode; /* or 0 */
                        const char *path;
                        bool executable; /* -d and --call-graph dwarf record the others too */
                } mapping;
                uint32_t parent_pid;
        };
};

#define SAMPLE_COPY_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* Whether its samples have what --call-graph dwarf asks for. */
static inline bool attr_copies_stacks(const struct perf_event_attr *attr)
{
        return (~attr->sample_type & (SAMPLE_COPY_FIELDS | PERF_SAMPLE_CALLCHAIN)) == 0;
}

/* Fills in a zeroed event. What it points to lies in the record, or in `scratch`. */
int event_decode(struct header *header, const struct record *record, struct buffer *scratch,
                 struct event *event);

/* Appends what ends a record of this event. Its id is 0, which stands for the first event. */
void trailer_append(struct buffer *buffer, const struct perf_event_attr *attr, uint32_t pid,
                    uint64_t time);
