/* SPDX-License-Identifier: MIT */
/* A method as a row, stated once for sorting, the table, JSON and CSV. */
#pragma once

#include "ctl/cli/output.h"
#include "ctl/query/method.h"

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
        COLUMN_COUNT,
};

struct cell {
        bool known;
        uint64_t number;
        const char *text; /* in the history, or in the row itself */
};

struct method_row {
        struct method_facts facts;
        struct cell cells[COLUMN_COUNT];
};

/* Logs its failure. The row must not be copied. */
int method_row_init(struct method_row *row, const struct method *method,
                    const struct history *history);

/* By its JSON key, in which '-' may stand for '_'. COLUMN_COUNT if there is none. */
enum column column_find(const char *key);

const char *column_key(enum column column);

/* Whether the rows of most interest are those with the largest values. */
bool column_is_amount(enum column column);

/* As CSV. */
void method_row_print_heading(void);
void method_row_print(const struct method_row *row);

/* People see the columns that have a bit in `shown`. */
void method_row_output(const struct method_row *row, unsigned shown, struct output *output);
