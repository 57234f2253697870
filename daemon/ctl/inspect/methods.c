/* SPDX-License-Identifier: MIT */
#include <fnmatch.h>

#include "base/log.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/method-columns.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"

struct query {
        const char *capture;
        const char *name;
        const char *opt_level;
        uint64_t min_size;
        struct instant instant; /* the latest stands for any time */

        enum column order; /* COLUMN_COUNT: as they were stored */
        bool reverse;
        uint64_t limit;
        bool json, csv;
};

/* A method that the query takes, with what it is sorted by. */
struct choice {
        const struct method *method;
        bool known;
        union {
                uint64_t number;
                const char *name;
        };
        char opt_level[sizeof(((struct statistics *)0)->opt_level)];
};

struct shortlist {
        struct choice *choices;
        size_t n_choices;
        unsigned filled; /* the columns that tell something of any of them */
};

static void shortlist_deinit(struct shortlist *shortlist)
{
        free(shortlist->choices);
}

static bool takes(const struct query *query, const struct method_row *row)
{
        const char *name = row->cells[COLUMN_NAME].text;

        return row->cells[COLUMN_CODE_BYTES].number >= query->min_size &&
               (!query->opt_level ||
                strcasecmp(query->opt_level, row->cells[COLUMN_OPT_LEVEL].text) == 0) &&
               (!query->name || strstr(name, query->name) || fnmatch(query->name, name, 0) == 0);
}

static int choose(struct shortlist *shortlist, const struct method *method,
                  const struct method_row *row, enum column order)
{
        const struct cell *key = &row->cells[order == COLUMN_COUNT ? COLUMN_ADDRESS : order];
        struct choice choice = { method, key->known, .number = key->number };

        if (order == COLUMN_NAME)
                choice.name = key->text;
        if (order == COLUMN_OPT_LEVEL)
                memcpy(choice.opt_level, key->text, sizeof(choice.opt_level));

        for (enum column column = 0; column < COLUMN_COUNT; column++)
                if (row->cells[column].known &&
                    (column != COLUMN_INDEX || row->cells[column].number))
                        shortlist->filled |= 1U << column;
        if (ARRAY_APPEND(shortlist->choices, shortlist->n_choices, choice) < 0)
                return log_errno(-ENOMEM, "%m");
        return 0;
}

/* Unknown values come last either way, and equal ones stay in their order. */
static int compare_choices(const void *left, const void *right, void *userdata)
{
        const struct choice *a = left, *b = right;
        const struct query *query = userdata;
        int order = compare_u64((uintptr_t)a->method, (uintptr_t)b->method), by_key = order;

        if (query->order == COLUMN_NAME)
                by_key = strcmp(a->name, b->name);
        else if (query->order == COLUMN_OPT_LEVEL)
                by_key = strcmp(a->opt_level, b->opt_level);
        else if (query->order != COLUMN_COUNT)
                by_key = column_is_amount(query->order) ? compare_u64(b->number, a->number)
                                                        : compare_u64(a->number, b->number);
        return b->known - a->known ?: (query->reverse ? -by_key : by_key) ?: order;
}

/* Where rows go. Without `output`, to `csv`. */
struct printer {
        struct output *output;
        struct csv csv;
        unsigned columns; /* that people see */
        uint64_t n_rows;
};

static void printer_deinit(struct printer *printer)
{
        output_freep(&printer->output);
        csv_deinit(&printer->csv);
}

static int print_row(struct printer *printer, const struct method_row *row)
{
        printer->n_rows++;
        if (!printer->output)
                return method_row_print(row, &printer->csv);
        method_row_output(row, printer->columns, printer->output);
        return output_print_some(printer->output);
}

static bool wants_more(const struct query *query, const struct printer *printer)
{
        return printer->n_rows < query->limit && !ferror(stdout);
}

static bool was_there(const struct method *method, const struct history *history, uint64_t time)
{
        return method->first->begin <= time && time < min_u64(method->last->end, history->end);
}

/* Rows are printed at once, unless they have to be sorted or people's columns depend on them. */
static int print_methods(const struct query *query, const struct history *history, uint64_t time,
                         struct printer *printer)
{
        CLEANUP(method_list_deinit) struct method_list list = { 0 };
        CLEANUP(shortlist_deinit) struct shortlist shortlist = { 0 };
        bool sorted = query->order != COLUMN_COUNT || query->reverse;
        bool at_once = !sorted && (query->csv || query->json);
        struct method_row row;

        int r = method_list_init(&list, history);
        for (size_t i = 0; i < list.n_methods && r == 0 && wants_more(query, printer); i++) {
                const struct method *method = &list.methods[i];

                if (time != TIME_NEVER && !was_there(method, history, time))
                        continue;
                r = method_row_init(&row, method, history);
                if (r == 0 && takes(query, &row))
                        r = at_once ? print_row(printer, &row)
                                    : choose(&shortlist, method, &row, query->order);
        }

        if (r != 0 || !shortlist.choices)
                return r;
        if (query->order != COLUMN_COUNT && !(shortlist.filled & 1U << query->order))
                log_warning("none of these methods has a value for %s, so they are in the order of "
                            "the capture",
                            column_key(query->order));
        if (sorted)
                qsort_r(shortlist.choices, shortlist.n_choices, sizeof(*shortlist.choices),
                        compare_choices, (void *)query);
        printer->columns = shortlist.filled;
        for (size_t i = 0; i < shortlist.n_choices && r == 0 && wants_more(query, printer); i++)
                r = method_row_init(&row, shortlist.choices[i].method, history)
                            ?: print_row(printer, &row);
        return r;
}

static int methods(const struct query *query)
{
        CLEANUP(history_freep) struct history *history = NULL;
        CLEANUP(printer_deinit) struct printer printer = { 0 };
        uint64_t time = TIME_NEVER;

        int r = capture_open(query->capture, &history);
        if (r == 0)
                method_warn_of_losses(history);
        if (r == 0 && query->instant.kind != INSTANT_LATEST)
                r = instant_resolve(&query->instant, history, &time);
        if (r == 0 && query->csv)
                r = method_row_print_heading(&printer.csv);
        if (!query->csv)
                printer.output = output_new(OUTPUT_TABLE, query->json);
        if (r == 0)
                r = print_methods(query, history, time, &printer);
        if (r != 0 || query->csv)
                return r;

        if (printer.n_rows == 0 && query->limit > 0 && !query->json)
                log_info("%s",
                         history->timeline.n_versions ? "no method matches" : "it has no code");
        return output_print(printer.output);
}

static struct query arg = { .order = COLUMN_COUNT, .limit = UINT64_MAX };

static int parse_order(const struct verb_option *option, const char *text)
{
        arg.order = column_find(text);
        if (arg.order == COLUMN_COUNT)
                return verb_usage_error("there is no column '%s' to sort by", text);
        return 0;
}

static const struct verb_option options[] = {
        { "name", 0, "PATTERN", "only names that contain this text, or match this glob",
          .text = &arg.name },
        { "opt-level", 0, "LEVEL", "only this tier", .text = &arg.opt_level },
        { "min-size", 0, "BYTES", "only methods with at least this much code",
          .parse = verb_parse_count, .to = &arg.min_size },
        { "time", 0, "T", "only methods that were there then", .parse = instant_parse_option,
          .to = &arg.instant },
        { "sort", 0, "COLUMN", "sizes and durations with the largest first, the rest rising",
          .parse = parse_order },
        { "reverse", .help = "the other way round", .flag = &arg.reverse },
        { "limit", 0, "N", "only the first N", .parse = verb_parse_count, .to = &arg.limit },
        { "csv", .help = "print CSV", .flag = &arg.csv },
        { 0 },
};

static int methods_main(char **operands, bool json)
{
        if (json && arg.csv)
                return verb_usage_error("choose one of --json and --csv");
        arg.capture = operands[0];
        arg.json = json;
        return methods(&arg);
}

const struct verb verb_methods = {
        .name = "methods",
        .arguments = "[OPTION...] CAPTURE",
        .summary = "List the compiled methods, with their sizes and compile times",
        .description = CAPTURE_HELP INSTANT_HELP
        "COLUMN is name, method-index, il-bytes, basic-blocks, opt-level, address,\n"
        "code-bytes, load-time, lifetime, compile-cycles, compile-time, runtime-cycles or\n"
        "runtime-time.\n",
        .examples = "  jitdumpctl methods $(pidof java) --sort code-bytes --limit 20\n"
                    "  jitdumpctl methods 4242 --csv > methods.csv\n",
        .options = options,
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = methods_main,
};
