/* SPDX-License-Identifier: MIT */
/* What `record` and `inject` say about call stacks. */
#pragma once

#include "ctl/cli/output.h"
#include "inject/inject.h"

/* Nothing unless they were unwound. */
void stack_summary_output(const struct stack_counts *counts, struct output *output);

/* The causes and their remedies. With `whole`, also how many stacks are. */
void stack_summary_log(const struct inject_report *report, bool whole);

/* What perf needs in order to show all frames, such as " --max-stack 300"; or "". */
const char *stack_summary_perf_option(const struct inject_report *report);
