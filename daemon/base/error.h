/* SPDX-License-Identifier: MIT */
/* For code that does not log: a failure is a negative errno value, and a sentence for the user. */
#pragma once

#include "base/macro.h"

struct error {
        char message[512];
};

/* Returns `code`, for which %m stands. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF(3, 4);
