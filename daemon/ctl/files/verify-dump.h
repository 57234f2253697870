/* SPDX-License-Identifier: MIT */
/* Checks a jitdump in one pass, and goes on past damage. */
#pragma once

#include "ctl/files/flaws.h"
#include "store/dumpfile.h"

/* A zeroed one is empty. */
struct verification {
        enum clock_kind clock; /* none without a header */
        uint64_t loads;        /* that are whole */
        struct flaws flaws;
};

static inline void verification_deinit(struct verification *verification)
{
        flaws_deinit(&verification->flaws);
}

void verify_dump(struct bytes file, struct verification *verification);
