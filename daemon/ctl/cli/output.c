/* SPDX-License-Identifier: MIT */
#include "ctl/cli/output.h"

#include <assert.h>
#include <inttypes.h>
#include <libsmartcols/libsmartcols.h>
#include <string.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/cli/json.h"

#define DEPTH_MAX 8
#define TABLES_MAX 8
#define ROWS_ALIGNED 10000 /* together, in a table that is printed in parts */
#define JSON_ROWS_GATHERED 16
#define SORT_COLUMN "sort key"

/* Where fields go: to `container` for JSON; else to `row`, or to a new line of `table`. */
struct scope {
        json_object *container;
        struct libscols_table *table;
        struct libscols_line *row;
};

struct output {
        struct scope scopes[DEPTH_MAX];
        struct scope *scope;

        json_object *root; /* NULL for people */
        bool begun;        /* some rows are printed already */
        struct libscols_table *tables[TABLES_MAX];
        size_t n_tables;
        struct libscols_cell *last_cell;
};

/* Takes `value`, for which NULL is JSON's null. */
static void json_put(struct output *output, const char *key, json_object *value)
{
        json_object *container = output->scope->container;
        int r = json_object_is_type(container, json_type_array)
                        ? json_object_array_add(container, value)
                        : json_object_object_add(container, key, value);

        exit_unless_allocated(r == 0);
}

/* The value is made only if it is wanted. */
#define JSON_PUT(output, key, value)                                                               \
        ((output)->root && (key) ? json_put(output, key, allocated(value)) : (void)0)

static void begin(struct output *output, const char *key, json_object *(*make)(void))
{
        struct scope inner = *output->scope;

        JSON_PUT(output, key, inner.container = make());
        assert(output->scope + 1 < output->scopes + DEPTH_MAX);
        *++output->scope = inner;
}

void output_end(struct output *output)
{
        assert(output->scope > output->scopes);
        output->scope--;
}

static void add_table(struct output *output, enum output_shape shape)
{
        struct libscols_table *table = allocated(scols_new_table());

        assert(output->n_tables < TABLES_MAX);
        output->scope->table = output->tables[output->n_tables++] = table;

        /* Cells are escaped already, and a value cut to fit a terminal could not be pasted. */
        scols_table_enable_noencoding(table, true);
        scols_table_set_termforce(table, SCOLS_TERMFORCE_NEVER);
        scols_table_set_column_separator(table, shape == OUTPUT_TABLE ? "  " : ": ");
        if (shape == OUTPUT_OBJECT) {
                allocated(scols_table_new_column(table, "label", 0, SCOLS_FL_RIGHT));
                allocated(scols_table_new_column(table, "value", 0, 0));
                scols_table_enable_noheadings(table, true);
        }
}

struct output *output_new(enum output_shape shape, bool json)
{
        struct output *output = xcalloc(1, sizeof(*output));

        output->scope = output->scopes;
        if (json)
                output->scope->container = output->root = allocated(
                        shape == OUTPUT_TABLE ? json_object_new_array() : json_object_new_object());
        else
                add_table(output, shape);
        return output;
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
        begin(output, key, json_object_new_array);
        if (!output->root)
                add_table(output, OUTPUT_TABLE);
}

static void set_cell(struct libscols_cell *cell, const char *text)
{
        exit_unless_allocated(scols_cell_set_data(cell, text) == 0);
}

void output_title(struct output *output, const char *title)
{
        if (!output->root)
                set_cell(scols_table_get_title(output->scope->table), title);
}

void output_begin_row(struct output *output)
{
        begin(output, "", json_object_new_object);
        if (!output->root)
                output->scope->row = allocated(scols_table_new_line(output->scope->table, NULL));
}

/* A column comes into being when it is first named, and keeps each flag that it is ever given. */
static struct libscols_column *get_column(struct libscols_table *table, const char *label,
                                          int flags)
{
        struct libscols_column *column;

        for (size_t i = 0; (column = scols_table_get_column(table, i)); i++)
                if (strcmp(scols_cell_get_data(scols_column_get_header(column)), label) == 0)
                        break;
        if (!column)
                column = allocated(scols_table_new_column(table, label, 0, 0));
        scols_column_set_flags(column, scols_column_get_flags(column) | flags);
        return column;
}

static void show(struct output *output, const char *label, int flags, const char *words)
{
        const struct scope *scope = output->scope;

        if (!label || output->root)
                return;
        if (scope->row) {
                output->last_cell = scols_line_get_column_cell(
                        scope->row, get_column(scope->table, label, flags));
        } else {
                struct libscols_line *line = allocated(scols_table_new_line(scope->table, NULL));

                set_cell(scols_line_get_cell(line, 0), label);
                output->last_cell = scols_line_get_cell(line, 1);
        }
        set_cell(output->last_cell, words);
}

#define show_number(output, label, ...)                                                            \
        show(output, label, SCOLS_FL_RIGHT, TEXT_PRINT(32, __VA_ARGS__))

void output_want_column(struct output *output, const char *label, bool wanted)
{
        if (!output->scope->row)
                return;

        struct libscols_column *column = get_column(output->scope->table, label, 0);
        if (wanted)
                scols_column_set_flags(column, scols_column_get_flags(column) & ~SCOLS_FL_HIDDEN);
        else if (scols_table_get_nlines(output->scope->table) == 1)
                get_column(output->scope->table, label, SCOLS_FL_HIDDEN);
}

void output_sort_key(struct output *output, const char *key)
{
        if (output->root)
                json_object_set_userdata(output->scope->container, allocated(strdup(key)),
                                         json_object_free_userdata);
        show(output, SORT_COLUMN, SCOLS_FL_HIDDEN, key);
}

static int compare_json_rows(const void *left, const void *right)
{
        json_object *const *a = left, *const *b = right;

        return strcmp(json_object_get_userdata(*a), json_object_get_userdata(*b));
}

size_t output_sort(struct output *output)
{
        if (output->root) {
                json_object_array_sort(output->scope->container, compare_json_rows);
                return json_object_array_length(output->scope->container);
        }

        struct libscols_column *column = get_column(output->scope->table, SORT_COLUMN, 0);
        scols_column_set_cmpfunc(column, scols_cmpstr_cells, NULL);
        scols_sort_table(output->scope->table, column);
        return scols_table_get_nlines(output->scope->table);
}

void output_remark(struct output *output, const char *format, ...)
{
        char remark[1024];
        va_list arguments;

        if (!output->last_cell)
                return;

        va_start(arguments, format);
        vsnprintf(remark, sizeof(remark), format, arguments);
        va_end(arguments);

        CLEANUP(freep) char *safe = allocated(text_escape(remark));
        char *joined = text_format("%s%s", scols_cell_get_data(output->last_cell), safe);

        scols_cell_refer_data(output->last_cell, allocated(joined));
}

void output_unknown(struct output *output, const char *key, const char *label)
{
        if (output->root && key)
                json_put(output, key, NULL);
        show(output, label, 0, "-");
}

void output_text(struct output *output, const char *key, const char *label, const char *text)
{
        if (!text) {
                output_unknown(output, key, label);
                return;
        }

        CLEANUP(freep) char *safe = allocated(text_escape(text));
        JSON_PUT(output, key, json_object_new_string(safe));
        show(output, label, 0, safe);
}

void output_flag(struct output *output, const char *key, const char *label, bool flag)
{
        JSON_PUT(output, key, json_object_new_boolean(flag));
        show(output, label, 0, flag ? "yes" : "no");
}

void output_count(struct output *output, const char *key, const char *label, uint64_t count)
{
        JSON_PUT(output, key, json_object_new_uint64(count));
        show_number(output, label, "%" PRIu64, count);
}

void output_bytes(struct output *output, const char *key, const char *label, uint64_t bytes)
{
        const char *unit = "BKMGTPE";
        double scaled = (double)bytes;

        for (; scaled >= 1024; unit++)
                scaled /= 1024;
        JSON_PUT(output, key, json_object_new_uint64(bytes));
        show_number(output, label, "%.*f%c", *unit != 'B', scaled, *unit);
}

/* With every digit, which a double would not keep. */
static json_object *json_seconds(bool negative, uint64_t ns)
{
        return json_object_new_double_s((negative ? -1 : 1) * (double)ns / NS_PER_S,
                                        TEXT_PRINT(32, "%s%" PRIu64 ".%09" PRIu64,
                                                   negative ? "-" : "", ns / NS_PER_S,
                                                   ns % NS_PER_S));
}

void output_seconds(struct output *output, const char *key, const char *label, uint64_t ns)
{
        JSON_PUT(output, key, json_seconds(false, ns));
        show_number(output, label, "%.3f s", (double)ns / NS_PER_S);
}

static void show_duration(struct output *output, const char *label, const char *sign, uint64_t ns)
{
        static const char *const units[] = { "ns", "us", "ms", "s" };
        double scaled = (double)ns;
        size_t unit = 0;

        for (; scaled >= 1000 && unit + 1 < N_ELEMENTS(units); unit++)
                scaled /= 1000;
        show_number(output, label, "%s%.*f %s", sign, unit > 0 ? 2 : 0, scaled, units[unit]);
}

void output_duration(struct output *output, const char *key, const char *label, uint64_t ns)
{
        JSON_PUT(output, key, json_seconds(false, ns));
        show_duration(output, label, "", ns);
}

void output_count_change(struct output *output, const char *key, const char *label, uint64_t before,
                         uint64_t after)
{
        int64_t change = (int64_t)(after - before);

        JSON_PUT(output, key, json_object_new_int64(change));
        show_number(output, label, "%s%" PRId64, change > 0 ? "+" : "", change);
}

void output_duration_change(struct output *output, const char *key, const char *label,
                            uint64_t before, uint64_t after)
{
        uint64_t ns = distance_u64(before, after);

        JSON_PUT(output, key, json_seconds(after < before, ns));
        show_duration(output, label, after < before ? "-" : "+", ns);
}

void output_share(struct output *output, const char *key, double share)
{
        JSON_PUT(output, key, json_object_new_double(share));
        output_remark(output, " (%.1f%%)", 100 * share);
}

void output_percent(struct output *output, const char *key, const char *label, double share)
{
        JSON_PUT(output, key, json_object_new_double(share));
        show_number(output, label, "%.1f%%", 100 * share);
}

void output_address(struct output *output, const char *key, const char *label, uint64_t address)
{
        const char *text = TEXT_PRINT(32, "0x%" PRIx64, address);

        JSON_PUT(output, key, json_object_new_string(text));
        show(output, label, SCOLS_FL_RIGHT, text);
}

void output_date(struct output *output, const char *key, const char *label, uint64_t ns)
{
        time_t seconds = (time_t)(ns / NS_PER_S);
        struct tm date;
        char text[64];

        bool known = ns != 0 && (output->root ? gmtime_r : localtime_r)(&seconds, &date) &&
                     strftime(text, sizeof(text), output->root ? "%FT%TZ" : "%F %T %Z", &date) > 0;
        output_text(output, key, label, known ? text : NULL);
}

/* A part of an array goes without the brackets that other parts bring. */
static void print_json(struct output *output, bool last, FILE *file)
{
        size_t size;
        const char *text = json_object_to_json_string_length(output->root, JSON_STYLE, &size);

        exit_unless_allocated(text != NULL);
        if (output->begun && json_object_array_length(output->root) > 0)
                fputc(',', file);
        fwrite(text + output->begun, 1, size - output->begun - (last ? 0 : strlen("\n]")), file);
        if (last)
                fputc('\n', file);
}

int output_print_to(struct output *output, FILE *file)
{
        if (output->root)
                print_json(output, true, file);

        for (size_t i = 0; i < output->n_tables; i++) {
                if (scols_table_is_empty(output->tables[i]))
                        continue;
                if (i > 0)
                        fputc('\n', file);

                scols_table_set_stream(output->tables[i], file);
                int r = scols_print_table(output->tables[i]);
                if (r < 0)
                        return log_errno(r, "cannot format the output: %m");
        }
        return 0;
}

int output_print_some(struct output *output)
{
        int r = 0;

        if (output->root && json_object_array_length(output->root) >= JSON_ROWS_GATHERED) {
                print_json(output, false, stdout);
                json_object_array_del_idx(output->root, 0, json_object_array_length(output->root));
                output->begun = true;
        } else if (!output->root && scols_table_get_nlines(output->tables[0]) >= ROWS_ALIGNED) {
                r = output_print(output);
                scols_table_remove_lines(output->tables[0]);
                scols_table_enable_noheadings(output->tables[0], true);
                output->last_cell = NULL;
        }
        return r;
}
