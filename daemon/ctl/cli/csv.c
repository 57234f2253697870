/* SPDX-License-Identifier: MIT */
#include "ctl/cli/csv.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"

void csv_deinit(struct csv *csv)
{
        buffer_deinit(&csv->row);
        buffer_deinit(&csv->safe);
}

/* Each field ends with a comma, and a row's last becomes its newline. */
void csv_empty(struct csv *csv)
{
        buffer_append(&csv->row, ",", 1);
}

static void append_quoted(struct buffer *row, const char *text, bool is_formula)
{
        buffer_append(row, "\"'", 1 + is_formula);
        for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
                buffer_append(row, text, (size_t)(quote - text) + 1);
                buffer_append(row, "\"", 1);
        }
        buffer_append(row, text, strlen(text));
        buffer_append(row, "\"", 1);
}

void csv_text(struct csv *csv, struct bytes text)
{
        csv->safe.size = 0;
        text_append_escaped(&csv->safe, (const char *)text.data, text.size);
        buffer_append(&csv->safe, "", 1);
        if (csv->safe.failed)
                return;

        const char *safe = (const char *)csv->safe.data;
        char first = safe[strspn(safe, " ")];
        bool is_formula = first && strchr("=+-@", first);

        /* Many spreadsheets also split at semicolons. */
        if (is_formula || strpbrk(safe, ",;\""))
                append_quoted(&csv->row, safe, is_formula);
        else
                buffer_append(&csv->row, safe, csv->safe.size - 1);
        csv_empty(csv);
}

/* printf() would take a third of the time for a large capture. */
static inline void append_digits(struct buffer *row, uint64_t number, unsigned base,
                                 size_t at_least)
{
        char digits[20], *first = digits + sizeof(digits);

        for (; number > 0 || at_least > 0; number /= base, at_least -= at_least > 0)
                *--first = "0123456789abcdef"[number % base];
        buffer_append(row, first, (size_t)(digits + sizeof(digits) - first));
}

void csv_count(struct csv *csv, uint64_t count)
{
        append_digits(&csv->row, count, 10, 1);
        csv_empty(csv);
}

void csv_seconds(struct csv *csv, uint64_t ns)
{
        append_digits(&csv->row, ns / NS_PER_S, 10, 1);
        buffer_append(&csv->row, ".", 1);
        append_digits(&csv->row, ns % NS_PER_S, 10, 9);
        csv_empty(csv);
}

void csv_address(struct csv *csv, uint64_t address)
{
        buffer_append(&csv->row, "0x", 2);
        append_digits(&csv->row, address, 16, 1);
        csv_empty(csv);
}

int csv_end_row(struct csv *csv)
{
        if (csv->row.failed || csv->safe.failed)
                return log_errno(-ENOMEM, "cannot format the output: %m");

        buffer_set(&csv->row, csv->row.size - 1, "\n", 1);
        fwrite(csv->row.data, 1, csv->row.size, stdout);
        csv->row.size = 0;
        return 0;
}
