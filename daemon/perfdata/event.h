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
        uint32_t pid;
        struct bytes raw;
        struct file_section payload;

        union {
                struct {
                        uint64_t ip;
                        bool in_user;           /* `ip` is an address of the process */
                        struct bytes chain;     /* with perf's context markers */
                        struct bytes branches;  /* from, to and flags, repeated */
                        struct bytes registers; /* of user mode */
                        struct bytes stack;     /* the part that was filled */
                } sample;
                struct {
                        uint64_t address, size, offset;
                        const char *path;
                        bool executable; /* -d and --call-graph dwarf record the others too */
                } mapping;
                uint32_t parent_pid;
        };
};

/* Fills in a zeroed event. What it points to lies in the record, or in `scratch`. */
int event_decode(struct header *header, const struct record *record, struct buffer *scratch,
                 struct event *event);

/* Appends what ends a record of this event. Its id is 0, which stands for the first event. */
void trailer_append(struct buffer *buffer, const struct perf_event_attr *attr, uint32_t pid,
                    uint64_t time);
