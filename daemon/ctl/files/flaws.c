/* SPDX-License-Identifier: MIT */
#include "ctl/files/flaws.h"

#include <stdarg.h>

#include "base/alloc.h"
#include "base/text.h"

#define PROBLEMS_OF_A_KIND_MAX 1000

static const struct {
        const char *kind;
        const char *effect;
} kinds[FLAW_COUNT] = {
        [FLAW_NOT_A_DUMP] = { "header",
                              "as a dump, it makes perf inject fail for the whole recording" },
        [FLAW_BIG_ENDIAN] = { "big-endian",
                              "perf would swap its bytes, but it cannot be checked or imported" },
        [FLAW_HEADER_REFUSED] = { "header-refused",
                                  "perf inject fails for the whole recording; samply reads on" },
        [FLAW_CUT_SHORT] = { "cut-short", "perf and samply silently drop it, and have no name for "
                                          "any code that came later" },
        [FLAW_TORN] = { "torn", "perf and samply take the records after it for its content, and "
                                "lose those and all that follow" },
        [FLAW_GARBAGE] = { "garbage", "perf and samply lose all that follows" },
        [FLAW_EARLY_END] = { "early-end", "perf stops here, and loses all that follows" },
        [FLAW_EARLY_CLOSE] = { "early-close", "samply stops here and forgets the file's names; "
                                              "perf stops too, unless the record has a body" },
        [FLAW_MALFORMED] = { "malformed", "perf trusts these fields, and may crash or show wrong "
                                          "code, lines or stacks" },
        [FLAW_PADDED_LOAD] = { "padded-load",
                               "perf takes the code from the record's end and samply from after "
                               "the name, so one of them shows wrong instructions" },
        [FLAW_NO_CODE] = { "no-code", "samply erases the function that it falls in, and spoils "
                                      "the name of the next; perf is unharmed" },
        [FLAW_NO_THREAD] = { "no-thread", "perf gives the function no name" },
        [FLAW_INDEX_REUSED] = { "index-reused", "perf overwrites the earlier function's file, so "
                                                "both get this name; samply is unharmed" },
        [FLAW_MOVE_UNMATCHED] = { "move-unmatched", "perf has no name at the new address" },
        [FLAW_LINES_MISPLACED] = { "lines-misplaced", "perf gives them to that load regardless, "
                                                      "so neither function has its lines" },
        [FLAW_UNWIND_ORDER] = { "unwind-order", "perf wants .eh_frame first, whatever its "
                                                "specification says, and silently finds no stack" },
        [FLAW_SIDECAR] = { "sidecar", "perf and samply read only the dump, but jitdumpctl cannot "
                                      "use this function" },

        [FLAW_TSC] = { "tsc", "perf inject needs a recording with TSC conversion, so one without "
                              "-k; samply shows no names" },
        [FLAW_LONG_HEADER] = { "long-header", "perf 6.3 silently loses the whole file; perf 6.1 "
                                              "and 6.12 and samply read it" },
        [FLAW_ZERO_TAIL] = { "zero-tail", "harmless, but a samply that follows the file never "
                                          "reads what is written there later" },
        [FLAW_UNKNOWN_RECORD] = { "unknown-record", "perf and samply skip it" },
        [FLAW_CLOSE] = { "close", "samply has no names for later samples; perf keeps them" },
        [FLAW_MOVE] = { "move", "perf keeps the name at the old address too, and no longer "
                                "unwinds through the function" },
        [FLAW_OUT_OF_ORDER] = { "out-of-order", "samply holds it back until the time of that one; "
                                                "perf sorts them" },
        [FLAW_OTHER_PID] = { "other-pid", "perf up to 6.12 gives the code to that process, and "
                                          "samply to the one that mapped the file" },
        [FLAW_NAME] = { "name", "perf prints it as it is; samply needs UTF-8" },
        [FLAW_TABLE_UNUSED] = { "table-unused", "perf ignores it" },
        [FLAW_LINES_SHIFTED] = { "lines-shifted", "perf adds an offset of its own, and shows "
                                                  "wrong lines or none; jitdumpctl undoes this" },
        [FLAW_LINES_OUTSIDE] = { "lines-outside", "perf may show wrong lines or none" },
        [FLAW_LINES_UNSORTED] = { "lines-unsorted", "samply bisects, and may show wrong lines" },
        [FLAW_LINES_LATE] = { "lines-late", "samply finds nothing before the first entry" },
        [FLAW_LINES_OPEN] = { "lines-open", "perf has no line from the last entry on" },
        [FLAW_LINES_SAME_FILE] = { "lines-same-file",
                                   "samply, and perf before 6.12, take that for the file's name" },
        [FLAW_UNWIND_UNMAPPED] = { "unwind-unmapped", "perf does not unwind with it" },
        [FLAW_UNWIND_TAIL] = { "unwind-tail", "perf maps the table over that function, which "
                                              "loses its name if it is still in use" },
};

void flaws_deinit(struct flaws *flaws)
{
        for (size_t i = 0; i < flaws->n_reports; i++)
                free(flaws->reports[i].message);
        free(flaws->reports);
}

void flaws_add(struct flaws *flaws, enum flaw flaw, uint64_t offset, const char *format, ...)
{
        char fact[256];
        va_list arguments;

        if (flaws->counts[flaw]++ >= (flaw < FLAW_FIRST_NOTE ? PROBLEMS_OF_A_KIND_MAX : 1))
                return;

        va_start(arguments, format);
        vsnprintf(fact, sizeof(fact), format, arguments);
        va_end(arguments);

        char *message = allocated(text_format("%s: %s", fact, kinds[flaw].effect));
        XAPPEND(flaws->reports, flaws->n_reports, (struct flaw_report){ flaw, offset, message });
}

uint64_t flaws_count_problems(const struct flaws *flaws)
{
        uint64_t count = 0;

        for (enum flaw flaw = 0; flaw < FLAW_FIRST_NOTE; flaw++)
                count += flaws->counts[flaw];
        return count;
}

static int compare_reports(const void *left, const void *right)
{
        const struct flaw_report *a = left, *b = right;

        return compare_u64(a->offset, b->offset) ?: compare_u64(a->flaw, b->flaw);
}

static void output_reports(const struct flaws *flaws, bool notes, struct output *output)
{
        output_begin_table(output, notes ? "notes" : "problems");
        for (size_t i = 0; flaws->reports && i < flaws->n_reports; i++) {
                const struct flaw_report *report = &flaws->reports[i];

                if ((report->flaw >= FLAW_FIRST_NOTE) != notes)
                        continue;
                output_begin_row(output);
                output_count(output, "offset", notes ? "FIRST AT" : "OFFSET", report->offset);
                output_text(output, "kind", NULL, kinds[report->flaw].kind);
                if (notes)
                        output_count(output, "count", "TIMES", flaws->counts[report->flaw]);
                output_text(output, "message", notes ? "NOTE" : "PROBLEM", report->message);
                output_end(output);
        }
        output_end(output);
}

void flaws_output(struct flaws *flaws, struct output *output)
{
        ARRAY_SORT(flaws->reports, flaws->n_reports, compare_reports);

        output_count(output, "problem_count", "Problems", flaws_count_problems(flaws));
        output_reports(flaws, false, output);
        output_reports(flaws, true, output);
}
