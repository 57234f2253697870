/* SPDX-License-Identifier: MIT */
/* A load's inlined calls, as the body of an INLINES section. */
#pragma once

#include "record.h"

/* The size is 0 if there are none. The load's lines must have been checked. */
int inlines_measure(const struct jitdump_code *code, size_t *ret_size);

void inlines_put(struct record *record, const struct jitdump_code *code);
