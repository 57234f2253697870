/* SPDX-License-Identifier: MIT */
/* How often each method was compiled. */
#pragma once

#include "ctl/query/method.h"

#define RECOMPILES_UNKNOWN UINT32_MAX

/*
 * A new array: for each compilation of the list, how many others its method has, in any tier. It is
 * unknown for the stubs of a runtime that has tiers. Logs its failure.
 */
int recompiles_count(const struct method_list *list, const struct history *history,
                     uint32_t **ret_counts);
