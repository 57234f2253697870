/* SPDX-License-Identifier: MIT */
/* What `list` and `info` both say of a capture. Unlike a history, it is small enough to keep. */
#pragma once

#include "ctl/cli/output.h"
#include "ctl/runtimes/recognize.h"
#include "store/history.h"

struct summary {
        struct identity identity;
        char *path;
        char *dump_path;
        char *runtime;
        char *command;
        char *cgroup;
        const char *state; /* NULL for a bare jitdump file */
        enum clock_kind dump_clock;
        uint64_t date;
        uint64_t import_date;
        uint64_t loads;
        struct losses losses;
        bool tracked;
        uint64_t coverage_time;
        struct coverage coverage;
        struct recognition recognition;
        char *remedy; /* what would capture a stock runtime that reports nothing, or NULL */
};

/* Logs its failure, after which there is nothing to release. */
int summary_init(struct summary *summary, const struct history *history);
void summary_deinit(struct summary *summary);

static inline bool summary_in_container(const struct summary *summary)
{
        return summary->identity.inner_pid != summary->identity.pid;
}

/* Flags. The JSON is the same for all. */
enum summary_form {
        SUMMARY_ROW = 0,
        SUMMARY_WITH_CGROUP = 1 << 0,
        SUMMARY_WITH_REMEDY = 1 << 1,
        SUMMARY_LINES = 1 << 2,
};

void summary_output(const struct summary *summary, enum summary_form form, struct output *output);

/* An object of counts by reason. People get those that are not 0, as a remark on the last fact. */
void summary_output_losses(const struct losses *losses, bool remark, struct output *output);
