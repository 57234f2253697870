/* SPDX-License-Identifier: MIT */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "ctl/cli/verb.h"
#include "ctl/inspect/diff-report.h"
#include "ctl/query/captures.h"
#include "ctl/query/selection.h"

static struct {
        bool all;
        uint64_t pids[2];
        const char *event;
} arg;

static int parse_pids(const struct verb_option *option, const char *text)
{
        CLEANUP(freep) char *first = allocated(strdup(text));
        char *second = first;

        strsep(&second, ",");
        second = second ?: first;
        if ((*first && text_parse_count(first, &arg.pids[0]) < 0) ||
            (*second && text_parse_count(second, &arg.pids[1]) < 0) || (!*first && !*second))
                return verb_bad_value(option, text,
                                      "a pid for each recording, as in 4242,4311 or ,4311");
        return 0;
}

static const struct verb_option options[] = {
        { "all", .help = "list the unchanged and the unsampled too", .flag = &arg.all },
        { "pid", 'p', "A,B", "these processes of the recordings (default: the busiest)",
          .parse = parse_pids },
        { "event", 'e', "NAME", "this event of the recordings (default: the first)",
          .text = &arg.event },
        { 0 },
};

static bool can_disassemble(const struct history *history)
{
        return history->timeline.n_versions == 0 || listing_is_possible(history);
}

static const char *why_sizes_only(const struct history *a, const struct history *b)
{
        if (a->provenance.imported == IMPORT_PERF_MAP || b->provenance.imported == IMPORT_PERF_MAP)
                return "a capture made from a perf map has no code bytes";
        if (a->timeline.n_versions > 0 && b->timeline.n_versions > 0 &&
            a->meta.machine != b->meta.machine)
                return "the captures are of different machine architectures";
        if (!can_disassemble(a) || !can_disassemble(b))
                return "there is no disassembler for this machine architecture";
        return NULL;
}

static void note_patches(const struct history *history)
{
        size_t count = 0;

        for (size_t i = 0; i < history->timeline.n_versions; i++)
                count += history->timeline.versions[i].origin == ORIGIN_PATCHED &&
                         !version_is_auxiliary(&history->timeline.versions[i]);
        if (count > 0)
                log_info("code is compared as first loaded, without the %zu patch%s in %s; "
                         "see 'disasm --all-versions'",
                         count, count == 1 ? "" : "es", history->path);
}

static int diff_report_init(struct diff_report *report, const char *capture_a,
                            const char *capture_b)
{
        int r = diff_run_init(&report->a, capture_a,
                              (struct subject_choice){ arg.pids[0], arg.event, true });
        if (r == 0)
                r = diff_run_init(&report->b, capture_b,
                                  (struct subject_choice){ arg.pids[1], arg.event, true });
        if (r != 0)
                return r;

        const struct subject *a = &report->a.subject, *b = &report->b.subject;
        report->has_samples = subject_has_samples(a) && subject_has_samples(b);
        if (subject_has_samples(a) != subject_has_samples(b))
                log_info("comparing only code, since %s is no recording",
                         subject_has_samples(a) ? capture_b : capture_a);
        r = report->has_samples ? slowdowns_init(&report->slowdowns, a, b) : 0;
        if (r < 0)
                return r;

        method_warn_of_losses(report->a.history);
        method_warn_of_losses(report->b.history);
        note_patches(report->a.history);
        note_patches(report->b.history);
        report->sizes_only = why_sizes_only(report->a.history, report->b.history);
        report->a.compares_code = report->b.compares_code = !report->sizes_only;
        return diff_run_pair(&report->a, &report->b);
}

static void diff_report_deinit(struct diff_report *report)
{
        for (size_t i = 0; i < report->n_rows; i++)
                free(report->rows[i].unified);
        free(report->rows);
        free(report->loops.loops);
        slowdowns_deinit(&report->slowdowns);
        diff_run_deinit(&report->a);
        diff_run_deinit(&report->b);
}

/* Takes two partners, or a compilation that has none and NULL. */
static int diff_report_add(struct diff_report *report, struct compilation *a, struct compilation *b)
{
        struct diff_row row = { a, b, b ?: a, a ? CHANGE_REMOVED : CHANGE_ADDED, .unified = NULL };

        if (a && b) {
                int change = diff_run_compare(&report->a, &report->b, a, b);
                if (change < 0)
                        return change;

                int r = shifted_loops_find(&report->loops, &report->a, &report->b, a,
                                           change == CHANGE_CHANGED);
                if (r < 0)
                        return r;
                row.change = change;
        }
        if (report->has_samples) {
                row.function = slowdowns_find(&report->slowdowns, row.newest);
                report->slowdowns.all[row.function].is_hidden = false;
        }
        XAPPEND(report->rows, report->n_rows, row);
        return 0;
}

/* It stays open through exec. */
static int make_file(const struct buffer *content)
{
        CLEANUP(closep) int fd = memfd_create("diff", 0);

        int r = fd < 0 ? negative_errno() : io_write_at(fd, content->data, content->size, 0);
        return r < 0 ? log_errno(r, "cannot make a file in memory: %m") : steal_fd(&fd);
}

/* Has diff(1) compare two texts. Gives its unified hunks, or NULL for none. */
static int diff_text(const struct buffer *a, const struct buffer *b, char **ret_hunks)
{
        CLEANUP(closep) int fd_a = make_file(a);
        CLEANUP(closep) int fd_b = fd_a < 0 ? fd_a : make_file(b);
        CLEANUP(freep) char *text = NULL;
        size_t capacity = 0;

        if (fd_b < 0)
                return fd_b;

        /* If it came to us ignored, there would be no status to wait for. */
        signal(SIGCHLD, SIG_DFL);
        /* NOLINTNEXTLINE(cert-env33-c): the command holds only our own numbers */
        FILE *diff = popen(TEXT_PRINT(96, "diff --text --unified /proc/self/fd/%d /proc/self/fd/%d",
                                      fd_a, fd_b),
                           "re");
        if (!diff)
                return log_errno(negative_errno(), "cannot run diff: %m");

        ssize_t size = getdelim(&text, &capacity, '\0', diff);
        int status = pclose(diff);
        if (!WIFEXITED(status) || WEXITSTATUS(status) != (size > 0))
                return log_errno(-EIO,
                                 "diff, of the package diffutils, could not compare the code");

        const char *hunks = size > 0 ? strstr(text, "\n@@") : NULL;
        *ret_hunks = hunks ? allocated(strdup(hunks + 1)) : NULL;
        return 0;
}

static char *make_label(char side, const struct compilation *compilation)
{
        if (!compilation)
                return allocated(strdup("/dev/null"));

        CLEANUP(freep)
        char *label = text_format("%c/%s 0x%" PRIx64, side, (const char *)compilation->name.data,
                                  compilation->version->address);
        return allocated(text_escape(allocated(label)));
}

static int compare_code(const struct diff_report *report, struct diff_row *row)
{
        CLEANUP(buffer_deinit) struct buffer a = { 0 }, b = { 0 };
        CLEANUP(freep) char *label_a = make_label('a', row->a), *label_b = make_label('b', row->b);
        CLEANUP(freep) char *hunks = NULL;

        int r = diff_run_texts((const struct diff_run *[]){ &report->a, &report->b },
                               (const struct compilation *[]){ row->a, row->b },
                               (struct buffer *[]){ &a, &b });
        if (r == 0)
                r = diff_text(&a, &b, &hunks);
        if (r == 0)
                row->unified =
                        allocated(hunks ? text_format("--- %s\n+++ %s\n%s", label_a, label_b, hunks)
                                        : strdup(""));
        return r;
}

static int diff_report_compare_code(struct diff_report *report)
{
        const struct diff_run *lacking = NULL;
        int r = 0;

        if (report->sizes_only)
                return log_errno(-ENODATA, "cannot compare code: %s; leave NAME out for the sizes",
                                 report->sizes_only);
        for (size_t i = 0; r == 0 && i < report->n_rows; i++) {
                struct diff_row *row = &report->rows[i];
                bool a_lacks = row->a && row->a->code_unknown,
                     b_lacks = row->b && row->b->code_unknown;

                if (a_lacks || b_lacks)
                        lacking = a_lacks ? &report->a : &report->b;
                else if (row->change != CHANGE_UNCHANGED)
                        r = compare_code(report, row);
        }
        if (lacking)
                log_info("some compilations are left out: %s",
                         subject_strerror(&lacking->subject, -ENODATA));
        return r;
}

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
        return subject_has_samples(&run->subject) && selection_is_one_method(selection)
                       ? 0
                       : selection_check(selection);
}

/* A run that lacks the method must neither object, nor offer one with a looser match instead. */
static int choose(struct diff_report *report, const char *name)
{
        CLEANUP(selection_deinit) struct selection a = { 0 };
        CLEANUP(selection_deinit) struct selection b = { 0 };

        selection_init(&a, report->a.history, name, false);
        selection_init(&b, report->b.history, name, false);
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

        for (size_t i = 0; i < report->slowdowns.count; i++)
                report->slowdowns.all[i].is_hidden = only_chosen;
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
        if (r == 0 && report.has_samples)
                r = slowdowns_compare_code(&report.slowdowns, &report.a, &report.b);
        if (r == 0)
                r = add_rows(&report, name);
        if (r == 0 && name && report.n_rows == 0)
                r = log_errno(-ENOENT, "code was only moved to %s; give the method's name", name);
        if (r == 0 && name)
                r = diff_report_compare_code(&report);
        return r < 0 ? r : diff_report_print(&report, json, arg.all || name);
}

const struct verb verb_diff = {
        .name = "diff",
        .arguments = "[OPTION...] A B [NAME]",
        .summary = "Compare the methods of two runs, or one method's code",
        .description = "A and B are each a CAPTURE. Two recordings are ordered by what got "
                       "slower.\n" CAPTURE_HELP SUBJECT_HELP SELECTION_HELP,
        .examples = "  jitdumpctl diff before.data after.data\n"
                    "  jitdumpctl diff 4242 4311\n"
                    "  jitdumpctl diff 4242 4311 'HashMap.resize'\n",
        .options = options,
        .json = true,
        .min_operands = 2,
        .max_operands = 3,
        .run = diff,
};
