/* SPDX-License-Identifier: MIT */
/* What `doctor` has found. Failures are kept for findings_print(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macro.h"

enum finding_level {
        FINDING_OK,
        FINDING_WARNING,
        FINDING_PROBLEM,
};

/* A zeroed one is empty. */
struct findings {
        struct finding *items;
        size_t n_items;
        uint32_t pid; /* whom the next ones are about; 0 for the machine */
        bool has_problem;
        bool failed;
};

void findings_deinit(struct findings *findings);

/* `id` is a literal, and is promised to scripts. The format is of a sentence. */
void findings_add(struct findings *findings, enum finding_level level, const char *id,
                  const char *format, ...) PRINTF(4, 5);

/* Appends to the message of the last finding. */
void findings_explain(struct findings *findings, const char *format, ...) PRINTF(2, 3);

/* Says which runtime the last finding is about. `name` is a literal, or NULL. */
void findings_set_runtime(struct findings *findings, const char *name);

/* Each appends to the command that mends the last finding: shell code, or one word of any text. */
void findings_mend(struct findings *findings, const char *format, ...) PRINTF(2, 3);
void findings_mend_word(struct findings *findings, const char *word);

/* The whole command, for a finding that a change of the service's settings mends. */
void findings_mend_setting(struct findings *findings, const char *key, const char *value);

/* Logs its failure. */
int findings_print(const struct findings *findings, bool json);
