/* SPDX-License-Identifier: MIT */
#include "base/log.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/diff-report.h"
#include "ctl/query/captures.h"
#include "ctl/query/selection.h"

static bool arg_all;

static const struct verb_option options[] = {
        { "all", .help = "list the unchanged methods too", .flag = &arg_all },
        { 0 },
};

static int compare_to_compilation(const void *version, const void *element)
{
        const struct compilation *compilation = element;

        return compare_u64((uintptr_t)version, (uintptr_t)compilation->version);
}

static int choose_in_run(struct diff_run *run, const struct selection *selection)
{
        for (size_t i = 0; i < selection->n_versions; i++) {
                struct compilation *found =
                        bsearch(selection->versions[i], run->compilations, run->n_compilations,
                                sizeof(*found), compare_to_compilation);

                if (found)
                        found->chosen = true;
        }
        return selection_check(selection);
}

/* A run that lacks the method must neither object, nor offer one with a looser match instead. */
static int choose(struct diff_report *report, const char *name)
{
        CLEANUP(selection_deinit) struct selection a = { 0 };
        CLEANUP(selection_deinit) struct selection b = { 0 };

        selection_init(&a, report->a.history, name);
        selection_init(&b, report->b.history, name);
        if (a.match == MATCH_NONE && b.match == MATCH_NONE) {
                /* Both fail, and each lists its nearest names. */
                (void)selection_check(&a);
                return selection_check(&b);
        }

        int r = b.match <= a.match ? choose_in_run(&report->b, &b) : 0;
        return r == 0 && a.match <= b.match ? choose_in_run(&report->a, &a) : r;
}

static int add_rows(struct diff_report *report, bool only_chosen)
{
        int r = 0;

        for (size_t i = 0; r == 0 && i < report->a.n_compilations; i++) {
                struct compilation *a = &report->a.compilations[i];

                if (!only_chosen || a->chosen || (a->partner && a->partner->chosen))
                        r = diff_report_add(report, a, a->partner);
        }
        for (size_t i = 0; r == 0 && i < report->b.n_compilations; i++) {
                struct compilation *b = &report->b.compilations[i];

                if (!b->partner && (!only_chosen || b->chosen))
                        r = diff_report_add(report, NULL, b);
        }
        return r;
}

static int diff(char **operands, bool json)
{
        CLEANUP(diff_report_deinit) struct diff_report report = { 0 };
        const char *name = operands[2];

        int r = diff_report_init(&report, operands[0], operands[1]);
        if (r == 0 && name)
                r = choose(&report, name);
        if (r == 0)
                r = add_rows(&report, name);
        if (r == 0 && name && report.n_rows == 0)
                r = log_errno(-ENOENT, "code was only moved to %s; give the method's name", name);
        if (r == 0 && name)
                r = diff_report_compare_code(&report);
        return r < 0 ? r : diff_report_print(&report, json, arg_all || name);
}

const struct verb verb_diff = {
        .name = "diff",
        .arguments = "[OPTION...] A B [NAME]",
        .summary = "Compare the methods of two runs, or one method's code",
        .description = "A and B are each a CAPTURE.\n" CAPTURE_HELP SELECTION_HELP,
        .examples = "  jitdumpctl diff 4242 4311\n"
                    "  jitdumpctl diff 4242 4311 'HashMap.resize'\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 3,
        .run = diff,
};
