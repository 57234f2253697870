/* SPDX-License-Identifier: MIT */
/* A method as a row, stated once for sorting, the table, JSON and CSV. */
#pragma once

#include "ctl/inspect/heat.h"

/* In the order of the CSV. */
enum column {
        COLUMN_NAME,
        COLUMN_INDEX,
        COLUMN_IL_BYTES,
        COLUMN_BASIC_BLOCKS,
        COLUMN_OPT_LEVEL,
        COLUMN_ADDRESS,
        COLUMN_CODE_BYTES,
        COLUMN_LOAD_TIME,
        COLUMN_LIFETIME,
        COLUMN_COMPILE_CYCLES,
        COLUMN_COMPILE_TIME,
        COLUMN_RUNTIME_CYCLES,
        COLUMN_RUNTIME_TIME,
        COLUMN_COMPILE_ID,
        COLUMN_RECOMPILES,
        COLUMN_SELF_SAMPLES, /* from here on, only a recording has them */
        COLUMN_SELF_SHARE,
        COLUMN_TOTAL_SAMPLES,
        COLUMN_TOTAL_SHARE,
        COLUMN_COUNT,
};

struct cell {
        bool known;
        uint64_t number;
        const char *text; /* in the history, or in the row itself */
};

/* What the rows are made of. */
struct method_table {
        const struct subject *subject;
        struct method_list list;
        uint32_t *recompiles;
        struct measure *measures; /* NULL for a capture */
        enum column n_columns;
};

/* Logs its failure. It needs method_table_deinit() even then. */
int method_table_init(struct method_table *table, const struct subject *subject);
void method_table_deinit(struct method_table *table);

struct method_row {
        struct method_facts facts;
        struct cell cells[COLUMN_COUNT];
        enum column n_columns;
};

/* For one of the table's methods. Logs its failure. The row must not be copied. */
int method_row_init(struct method_row *row, const struct method_table *table,
                    const struct method *method);

/* By its JSON key, in which '-' may stand for '_'. COLUMN_COUNT if there is none. */
enum column column_find(const char *key);

const char *column_key(enum column column);

/* Whether the rows of most interest are those with the largest values. */
bool column_is_amount(enum column column);

/* As CSV. */
void method_row_print_heading(const struct method_table *table);
void method_row_print(const struct method_row *row);

/* People see the columns that have a bit in `shown`. */
void method_row_output(const struct method_row *row, unsigned shown, struct output *output);
