/* SPDX-License-Identifier: MIT */
#pragma once

#include "ctl/cli/output.h"
#include "store/history.h"

/* The runtime's share of compile time, and a table of the timers. */
void info_output_timers(const struct history *history, struct output *output);
