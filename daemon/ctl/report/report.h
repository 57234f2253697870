/* SPDX-License-Identifier: MIT */
/* The formats of a report. Each logs its failures, but leaves those of `out` to its caller. */
#pragma once

#include <stdio.h>

#include "ctl/samples/profile.h"

struct report {
        const struct profile *profile;
        const struct profile *base; /* to compare it with, or NULL */
        bool json;
        uint64_t top;     /* how many functions the text has; 0 for all */
        bool with_source; /* the page embeds source text */
        FILE *out;
};

int text_write(const struct report *report);
int folded_write(const struct report *report);
int svg_write(const struct report *report);
int html_write(const struct report *report);
int pprof_write(const struct report *report);
