/* SPDX-License-Identifier: MIT */
#include "ctl/csv.h"

#include <inttypes.h>
#include <stdarg.h>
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

__attribute__((format(printf, 2, 3))) static void append_number(struct csv *csv, const char *format,
                                                                ...)
{
        char text[32];
        va_list arguments;

        va_start(arguments, format);
        int length = vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        buffer_append(&csv->row, text, (size_t)length);
        csv_empty(csv);
}

void csv_count(struct csv *csv, uint64_t count)
{
        append_number(csv, "%" PRIu64, count);
}

void csv_seconds(struct csv *csv, uint64_t ns)
{
        append_number(csv, "%" PRIu64 ".%09" PRIu64, ns / NS_PER_S, ns % NS_PER_S);
}

void csv_address(struct csv *csv, uint64_t address)
{
        append_number(csv, "0x%" PRIx64, address);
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
