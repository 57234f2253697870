/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/method-columns.h"

#include "ctl/query/instant.h"

enum format {
        FORMAT_TEXT,
        FORMAT_COUNT,
        FORMAT_ADDRESS,
        FORMAT_SECONDS,
        FORMAT_DURATION, /* seconds too, but in a fitting unit for people */
};

static const struct {
        const char *key;
        const char *heading; /* of the CSV */
        const char *label;
        enum format format;
        bool is_amount;
} columns[COLUMN_COUNT] = {
        [COLUMN_NAME] = { "name", "Method Name", "NAME", FORMAT_TEXT, false },
        [COLUMN_INDEX] = { "method_index", "Method Index", "INDEX", FORMAT_COUNT, false },
        [COLUMN_IL_BYTES] = { "il_bytes", "IL Bytes", "IL", FORMAT_COUNT, true },
        [COLUMN_BASIC_BLOCKS] = { "basic_blocks", "Basic Blocks", "BLOCKS", FORMAT_COUNT, true },
        [COLUMN_OPT_LEVEL] = { "opt_level", "Opt Level", "LEVEL", FORMAT_TEXT, false },
        [COLUMN_ADDRESS] = { "address", "Address", "ADDRESS", FORMAT_ADDRESS, false },
        [COLUMN_CODE_BYTES] = { "code_bytes", "Code Bytes", "CODE", FORMAT_COUNT, true },
        [COLUMN_LOAD_TIME] = { "load_time", "Load Time (s)", "LOADED", FORMAT_SECONDS, false },
        [COLUMN_LIFETIME] = { "lifetime", "Lifetime (s)", "LIFETIME", FORMAT_SECONDS, true },
        [COLUMN_COMPILE_CYCLES] = { "compile_cycles", "Compile Cycles", "CYCLES", FORMAT_COUNT,
                                    true },
        [COLUMN_COMPILE_TIME] = { "compile_time", "Compile Time (s)", "COMPILE", FORMAT_DURATION,
                                  true },
        [COLUMN_RUNTIME_CYCLES] = { "runtime_cycles", "Runtime Cycles", NULL, FORMAT_COUNT, true },
        [COLUMN_RUNTIME_TIME] = { "runtime_time", "Runtime Time (s)", "RUNTIME", FORMAT_DURATION,
                                  true },
};

int method_row_init(struct method_row *row, const struct method *method,
                    const struct history *history)
{
        static const enum column column_of[STATISTIC_COUNT] = {
                [STATISTIC_IL_BYTES] = COLUMN_IL_BYTES,
                [STATISTIC_BASIC_BLOCKS] = COLUMN_BASIC_BLOCKS,
                [STATISTIC_COMPILE_CYCLES] = COLUMN_COMPILE_CYCLES,
                [STATISTIC_COMPILE_NS] = COLUMN_COMPILE_TIME,
                [STATISTIC_RUNTIME_CYCLES] = COLUMN_RUNTIME_CYCLES,
                [STATISTIC_RUNTIME_NS] = COLUMN_RUNTIME_TIME,
        };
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
        cells[COLUMN_ADDRESS] = (struct cell){ true, .number = method->first->address };
        cells[COLUMN_CODE_BYTES] = (struct cell){ true, .number = method->first->size };
        for (enum statistic which = 0; which < STATISTIC_COUNT; which++)
                if (statistics_has(statistics, which))
                        cells[column_of[which]] =
                                (struct cell){ true, .number = statistics->values[which] };

        if (history->imported != IMPORT_PERF_MAP) {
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

static void print_text(struct csv *csv, const char *text)
{
        csv_text(csv, (struct bytes){ (const uint8_t *)text, strlen(text) });
}

int method_row_print_heading(struct csv *csv)
{
        for (enum column column = 0; column < COLUMN_COUNT; column++)
                print_text(csv, columns[column].heading);
        return csv_end_row(csv);
}

int method_row_print(const struct method_row *row, struct csv *csv)
{
        for (enum column column = 0; column < COLUMN_COUNT; column++) {
                const struct cell *cell = &row->cells[column];
                enum format format = columns[column].format;

                if (!cell->known)
                        csv_empty(csv);
                else if (format == FORMAT_TEXT)
                        print_text(csv, cell->text);
                else if (format == FORMAT_COUNT)
                        csv_count(csv, cell->number);
                else if (format == FORMAT_ADDRESS)
                        csv_address(csv, cell->number);
                else
                        csv_seconds(csv, cell->number);
        }
        return csv_end_row(csv);
}

static void output_cell(const struct cell *cell, enum column column, const char *key,
                        const char *label, struct output *output)
{
        static void (*const numbers[])(struct output *, const char *, const char *, uint64_t) = {
                [FORMAT_COUNT] = output_count,
                [FORMAT_ADDRESS] = output_address,
                [FORMAT_SECONDS] = output_seconds,
                [FORMAT_DURATION] = output_duration,
        };

        if (!cell->known)
                output_unknown(output, key, label);
        else if (columns[column].format == FORMAT_TEXT)
                output_text(output, key, label, cell->text);
        else
                numbers[columns[column].format](output, key, label, cell->number);
}

void method_row_output(const struct method_row *row, unsigned shown, struct output *output)
{
        output_begin_row(output);
        for (enum column column = 0; column < COLUMN_COUNT; column++)
                output_cell(&row->cells[column], column, columns[column].key,
                            column != COLUMN_NAME && (shown >> column & 1) ? columns[column].label
                                                                           : NULL,
                            output);
        /* Last for people, where a long one pushes nothing aside. */
        output_cell(&row->cells[COLUMN_NAME], COLUMN_NAME, NULL, columns[COLUMN_NAME].label,
                    output);
        output_end(output);
}
