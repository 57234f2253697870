/* SPDX-License-Identifier: MIT */
/* The listings of `disasm`, as text or as JSON. */
#pragma once

#include "ctl/cli/output.h"
#include "ctl/inspect/heat.h"
#include "symbolize/symbols.h"

struct display {
        const struct subject *subject;
        struct heat *heat;
        uint64_t time; /* at which the targets of calls are named */
        bool diffable, thumb;
        struct symbols symbols;
        struct output *output; /* for JSON */

        const struct version *version; /* that is being shown */
        size_t n_shown;
};

void display_deinit(struct display *display);

/* Logs its failure. */
int display_show(struct display *display, const struct version *version);
