/* SPDX-License-Identifier: MIT */
/* What `doctor` has found, as it will be printed. Without memory, the program exits. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/output.h"
#include "ctl/runtimes/recognize.h"

enum finding_level {
        FINDING_OK,
        FINDING_WARNING,
        FINDING_PROBLEM,
};

struct findings {
        struct output *output;
        bool one_process; /* the user has asked about one */
        uint32_t pid;     /* whom the next ones are about; 0 for the machine */
        bool has_problem;
        struct recognition process; /* of `pid`; without a runtime until a check has asked */
        char *quoted;
        const json_object *status; /* the daemon's, or NULL */
};

void findings_init(struct findings *findings, bool one_process, bool json);
void findings_deinit(struct findings *findings);

/* Logs its failure. */
int findings_print(struct findings *findings);

/*
 * `id` is promised to scripts, and the format is of a sentence. Unless all is well, one of the next
 * two must follow, with the command that mends it. `runtime` is whom that is for, or NULL.
 */
void findings_add(struct findings *findings, enum finding_level level, const char *id,
                  const char *format, ...) PRINTF(4, 5);
#define findings_mend(findings, ...) findings_mend_runtime(findings, NULL, __VA_ARGS__)
void findings_mend_runtime(struct findings *findings, const char *runtime, const char *format, ...)
        PRINTF(3, 4);

/* Any text as one word of a command. It lasts until the next call. */
const char *findings_quote(struct findings *findings, const char *word);

/* A JIT that names nothing is a fault only to someone who asks about it. */
static inline enum finding_level findings_unnamed_level(const struct findings *findings)
{
        return findings->one_process ? FINDING_PROBLEM : FINDING_WARNING;
}
