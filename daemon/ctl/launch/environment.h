/* SPDX-License-Identifier: MIT */
/* `run --print-env`: the set-up of `run`, for a command that something else starts. */
#pragma once

#include <stdbool.h>

#include "store/clock.h"

/* Starts no daemon. Logs its failure, and then has printed nothing. */
int environment_print(enum clock_kind clock, bool json);
