/* SPDX-License-Identifier: MIT */
/* What can be wrong with a jitdump, and what perf and samply then do. */
#pragma once

#include "ctl/cli/output.h"

enum flaw {
        FLAW_NOT_A_DUMP,
        FLAW_BIG_ENDIAN,
        FLAW_HEADER_REFUSED,
        FLAW_CUT_SHORT,
        FLAW_TORN,
        FLAW_GARBAGE,
        FLAW_EARLY_END,
        FLAW_EARLY_CLOSE,
        FLAW_MALFORMED,
        FLAW_PADDED_LOAD,
        FLAW_NO_CODE,
        FLAW_NO_THREAD,
        FLAW_INDEX_REUSED,
        FLAW_MOVE_UNMATCHED,
        FLAW_LINES_MISPLACED,
        FLAW_UNWIND_ORDER,
        FLAW_SIDECAR,

        /* From here on they are notes: healthy runtimes write these, or no name is the worse. */
        FLAW_TSC,
        FLAW_LONG_HEADER,
        FLAW_ZERO_TAIL,
        FLAW_UNKNOWN_RECORD,
        FLAW_CLOSE,
        FLAW_MOVE,
        FLAW_OUT_OF_ORDER,
        FLAW_OTHER_PID,
        FLAW_NAME,
        FLAW_TABLE_UNUSED,
        FLAW_LINES_SHIFTED,
        FLAW_LINES_OUTSIDE,
        FLAW_LINES_UNSORTED,
        FLAW_LINES_LATE,
        FLAW_LINES_OPEN,
        FLAW_LINES_SAME_FILE,
        FLAW_UNWIND_UNMAPPED,
        FLAW_UNWIND_TAIL,

        FLAW_COUNT,
        FLAW_FIRST_NOTE = FLAW_TSC,
};

struct flaw_report {
        enum flaw flaw;
        uint64_t offset;
        char *message;
};

/* A zeroed one is empty. */
struct flaws {
        struct flaw_report *reports; /* the first few of each problem, and the first of each note */
        size_t n_reports;
        uint64_t counts[FLAW_COUNT];
};

void flaws_deinit(struct flaws *flaws);

/* The format says what is there. What perf and samply do about it is added. */
void flaws_add(struct flaws *flaws, enum flaw flaw, uint64_t offset, const char *format, ...)
        PRINTF(4, 5);

uint64_t flaws_count_problems(const struct flaws *flaws);

/* Sorts them by offset. */
void flaws_output(struct flaws *flaws, struct output *output);
