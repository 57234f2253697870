/* SPDX-License-Identifier: MIT */
/* What `list` and `info` both say of a capture. */
#pragma once

#include "ctl/cli/output.h"
#include "store/history.h"

/* As a row or as lines; the JSON is the same. Returns the instant at which it judged coverage. */
uint64_t summary_output(const struct history *history, bool row, struct output *output);

/* An object of counts by reason. People get those that are not 0, as a remark on the last field. */
void summary_output_losses(const struct losses *losses, bool remark, struct output *output);
