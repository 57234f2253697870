/* SPDX-License-Identifier: MIT */
#include "ctl/cli/output.h"

#include <assert.h>
#include <inttypes.h>
#include <libsmartcols/libsmartcols.h>
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/json.h"

#define DEPTH_MAX 8
#define TABLES_MAX 8
#define ROWS_ALIGNED 10000 /* together, in a table that is printed in parts */
#define JSON_ROWS_GATHERED 16

/* Where facts go: to `container` for JSON; else to `row`, or to a new line of `table`. */
struct scope {
        json_object *container;
        struct libscols_table *table;
        struct libscols_line *row;
};

struct output {
        bool json;
        bool failed;
        struct scope scopes[DEPTH_MAX];
        size_t depth;

        json_object *root;
        bool begun; /* some rows are printed already */
        struct libscols_table *tables[TABLES_MAX];
        size_t n_tables;
        struct libscols_cell *last_cell;
};

static struct scope *current(struct output *output)
{
        return &output->scopes[output->depth];
}

static struct scope *enter(struct output *output)
{
        assert(output->depth + 1 < DEPTH_MAX);
        output->scopes[output->depth + 1] = *current(output);
        output->depth++;
        return current(output);
}

void output_end(struct output *output)
{
        assert(output->depth > 0);
        output->depth--;
}

static bool wants_json(const struct output *output, const char *key)
{
        return output->json && key && !output->failed;
}

static bool wants_words(const struct output *output)
{
        return !output->json && !output->failed;
}

/* Takes `value`, for which NULL is JSON's null. */
static void json_put_nullable(struct output *output, const char *key, json_object *value)
{
        json_object *container = current(output)->container;
        int r = json_object_is_type(container, json_type_array)
                        ? json_object_array_add(container, value)
                        : json_object_object_add(container, key, value);

        if (r < 0) {
                json_object_put(value);
                output->failed = true;
        }
}

static void json_put(struct output *output, const char *key, json_object *value)
{
        if (value)
                json_put_nullable(output, key, value);
        else
                output->failed = true;
}

static struct scope *begin(struct output *output, const char *key, json_object *(*make)(void))
{
        json_object *container = NULL;

        if (wants_json(output, key)) {
                container = make();
                json_put(output, key, container);
        }

        struct scope *scope = enter(output);
        scope->container = container;
        return scope;
}

static struct libscols_table *add_table(struct output *output)
{
        struct libscols_table *table = scols_new_table();

        if (!table) {
                output->failed = true;
                return NULL;
        }
        assert(output->n_tables < TABLES_MAX);
        output->tables[output->n_tables++] = table;

        /* Cells are escaped already, and a value cut to fit a terminal could not be pasted. */
        scols_table_enable_noencoding(table, true);
        scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
        scols_table_set_column_separator(table, "  ");
        return table;
}

static struct libscols_table *add_label_table(struct output *output)
{
        struct libscols_table *table = add_table(output);

        if (!table || !scols_table_new_column(table, "label", 0, SCOLS_FL_RIGHT) ||
            !scols_table_new_column(table, "value", 0, 0) ||
            scols_table_enable_noheadings(table, true) < 0 ||
            scols_table_set_column_separator(table, ": ") < 0)
                output->failed = true;
        return table;
}

int output_new(enum output_shape shape, bool json, struct output **ret_output)
{
        CLEANUP(output_freep) struct output *output = calloc(1, sizeof(*output));

        if (!output)
                return log_errno(-ENOMEM, "%m");

        output->json = json;
        if (json) {
                output->root =
                        shape == OUTPUT_TABLE ? json_object_new_array() : json_object_new_object();
                output->scopes[0].container = output->root;
                output->failed = !output->root;
        } else {
                output->scopes[0].table =
                        shape == OUTPUT_TABLE ? add_table(output) : add_label_table(output);
        }
        *ret_output = STEAL(output);
        return 0;
}

void output_free(struct output *output)
{
        if (!output)
                return;
        for (size_t i = 0; i < output->n_tables; i++)
                scols_unref_table(output->tables[i]);
        json_object_put(output->root);
        free(output);
}

void output_begin_object(struct output *output, const char *key)
{
        begin(output, key, json_object_new_object);
}

void output_begin_list(struct output *output, const char *key)
{
        begin(output, key, json_object_new_array);
}

void output_begin_table(struct output *output, const char *key)
{
        struct scope *scope = begin(output, key, json_object_new_array);

        if (wants_words(output))
                scope->table = add_table(output);
}

void output_title(struct output *output, const char *title)
{
        if (wants_words(output))
                output->failed = scols_cell_set_data(scols_table_get_title(current(output)->table),
                                                     title) < 0;
}

void output_begin_row(struct output *output)
{
        struct scope *scope = begin(output, "", json_object_new_object);

        if (wants_words(output)) {
                scope->row = scols_table_new_line(scope->table, NULL);
                output->failed = !scope->row;
        }
}

/* A column comes into being with its first cell, and is set to the right if any is a number. */
static struct libscols_cell *row_cell(const struct scope *scope, const char *label, int flags)
{
        struct libscols_column *column;

        for (size_t i = 0; (column = scols_table_get_column(scope->table, i)); i++)
                if (strcmp(scols_cell_get_data(scols_column_get_header(column)), label) == 0)
                        break;
        if (!column)
                column = scols_table_new_column(scope->table, label, 0, 0);
        if (!column)
                return NULL;

        scols_column_set_flags(column, scols_column_get_flags(column) | flags);
        return scols_line_get_column_cell(scope->row, column);
}

static struct libscols_cell *labelled_cell(const struct scope *scope, const char *label)
{
        struct libscols_line *line = scols_table_new_line(scope->table, NULL);

        return line && scols_line_set_data(line, 0, label) == 0 ? scols_line_get_cell(line, 1)
                                                                : NULL;
}

static void show(struct output *output, const char *label, int flags, const char *words)
{
        const struct scope *scope = current(output);

        if (!label || !wants_words(output))
                return;
        output->last_cell =
                scope->row ? row_cell(scope, label, flags) : labelled_cell(scope, label);
        output->failed = !output->last_cell || scols_cell_set_data(output->last_cell, words) < 0;
}

void output_remark(struct output *output, const char *format, ...)
{
        char remark[1024], *joined;
        va_list arguments;

        if (!wants_words(output) || !output->last_cell)
                return;

        va_start(arguments, format);
        vsnprintf(remark, sizeof(remark), format, arguments);
        va_end(arguments);

        CLEANUP(freep) char *safe = text_escape(remark);
        if (!safe || asprintf(&joined, "%s%s", scols_cell_get_data(output->last_cell), safe) < 0)
                output->failed = true;
        else
                scols_cell_refer_data(output->last_cell, joined);
}

void output_unknown(struct output *output, const char *key, const char *label)
{
        if (wants_json(output, key))
                json_put_nullable(output, key, NULL);
        show(output, label, 0, "-");
}

void output_text(struct output *output, const char *key, const char *label, const char *text)
{
        if (!text) {
                output_unknown(output, key, label);
                return;
        }

        CLEANUP(freep) char *safe = text_escape(text);
        output->failed |= !safe;
        if (wants_json(output, key))
                json_put(output, key, json_object_new_string(safe));
        show(output, label, 0, safe);
}

void output_flag(struct output *output, const char *key, const char *label, bool flag)
{
        if (wants_json(output, key))
                json_put(output, key, json_object_new_boolean(flag));
        show(output, label, 0, flag ? "yes" : "no");
}

void output_count(struct output *output, const char *key, const char *label, uint64_t count)
{
        char words[32];

        if (wants_json(output, key))
                json_put(output, key, json_object_new_uint64(count));
        snprintf(words, sizeof(words), "%" PRIu64, count);
        show(output, label, SCOLS_FL_RIGHT, words);
}

void output_bytes(struct output *output, const char *key, const char *label, uint64_t bytes)
{
        const char *unit = "BKMGTPE";
        double scaled = (double)bytes;
        char words[32];

        for (; scaled >= 1024; unit++)
                scaled /= 1024;
        snprintf(words, sizeof(words), "%.*f%c", *unit != 'B', scaled, *unit);
        output_count(output, key, NULL, bytes);
        show(output, label, SCOLS_FL_RIGHT, words);
}

static void json_put_seconds(struct output *output, const char *key, bool negative, uint64_t ns)
{
        char text[32];

        snprintf(text, sizeof(text), "%s%" PRIu64 ".%09" PRIu64, negative ? "-" : "", ns / NS_PER_S,
                 ns % NS_PER_S);
        if (wants_json(output, key))
                json_put(output, key,
                         json_object_new_double_s((negative ? -1 : 1) * (double)ns / NS_PER_S,
                                                  text));
}

void output_seconds(struct output *output, const char *key, const char *label, uint64_t ns)
{
        char words[32];

        json_put_seconds(output, key, false, ns);
        snprintf(words, sizeof(words), "%.3f s", (double)ns / NS_PER_S);
        show(output, label, SCOLS_FL_RIGHT, words);
}

static void show_duration(struct output *output, const char *label, const char *sign, uint64_t ns)
{
        static const char *const units[] = { "ns", "us", "ms", "s" };
        double scaled = (double)ns;
        size_t unit = 0;
        char words[32];

        for (; scaled >= 1000 && unit + 1 < N_ELEMENTS(units); unit++)
                scaled /= 1000;
        snprintf(words, sizeof(words), "%s%.*f %s", sign, unit > 0 ? 2 : 0, scaled, units[unit]);
        show(output, label, SCOLS_FL_RIGHT, words);
}

void output_duration(struct output *output, const char *key, const char *label, uint64_t ns)
{
        json_put_seconds(output, key, false, ns);
        show_duration(output, label, "", ns);
}

void output_count_change(struct output *output, const char *key, const char *label, uint64_t before,
                         uint64_t after)
{
        int64_t change = (int64_t)(after - before);
        char words[32];

        if (wants_json(output, key))
                json_put(output, key, json_object_new_int64(change));
        snprintf(words, sizeof(words), "%s%" PRId64, change > 0 ? "+" : "", change);
        show(output, label, SCOLS_FL_RIGHT, words);
}

void output_duration_change(struct output *output, const char *key, const char *label,
                            uint64_t before, uint64_t after)
{
        uint64_t ns = distance_u64(before, after);

        json_put_seconds(output, key, after < before, ns);
        show_duration(output, label, after < before ? "-" : "+", ns);
}

void output_share(struct output *output, const char *key, double share)
{
        if (wants_json(output, key))
                json_put(output, key, json_object_new_double(share));
        output_remark(output, " (%.1f%%)", 100 * share);
}

void output_address(struct output *output, const char *key, const char *label, uint64_t address)
{
        char text[32];

        snprintf(text, sizeof(text), "0x%" PRIx64, address);
        output_text(output, key, NULL, text);
        show(output, label, SCOLS_FL_RIGHT, text);
}

void output_date(struct output *output, const char *key, const char *label, uint64_t ns)
{
        time_t seconds = (time_t)(ns / NS_PER_S);
        struct tm date;
        char text[64];

        if (ns == 0 || !(output->json ? gmtime_r : localtime_r)(&seconds, &date)) {
                output_unknown(output, key, label);
                return;
        }
        strftime(text, sizeof(text), output->json ? "%FT%TZ" : "%F %T %Z", &date);
        output_text(output, key, label, text);
}

/* A part of an array goes without the brackets that other parts bring. */
static int print_json(struct output *output, bool last)
{
        size_t size;
        const char *text = json_object_to_json_string_length(
                output->root,
                JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE,
                &size);

        if (!text)
                return -ENOMEM;
        if (output->begun && json_object_array_length(output->root) > 0)
                putchar(',');
        fwrite(text + output->begun, 1, size - output->begun - (last ? 0 : strlen("\n]")), stdout);
        if (last)
                putchar('\n');
        return 0;
}

static int print_tables(const struct output *output)
{
        for (size_t i = 0; i < output->n_tables; i++) {
                if (scols_table_is_empty(output->tables[i]))
                        continue;
                if (i > 0)
                        putchar('\n');

                int r = scols_print_table(output->tables[i]);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int print(struct output *output, bool last)
{
        int r = -ENOMEM;

        if (!output->failed)
                r = output->json ? print_json(output, last) : print_tables(output);
        return r < 0 ? log_errno(r, "cannot format the output: %m") : 0;
}

int output_print(struct output *output)
{
        return print(output, true);
}

int output_print_some(struct output *output)
{
        if (output->failed)
                return print(output, false);

        size_t n_rows = output->json ? json_object_array_length(output->root)
                                     : scols_table_get_nlines(output->tables[0]);
        if (n_rows < (output->json ? JSON_ROWS_GATHERED : ROWS_ALIGNED))
                return 0;

        int r = print(output, false);
        if (output->json) {
                json_object_array_del_idx(output->root, 0, n_rows);
        } else {
                scols_table_remove_lines(output->tables[0]);
                scols_table_enable_noheadings(output->tables[0], true);
        }
        output->begun = true;
        output->last_cell = NULL;
        return r;
}
