/* SPDX-License-Identifier: MIT */
#include "ctl/inspect/diff-report.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define RETIMED_SHOWN 10

static const char *const change_names[CHANGE_COUNT] = { "added", "removed", "changed",
                                                        "unchanged" };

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

int diff_report_init(struct diff_report *report, const char *capture_a, const char *capture_b)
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

void diff_report_deinit(struct diff_report *report)
{
        for (size_t i = 0; i < report->n_rows; i++)
                free(report->rows[i].unified);
        free(report->rows);
        free(report->loops.loops);
        diff_run_deinit(&report->a);
        diff_run_deinit(&report->b);
}

int diff_report_add(struct diff_report *report, struct compilation *a, struct compilation *b)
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

int diff_report_compare_code(struct diff_report *report)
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

/* An amount in both runs. A method counts as 0 in a run that lacks it. */
struct amounts {
        uint64_t a, b;
};

static uint64_t distance(struct amounts amounts)
{
        return distance_u64(amounts.a, amounts.b);
}

static void amounts_add(struct amounts *sum, struct amounts more)
{
        sum->a = sum_u64(sum->a, more.a);
        sum->b = sum_u64(sum->b, more.b);
}

static struct amounts row_sizes(const struct diff_row *row)
{
        return (struct amounts){ row->a ? row->a->version->size : 0,
                                 row->b ? row->b->version->size : 0 };
}

static bool has_time(const struct compilation *compilation)
{
        return statistics_has(&compilation->statistics, STATISTIC_COMPILE_NS);
}

static bool row_is_timed(const struct diff_row *row)
{
        return (!row->a || has_time(row->a)) && (!row->b || has_time(row->b));
}

static struct amounts row_times(const struct diff_row *row)
{
        if (!row_is_timed(row))
                return (struct amounts){ 0 };
        return (struct amounts){ row->a ? row->a->statistics.values[STATISTIC_COMPILE_NS] : 0,
                                 row->b ? row->b->statistics.values[STATISTIC_COMPILE_NS] : 0 };
}

static int compare_rows(const void *left, const void *right)
{
        const struct diff_row *x = left, *y = right;
        int order = (x->change == CHANGE_UNCHANGED) - (y->change == CHANGE_UNCHANGED);

        order = order ?: compare_u64(distance(row_sizes(y)), distance(row_sizes(x)));
        order = order ?: compare_u64(distance(row_times(y)), distance(row_times(x)));
        order = order ?: compare_u64(row_sizes(y).b, row_sizes(x).b);
        return order ?: compare_u64((uintptr_t)x->a, (uintptr_t)y->a) ?: compare_u64((uintptr_t)x->b, (uintptr_t)y->b);
}

static const char *tier_of(const struct compilation *compilation)
{
        return compilation->statistics.opt_level[0] ? compilation->statistics.opt_level : NULL;
}

static void output_side(struct output *output, const char *key, const char *size_label,
                        const struct compilation *compilation)
{
        if (!compilation) {
                output_unknown(output, key, size_label);
                return;
        }
        output_begin_object(output, key);
        output_address(output, "address", NULL, compilation->version->address);
        output_count(output, "method_index", NULL, compilation->statistics.method_index);
        output_text(output, "opt_level", NULL, tier_of(compilation));
        output_count(output, "code_bytes", size_label, compilation->version->size);
        OUTPUT_IF(has_time(compilation), output_seconds, output, "compile_time", NULL,
                  compilation->statistics.values[STATISTIC_COMPILE_NS]);
        output_end(output);
}

static void output_unified(struct output *output, char *unified)
{
        output_begin_list(output, "diff");
        for (char *line; (line = strsep(&unified, "\n")) && unified;)
                output_text(output, "", NULL, line);
        output_end(output);
}

static void output_tier(struct output *output, const struct diff_row *row)
{
        const struct compilation *oldest = row->a ?: row->newest;
        bool differs = strcmp(oldest->statistics.opt_level, row->newest->statistics.opt_level) != 0;

        output_text(output, "opt_level", NULL, tier_of(row->newest));
        output_text(output, NULL, "TIER", tier_of(oldest));
        if (differs)
                output_remark(output, " -> %s", tier_of(row->newest) ?: "-");
        output_want_column(output, "TIER", differs || tier_of(oldest));
}

static void output_row(struct output *output, const struct diff_row *row, bool json)
{
        struct amounts sizes = row_sizes(row), times = row_times(row);

        output_begin_row(output);
        output_text(output, "change", "CHANGE", change_names[row->change]);
        output_side(output, "a", "BYTES A", row->a);
        output_side(output, "b", "BYTES B", row->b);
        output_count_change(output, "code_bytes_delta", "DELTA", sizes.a, sizes.b);
        if (row_is_timed(row))
                output_duration_change(output, "compile_time_delta", "COMPILE TIME", times.a,
                                       times.b);
        else
                output_unknown(output, "compile_time_delta", "COMPILE TIME");
        output_want_column(output, "COMPILE TIME", row_is_timed(row));
        output_tier(output, row);
        output_text(output, "name", "NAME", (const char *)row->newest->name.data);
        if (json && row->unified)
                output_unified(output, row->unified);
        output_end(output);
}

static void remark_on_total(struct output *output, struct amounts total)
{
        if (total.a > 0)
                output_remark(output, " (%+.2f%%)",
                              100 * ((double)total.b - (double)total.a) / (double)total.a);
}

static void output_totals(struct output *output, const struct diff_report *report)
{
        uint64_t counts[CHANGE_COUNT] = { 0 };
        struct amounts sizes = { 0 }, times = { 0 };
        bool timed = false;

        for (const struct diff_row *row = report->rows; row < report->rows + report->n_rows;
             row++) {
                counts[row->change]++;
                amounts_add(&sizes, row_sizes(row));
                amounts_add(&times, row_times(row));
                timed |= row_is_timed(row);
        }

        output_begin_object(output, "totals");
        for (enum change change = 0; change < CHANGE_COUNT; change++)
                output_count(output, change_names[change], NULL, counts[change]);
        output_count(output, NULL, "Methods", counts[CHANGE_ADDED]);
        output_remark(output,
                      " added, %" PRIu64 " removed, %" PRIu64 " changed, %" PRIu64 " unchanged",
                      counts[CHANGE_REMOVED], counts[CHANGE_CHANGED], counts[CHANGE_UNCHANGED]);
        output_count(output, "code_bytes_a", "Code bytes", sizes.a);
        output_remark(output, " -> %" PRIu64, sizes.b);
        remark_on_total(output, sizes);
        output_count(output, "code_bytes_b", NULL, sizes.b);
        if (timed) {
                output_duration(output, "compile_time_a", "Compile time A", times.a);
                output_duration(output, "compile_time_b", "Compile time B", times.b);
                remark_on_total(output, times);
        } else {
                output_unknown(output, "compile_time_a", NULL);
                output_unknown(output, "compile_time_b", NULL);
        }
        if (!report->sizes_only)
                output_count(output, NULL, "Loops realigned", report->loops.n_loops);
        output_end(output);
}

int diff_report_print(struct diff_report *report, bool json, bool with_unchanged)
{
        CLEANUP(output_freep) struct output *output = output_new(OUTPUT_OBJECT, json);
        size_t next = 0;

        ARRAY_SORT(report->rows, report->n_rows, compare_rows);

        output_text(output, "compared", report->sizes_only ? "Compared" : NULL,
                    report->sizes_only ? "sizes" : "code");
        if (report->sizes_only)
                output_remark(output, " only, since %s", report->sizes_only);

        output_totals(output, report);

        output_begin_table(output, "methods");
        for (; next < report->n_rows &&
               (with_unchanged || report->rows[next].change != CHANGE_UNCHANGED);
             next++)
                output_row(output, &report->rows[next], json);
        output_end(output);

        output_begin_table(output, "retimed");
        output_title(output, "Unchanged methods whose compile time moved most:");
        for (size_t end = min_u64(next + RETIMED_SHOWN, report->n_rows);
             next < end && distance(row_times(&report->rows[next])) > 0; next++)
                output_row(output, &report->rows[next], json);
        output_end(output);

        shifted_loops_output(&report->loops, output);
        int r = output_print(output);

        for (size_t i = 0; r == 0 && !json && i < report->n_rows; i++)
                if (report->rows[i].unified)
                        printf("\n%s", report->rows[i].unified);
        return r;
}
