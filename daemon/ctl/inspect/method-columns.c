/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/method-columns.h"

#include <string.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "ctl/inspect/recompiles.h"
#include "ctl/query/instant.h"

/* A cell holds a share in these parts, which are written as nanoseconds are. */
#define SHARE_PARTS NS_PER_S

/* A field of RFC 4180. It is made safe, and stays text in a spreadsheet. */
static void csv_text(const char *text)
{
        CLEANUP(freep) char *safe = allocated(text_escape(text));
        char first = safe[strspn(safe, " ")];
        bool is_formula = first && strchr("=+-@", first);

        /* Many spreadsheets also split at semicolons. */
        if (!is_formula && !strpbrk(safe, ",;\"")) {
                fputs_unlocked(safe, stdout);
                return;
        }

        fputs_unlocked(is_formula ? "\"'" : "\"", stdout);
        for (const char *c = safe; *c; c++) {
                if (*c == '"')
                        putchar_unlocked('"');
                putchar_unlocked(*c);
        }
        putchar_unlocked('"');
}

/* printf() would take a third of the time for a large capture. */
static inline void print_digits(uint64_t number, unsigned base, size_t at_least)
{
        char digits[20], *first = digits + sizeof(digits);

        for (; number > 0 || at_least > 0; number /= base, at_least -= at_least > 0)
                *--first = "0123456789abcdef"[number % base];
        while (first < digits + sizeof(digits))
                putchar_unlocked(*first++);
}

static void csv_count(uint64_t count)
{
        print_digits(count, 10, 1);
}

static void csv_seconds(uint64_t ns)
{
        print_digits(ns / NS_PER_S, 10, 1);
        putchar_unlocked('.');
        print_digits(ns % NS_PER_S, 10, 9);
}

static void csv_address(uint64_t address)
{
        fputs_unlocked("0x", stdout);
        print_digits(address, 16, 1);
}

static void output_parts(struct output *output, const char *key, const char *label, uint64_t parts)
{
        output_percent(output, key, label, (double)parts / SHARE_PARTS);
}

/* How a number is written. */
struct format {
        void (*output)(struct output *output, const char *key, const char *label, uint64_t number);
        void (*csv)(uint64_t number);
};

static const struct format count = { output_count, csv_count };
static const struct format address = { output_address, csv_address };
static const struct format seconds = { output_seconds, csv_seconds };
static const struct format duration = { output_duration, csv_seconds };
static const struct format share = { output_parts, csv_seconds };

static const struct {
        const char *key;
        const char *heading; /* of the CSV */
        const char *label;
        const struct format *format; /* NULL for text */
        bool is_amount;
} columns[COLUMN_COUNT] = {
        [COLUMN_NAME] = { "name", "Method Name", "NAME", NULL, false },
        [COLUMN_INDEX] = { "method_index", "Method Index", "INDEX", &count, false },
        [COLUMN_IL_BYTES] = { "il_bytes", "IL Bytes", "IL", &count, true },
        [COLUMN_BASIC_BLOCKS] = { "basic_blocks", "Basic Blocks", "BLOCKS", &count, true },
        [COLUMN_OPT_LEVEL] = { "opt_level", "Opt Level", "LEVEL", NULL, false },
        [COLUMN_ADDRESS] = { "address", "Address", "ADDRESS", &address, false },
        [COLUMN_CODE_BYTES] = { "code_bytes", "Code Bytes", "CODE", &count, true },
        [COLUMN_LOAD_TIME] = { "load_time", "Load Time (s)", "LOADED", &seconds, false },
        [COLUMN_LIFETIME] = { "lifetime", "Lifetime (s)", "LIFETIME", &seconds, true },
        [COLUMN_COMPILE_CYCLES] = { "compile_cycles", "Compile Cycles", "CYCLES", &count, true },
        [COLUMN_COMPILE_TIME] = { "compile_time", "Compile Time (s)", "COMPILE", &duration, true },
        [COLUMN_RUNTIME_CYCLES] = { "runtime_cycles", "Runtime Cycles", NULL, &count, true },
        [COLUMN_RUNTIME_TIME] = { "runtime_time", "Runtime Time (s)", "RUNTIME", &duration, true },
        [COLUMN_COMPILE_ID] = { "compile_id", "Compile Id", "ID", &count, false },
        [COLUMN_RECOMPILES] = { "recompiles", "Recompiles", "RECOMPILES", &count, true },
        [COLUMN_SELF_SAMPLES] = { "self_samples", "Self Samples", "SAMPLES", &count, true },
        [COLUMN_SELF_SHARE] = { "self_share", "Self Share", "SELF", &share, true },
        [COLUMN_TOTAL_SAMPLES] = { "total_samples", "Total Samples", NULL, &count, true },
        [COLUMN_TOTAL_SHARE] = { "total_share", "Total Share", "TOTAL", &share, true },
};

int method_table_init(struct method_table *table, const struct subject *subject)
{
        CLEANUP(heat_deinit) struct heat heat = { 0 };

        *table = (struct method_table){ subject, .n_columns = COLUMN_SELF_SAMPLES };

        int r = method_list_init(&table->list, subject->history)
                        ?: recompiles_count(&table->list, subject->history, &table->recompiles);
        if (r < 0 || !subject_has_samples(subject))
                return r;

        heat_init(&heat, subject);
        table->measures = heat_of_methods(&heat, &table->list);
        table->n_columns = COLUMN_COUNT;
        return 0;
}

void method_table_deinit(struct method_table *table)
{
        free(table->measures);
        free(table->recompiles);
        method_list_deinit(&table->list);
}

/* Sets the cell of some samples, and that of their share after it. */
static void set_weight(struct cell cells[2], const struct subject *subject, struct weight weight)
{
        cells[0] = (struct cell){ true, .number = weight.samples };
        cells[1] = (struct cell){ true, .number = (uint64_t)(subject_share(subject, weight) *
                                                             SHARE_PARTS) };
}

int method_row_init(struct method_row *row, const struct method_table *table,
                    const struct method *method)
{
        static const enum column column_of[STATISTIC_COUNT] = {
                [STATISTIC_IL_BYTES] = COLUMN_IL_BYTES,
                [STATISTIC_BASIC_BLOCKS] = COLUMN_BASIC_BLOCKS,
                [STATISTIC_COMPILE_CYCLES] = COLUMN_COMPILE_CYCLES,
                [STATISTIC_COMPILE_NS] = COLUMN_COMPILE_TIME,
                [STATISTIC_RUNTIME_CYCLES] = COLUMN_RUNTIME_CYCLES,
                [STATISTIC_RUNTIME_NS] = COLUMN_RUNTIME_TIME,
        };
        const struct history *history = table->subject->history;
        size_t index = (size_t)(method - table->list.methods);
        const struct statistics *statistics = &row->facts.statistics;
        struct cell *cells = memset(row->cells, 0, sizeof(row->cells));

        int r = method_read(method, history, &row->facts);
        if (r < 0)
                return r;

        cells[COLUMN_NAME] =
                (struct cell){ true, .text = (const char *)row->facts.function.name.data };
        cells[COLUMN_INDEX] = (struct cell){ true, .number = statistics->method_index };
        cells[COLUMN_OPT_LEVEL] =
                (struct cell){ statistics->opt_level[0] != '\0', .text = statistics->opt_level };
        cells[COLUMN_COMPILE_ID] = (struct cell){ row->facts.hotspot.compile_id > 0,
                                                  .number = row->facts.hotspot.compile_id };
        cells[COLUMN_ADDRESS] = (struct cell){ true, .number = method->first->address };
        cells[COLUMN_CODE_BYTES] = (struct cell){ true, .number = method->first->size };
        cells[COLUMN_RECOMPILES] = (struct cell){ table->recompiles[index] != RECOMPILES_UNKNOWN,
                                                  .number = table->recompiles[index] };
        if (table->measures) {
                set_weight(&cells[COLUMN_SELF_SAMPLES], table->subject,
                           table->measures[index].self);
                set_weight(&cells[COLUMN_TOTAL_SAMPLES], table->subject,
                           table->measures[index].total);
        }
        row->n_columns = table->n_columns;
        for (enum statistic which = 0; which < STATISTIC_COUNT; which++)
                if (statistics_has(statistics, which))
                        cells[column_of[which]] =
                                (struct cell){ true, .number = statistics->values[which] };

        if (history->provenance.imported != IMPORT_PERF_MAP) {
                struct cell *load = &cells[COLUMN_LOAD_TIME], *life = &cells[COLUMN_LIFETIME];

                /* A load may be dated before the capture began. */
                load->known = instant_elapsed(
                        history, max_u64(method->first->begin, history->identity.begin),
                        &load->number);
                life->known = method_lifetime(method, history, &life->number);
        }
        return 0;
}

enum column column_find(const char *key)
{
        for (enum column column = 0; column < COLUMN_COUNT; column++) {
                const char *ours = columns[column].key, *theirs = key;

                while (*ours && (*ours == *theirs || (*ours == '_' && *theirs == '-')))
                        ours++, theirs++;
                if (!*ours && !*theirs)
                        return column;
        }
        return COLUMN_COUNT;
}

const char *column_key(enum column column)
{
        return columns[column].key;
}

bool column_is_amount(enum column column)
{
        return columns[column].is_amount;
}

static void end_field(enum column column, enum column n_columns)
{
        putchar_unlocked(column + 1 < n_columns ? ',' : '\n');
}

void method_row_print_heading(const struct method_table *table)
{
        for (enum column column = 0; column < table->n_columns; column++) {
                csv_text(columns[column].heading);
                end_field(column, table->n_columns);
        }
}

void method_row_print(const struct method_row *row)
{
        for (enum column column = 0; column < row->n_columns; column++) {
                const struct cell *cell = &row->cells[column];

                if (cell->known && columns[column].format)
                        columns[column].format->csv(cell->number);
                else if (cell->known)
                        csv_text(cell->text);
                end_field(column, row->n_columns);
        }
}

static void output_cell(const struct cell *cell, enum column column, const char *key,
                        const char *label, struct output *output)
{
        if (!cell->known)
                output_unknown(output, key, label);
        else if (!columns[column].format)
                output_text(output, key, label, cell->text);
        else
                columns[column].format->output(output, key, label, cell->number);
}

void method_row_output(const struct method_row *row, unsigned shown, struct output *output)
{
        output_begin_row(output);
        for (enum column column = 0; column < row->n_columns; column++)
                output_cell(&row->cells[column], column, columns[column].key, NULL, output);
        /* People see the samples first. */
        for (unsigned i = 0; shown != 0 && i < COLUMN_COUNT; i++) {
                enum column column = (COLUMN_SELF_SAMPLES + i) % COLUMN_COUNT;

                if (column != COLUMN_NAME && shown >> column & 1)
                        output_cell(&row->cells[column], column, NULL, columns[column].label,
                                    output);
        }
        /* Last for people, where a long one pushes nothing aside. */
        output_cell(&row->cells[COLUMN_NAME], COLUMN_NAME, NULL, columns[COLUMN_NAME].label,
                    output);
        output_end(output);
}
