/* SPDX-License-Identifier: MIT */
/*
 * What a verb reports, stated once for people and for --json. A field has a `key` for JSON and a
 * `label` for people, and is kept from whichever is NULL. In a table the label heads a column;
 * elsewhere it starts a line. Any text is made safe. Without memory, the program exits.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/macro.h"

enum output_shape {
        OUTPUT_OBJECT, /* fields, which may be followed by tables */
        OUTPUT_TABLE,  /* rows */
};

struct output;

struct output *output_new(enum output_shape shape, bool json);
void output_free(struct output *output);
DEFINE_CLEANUP(struct output *, output_free)

/* Logs its failure. */
int output_print_to(struct output *output, FILE *file);

static inline int output_print(struct output *output)
{
        return output_print_to(output, stdout);
}

/* After a row of an OUTPUT_TABLE: once many have gathered, prints and forgets them. Logs too. */
int output_print_some(struct output *output);

/* Each of these lasts until its output_end(). People see no trace of an object or a list. */
void output_begin_object(struct output *output, const char *key);
void output_begin_list(struct output *output, const char *key); /* its fields have the key "" */
void output_begin_table(struct output *output, const char *key);
void output_begin_row(struct output *output);
void output_end(struct output *output);

/* For people only: a line above the table that was just begun, if it gets any rows. */
void output_title(struct output *output, const char *title);

/* For a column that people see only if some row wants it. Every row must call this. */
void output_want_column(struct output *output, const char *label, bool wanted);

/* Give each row of a table a key, and then sort the table by those, as strcmp() would. */
void output_sort_key(struct output *output, const char *key);
size_t output_sort(struct output *output); /* returns the number of rows */

/* null in JSON, and a dash for people. So is NULL text. */
void output_unknown(struct output *output, const char *key, const char *label);
void output_text(struct output *output, const char *key, const char *label, const char *text);
void output_flag(struct output *output, const char *key, const char *label, bool flag);
void output_count(struct output *output, const char *key, const char *label, uint64_t count);
void output_bytes(struct output *output, const char *key, const char *label, uint64_t bytes);
void output_seconds(struct output *output, const char *key, const char *label, uint64_t ns);

/* Calls one of these functions if the value is known, and else output_unknown(). */
#define OUTPUT_IF(known, function, output, key, label, value)                                      \
        ((known) ? function(output, key, label, value) : output_unknown(output, key, label))

/* Seconds in JSON too, but in a unit that suits it for people. */
void output_duration(struct output *output, const char *key, const char *label, uint64_t ns);

/* A fraction of 1 in JSON. People get a percentage, as a remark on the last field. */
void output_share(struct output *output, const char *key, double share);

/* The same as a field of its own. */
void output_percent(struct output *output, const char *key, const char *label, double share);

/* The difference from `before` to `after`, with its sign. */
void output_count_change(struct output *output, const char *key, const char *label, uint64_t before,
                         uint64_t after);
void output_duration_change(struct output *output, const char *key, const char *label,
                            uint64_t before, uint64_t after);

/* A string in JSON, where many readers would round a number of 64 bits. */
void output_address(struct output *output, const char *key, const char *label, uint64_t address);

/* Nanoseconds since 1970, or 0 if unknown. RFC 3339 in JSON, and local time for people. */
void output_date(struct output *output, const char *key, const char *label, uint64_t ns);

/* For people only: more words after the last field that they were shown. */
void output_remark(struct output *output, const char *format, ...) PRINTF(2, 3);
