/* SPDX-License-Identifier: MIT */
/* For a recording of processes that we did not start: which lack names, and what mends that. */
#pragma once

#include "ctl/attach/attempts.h"
#include "ctl/process/tree.h"
#include "inject/inject.h"

struct unnamed_context {
        const struct tree *told; /* those that the user has named, and has been warned of */
        const struct attempts *attempts;
        bool call_stacks;
};

/* Logs a line for each, those with the most samples first. */
void unnamed_log(const struct inject_report *report, const struct unnamed_context *context);
