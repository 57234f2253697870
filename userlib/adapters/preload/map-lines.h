/* SPDX-License-Identifier: MIT */
/* Reports the lines of a perf map as they are written. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "report.h"

/* What has come through one descriptor. A zeroed one is new. */
struct map_lines {
        char *partial; /* the line that has no end yet */
        size_t size;
        struct stamp flushed; /* the lines to come were made after this */
        bool buffered;        /* several have come at once, so any may be late */
        const char *glue;     /* the name of the few bytes between two lines, if those are code */
        bool has_line;
};

/* Returns what follows the address and the size, or NULL if they are no range of code. */
char *map_line_take_range(char *text, uint64_t *ret_address, uint64_t *ret_size);

/* For a descriptor that has just been opened. */
void map_lines_begin(struct map_lines *lines, const char *glue);

/* After lines that did not come this way, so that the next is not taken to follow the last. */
void map_lines_interrupt(void);

/* The bytes of one write. */
void map_lines_take(struct map_lines *lines, const char *data, size_t size);
