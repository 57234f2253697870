/* SPDX-License-Identifier: MIT */
/* Covers the addresses of any number of dropped records with a bounded number of gaps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GAPS_MAX 64
/* A gap at least doubles whenever it grows. */
#define GAPS_CHANGES_MAX (GAPS_MAX * UINT64_C(65))

struct range {
        uint64_t start, end;
};

struct gaps {
        uint64_t count;
        struct range ranges[GAPS_MAX];
};

/* False if the range is covered already. Otherwise it becomes the gap that now covers it. */
bool gaps_add(struct gaps *gaps, struct range *range);
