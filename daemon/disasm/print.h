/* SPDX-License-Identifier: MIT */
/* A listing for people. */
#pragma once

#include <stdio.h>

#include "disasm/rows.h"

/* Fractions of 1. */
struct share {
        double self;
        double total;       /* with what was called */
        const char *callee; /* the hottest of that, as safe text; or NULL */
        bool has_other_callees;
};

/* Tells how much of some samples lies in a part of the function. */
struct shares {
        struct share (*of)(void *userdata, uint32_t offset, uint32_t size);
        void *userdata;
};

/* Prints all the rows, each with its address and bytes, and with the remarks between them. `shares`
 * may be NULL. */
void rows_print(struct rows *rows, const struct shares *shares, FILE *file);
