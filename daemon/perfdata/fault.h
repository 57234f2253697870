/* SPDX-License-Identifier: MIT */
/* Nothing in this folder logs. A failure is a negative errno value, and a sentence for the user. */
#pragma once

#include "base/macro.h"

struct fault {
        char text[512];
};

/* Returns `error`, for which %m stands. */
int fault_set(struct fault *fault, int error, const char *format, ...) PRINTF(3, 4);
