/* SPDX-License-Identifier: MIT */
/* What is in a state directory, as the ledger needs it. It may take long, and never logs. */
#pragma once

#include "server/ledger.h"

struct finding {
        char id[CAPTURE_ID_SIZE];
        char parent[CAPTURE_ID_SIZE]; /* the one that it still needs, or "" */
        char *path;
        struct item_facts facts; /* condemned: its creation was never completed */
        uint64_t extra;
};

/* A zeroed one is empty. */
struct survey {
        struct finding *findings; /* oldest first */
        size_t n_findings;
};

int survey_init(struct survey *survey, const char *state_dir);
void survey_deinit(struct survey *survey);
