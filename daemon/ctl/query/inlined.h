/* SPDX-License-Identifier: MIT */
/* The inlined frames at an instruction, as a verb reports them. */
#pragma once

#include "ctl/cli/output.h"
#include "store/inlines.h"

/* The list "inlined", from `call` outwards. */
void output_inlined(struct output *output, const struct inlines *inlines, uint32_t call);
