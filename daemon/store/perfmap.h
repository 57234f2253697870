/* SPDX-License-Identifier: MIT */
/* Reading a perf map: lines of "START SIZE NAME", with both numbers in hexadecimal. */
#pragma once

#include "base/bytes.h"
#include "base/macro.h"

#define PERF_MAP_PATH "/tmp/perf-%u.map" /* where perf looks for that of a pid */
#define PERF_MAP_NAME_MAX (64 * KIB)

struct perf_map {
        struct bytes text;
        struct bytes rest;
        uint64_t n_lines; /* so far */
        uint8_t newline;
};

struct perf_map_entry {
        uint64_t line;       /* from 1 */
        struct bytes text;   /* all of that line */
        const char *mistake; /* static. If it is set, there is no name, and may be no size */

        uint64_t address;
        uint32_t size; /* the range does not wrap */
        struct bytes name;
};

/* Borrows `text`. Fails with -EILSEQ if that is UTF-16 or UTF-32. */
int perf_map_init(struct perf_map *map, struct bytes text);

/* Takes the next line that is neither blank nor a comment. False at the end. */
bool perf_map_take(struct perf_map *map, struct perf_map_entry *ret_entry);

/* Whether the first entry of `text` is a perf map's. */
bool perf_map_recognize(struct bytes text);

/*
 * A map that we keep up to date has a mark, which tells it from a runtime's. That is the fraction
 * of its time of modification: no reader of maps sees it, and anyone else's write erases it.
 */
int perf_map_mark(int fd);
bool perf_map_has_mark(uint32_t modified_ns);
bool perf_map_is_marked(const char *path);
