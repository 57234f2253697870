/* SPDX-License-Identifier: MIT */
/* The summary of a hardware trace, in words. */
#pragma once

#include "ctl/cli/output.h"
#include "inject/summary.h"

/* Ends with a table. */
void tracing_output(const struct trace_summary *summary, struct output *output);

/* What the table has, as sentences. */
void tracing_log(const struct trace_summary *summary);

/* What may keep the trace from decoding exactly. */
void tracing_warn(const struct trace_summary *summary);
