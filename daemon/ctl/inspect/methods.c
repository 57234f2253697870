/* SPDX-License-Identifier: MIT */
#include <fnmatch.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/method-columns.h"
#include "ctl/query/captures.h"
#include "ctl/query/instant.h"

static struct {
        const char *name;
        const char *opt_level;
        uint64_t min_size;
        struct instant instant; /* the latest stands for any time */

        enum column order; /* COLUMN_COUNT: as they were stored */
        bool reverse;
        uint64_t limit;
        bool csv;
        bool all;
        struct subject_choice choice;
} arg = { .order = COLUMN_COUNT, .limit = UINT64_MAX };

/* A method that the query takes, with what it is sorted by. */
struct choice {
        const struct method *method;
        bool known;
        uint32_t total_share; /* which breaks ties */
        union {
                uint64_t number;
                const char *name;
        };
        char opt_level[sizeof(((struct statistics *)0)->opt_level)];
};

static bool takes(const struct method_row *row)
{
        const char *name = row->cells[COLUMN_NAME].text;

        return row->cells[COLUMN_CODE_BYTES].number >= arg.min_size &&
               (!arg.opt_level ||
                strcasecmp(arg.opt_level, row->cells[COLUMN_OPT_LEVEL].text) == 0) &&
               (!arg.name || strstr(name, arg.name) || fnmatch(arg.name, name, 0) == 0);
}

static struct choice choose(const struct method *method, const struct method_row *row)
{
        const struct cell *key =
                &row->cells[arg.order == COLUMN_COUNT ? COLUMN_ADDRESS : arg.order];
        struct choice choice = { method, key->known,
                                 (uint32_t)row->cells[COLUMN_TOTAL_SHARE].number,
                                 .number = key->number };

        if (arg.order == COLUMN_NAME)
                choice.name = key->text;
        if (arg.order == COLUMN_OPT_LEVEL)
                memcpy(choice.opt_level, key->text, sizeof(choice.opt_level));
        return choice;
}

/* A bit for each column that tells something. */
static unsigned filled_columns(const struct method_row *row)
{
        unsigned filled = 0;

        for (enum column column = 0; column < COLUMN_COUNT; column++)
                if (row->cells[column].known &&
                    ((column != COLUMN_INDEX && column != COLUMN_RECOMPILES) ||
                     row->cells[column].number))
                        filled |= 1U << column;
        return filled;
}

/* Unknown values come last either way, and equal ones stay in their order. */
static int compare_choices(const void *left, const void *right)
{
        const struct choice *a = left, *b = right;
        int order = compare_u64((uintptr_t)a->method, (uintptr_t)b->method), by_key = order;

        if (arg.order == COLUMN_NAME)
                by_key = strcmp(a->name, b->name);
        else if (arg.order == COLUMN_OPT_LEVEL)
                by_key = strcmp(a->opt_level, b->opt_level);
        else if (arg.order != COLUMN_COUNT)
                by_key = column_is_amount(arg.order) ? compare_u64(b->number, a->number)
                                                     : compare_u64(a->number, b->number);
        by_key = by_key ?: compare_u64(b->total_share, a->total_share);
        return b->known - a->known ?: (arg.reverse ? -by_key : by_key) ?: order;
}

struct printer {
        struct output *output; /* NULL for CSV */
        unsigned columns;      /* that people see */
        uint64_t n_rows;
        bool only_sampled;
        size_t n_unsampled; /* that were left out for it */
};

static int print_row(struct printer *printer, const struct method_row *row)
{
        printer->n_rows++;
        if (!printer->output) {
                method_row_print(row);
                return 0;
        }
        method_row_output(row, printer->columns, printer->output);
        return output_print_some(printer->output);
}

static bool wants_more(const struct printer *printer)
{
        return printer->n_rows < arg.limit && !ferror(stdout);
}

static bool was_there(const struct method *method, uint64_t capture_end, uint64_t time)
{
        return method->first->begin <= time && time < min_u64(method->last->end, capture_end);
}

/* Rows are printed at once, unless they have to be sorted or people's columns depend on them. */
static int print_methods(const struct method_table *table, uint64_t time, bool for_people,
                         struct printer *printer)
{
        const struct history *history = table->subject->history;
        CLEANUP(freep) struct choice *choices = NULL;
        bool sorted = arg.order != COLUMN_COUNT || arg.reverse;
        size_t n_choices = 0;
        struct method_row row;
        int r = 0;

        for (size_t i = 0; i < table->list.n_methods && r == 0 && wants_more(printer); i++) {
                const struct method *method = &table->list.methods[i];

                if (time != TIME_NEVER && !was_there(method, history->meta.end, time))
                        continue;
                r = method_row_init(&row, table, method);
                if (r < 0 || !takes(&row))
                        continue;
                if (printer->only_sampled && row.cells[COLUMN_TOTAL_SAMPLES].number == 0) {
                        printer->n_unsampled++;
                } else if (sorted || for_people) {
                        XAPPEND(choices, n_choices, choose(method, &row));
                        printer->columns |= filled_columns(&row);
                } else {
                        r = print_row(printer, &row);
                }
        }

        if (r != 0 || !choices)
                return r;
        if (arg.order != COLUMN_COUNT && arg.order != COLUMN_RECOMPILES &&
            !(printer->columns & 1U << arg.order))
                log_warning("none of these methods has a value for %s, so they are in the order of "
                            "the capture",
                            column_key(arg.order));
        if (sorted)
                qsort(choices, n_choices, sizeof(*choices), compare_choices);
        for (size_t i = 0; i < n_choices && r == 0 && wants_more(printer); i++)
                r = method_row_init(&row, table, choices[i].method) ?: print_row(printer, &row);
        return r;
}

static int methods(char **operands, bool json)
{
        CLEANUP(subject_deinit) struct subject subject = { 0 };
        CLEANUP(method_table_deinit) struct method_table table = { 0 };
        CLEANUP(output_freep)
        struct output *output = arg.csv ? NULL : output_new(OUTPUT_TABLE, json);
        struct printer printer = { .output = output };
        bool for_people = !json && !arg.csv;
        uint64_t time = TIME_NEVER;

        if (json && arg.csv)
                return verb_usage_error("choose one of --json and --csv");

        int r = subject_init(&subject, operands[0], arg.choice, HISTORY_WHOLE);
        const struct history *history = subject.history;
        if (r == 0)
                method_warn_of_losses(history);
        if (r == 0 && arg.instant.kind != INSTANT_LATEST)
                r = instant_resolve_whole(&arg.instant, history, &time);
        if (r == 0)
                r = method_table_init(&table, &subject);
        if (r != 0)
                return r;

        if (subject_has_samples(&subject) && arg.order == COLUMN_COUNT) {
                arg.order = COLUMN_SELF_SHARE;
                printer.only_sampled = for_people && !arg.all && !arg.name;
        }
        if (arg.csv)
                method_row_print_heading(&table);
        r = print_methods(&table, time, for_people, &printer);
        if (r < 0 || !output)
                return r;

        if (for_people && subject_has_samples(&subject))
                log_info("shares are of all %" PRIu64 " samples of %s in process %" PRIu32,
                         subject.all.samples, subject_event(&subject), subject.pid);
        if (printer.n_unsampled > 0)
                log_info("leaving out %zu without samples; see --all", printer.n_unsampled);
        else if (printer.n_rows == 0 && arg.limit > 0 && for_people)
                log_info("%s",
                         history->timeline.n_versions ? "no method matches" : "it has no code");
        return output_print(output);
}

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
        { "sort", 0, "COLUMN", "amounts with the largest first, the rest rising",
          .parse = parse_order },
        { "reverse", .help = "the other way round", .flag = &arg.reverse },
        { "limit", 0, "N", "only the first N", .parse = verb_parse_count, .to = &arg.limit },
        { "csv", .help = "print CSV", .flag = &arg.csv },
        { "all", .help = "for a recording, the methods without samples too", .flag = &arg.all },
        SUBJECT_OPTIONS(arg.choice),
        { 0 },
};

const struct verb verb_methods = {
        .name = "methods",
        .arguments = "[OPTION...] CAPTURE",
        .summary = "List the compiled methods, with their samples, sizes and compile times",
        .description = CAPTURE_HELP SUBJECT_HELP INSTANT_HELP
        "COLUMN is name, method-index, il-bytes, basic-blocks, opt-level, address,\n"
        "code-bytes, load-time, lifetime, compile-cycles, compile-time, compile-id,\n"
        "runtime-cycles, runtime-time or recompiles. A recording also has self-samples,\n"
        "total-samples, total-share and self-share, which is its default.\n",
        .examples = "  jitdumpctl methods perf.data --limit 20\n"
                    "  jitdumpctl methods $(pidof java) --sort code-bytes --limit 20\n"
                    "  jitdumpctl methods 4242 --csv > methods.csv\n",
        .options = options,
        .json = true,
        .min_operands = 1,
        .max_operands = 1,
        .run = methods,
};
