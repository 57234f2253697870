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

static bool arg_all;

static const struct verb_option options[] = {
        { "all", .help = "list the unchanged methods too", .flag = &arg_all },
        { 0 },
};

static bool can_disassemble(const struct history *history)
{
        CLEANUP(listing_deinit) struct listing listing = { 0 };

        return history->timeline.n_versions == 0 ||
               listing_init(&listing, history, history->timeline.versions, false) != -ENOEXEC;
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
                count += history->timeline.versions[i].origin == ORIGIN_PATCHED;
        if (count > 0)
                log_info("code is compared as first loaded, without the %zu patch%s in %s; "
                         "see 'disasm --all-versions'",
                         count, count == 1 ? "" : "es", history->path);
}

static int diff_report_init(struct diff_report *report, const char *capture_a,
                            const char *capture_b)
{
        int r = diff_run_init(&report->a, capture_a);
        if (r == 0)
                r = diff_run_init(&report->b, capture_b);
        if (r != 0)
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
        diff_run_deinit(&report->a);
        diff_run_deinit(&report->b);
}

/* Takes two partners, or a compilation that has none and NULL. */
static int diff_report_add(struct diff_report *report, struct compilation *a, struct compilation *b)
{
        struct diff_row row = { a, b, b ?: a, a ? CHANGE_REMOVED : CHANGE_ADDED, NULL };

        if (a && b) {
                int changed = diff_run_changed(&report->a, &report->b, a);
                if (changed < 0)
                        return changed;

                int r = shifted_loops_find(&report->loops, &report->a, &report->b, a, changed);
                if (r < 0)
                        return r;
                row.change = changed ? CHANGE_CHANGED : CHANGE_UNCHANGED;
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

        int r = row->a ? diff_run_text(&report->a, row->a, &a) : 0;
        if (r == 0 && row->b)
                r = diff_run_text(&report->b, row->b, &b);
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
        int r = 0;

        if (report->sizes_only)
                return log_errno(-ENODATA, "cannot compare code: %s; leave NAME out for the sizes",
                                 report->sizes_only);
        for (size_t i = 0; r == 0 && i < report->n_rows; i++)
                if (report->rows[i].change != CHANGE_UNCHANGED)
                        r = compare_code(report, &report->rows[i]);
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
