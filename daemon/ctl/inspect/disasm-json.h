/* SPDX-License-Identifier: MIT */
#pragma once

#include "ctl/cli/output.h"
#include "disasm/rows.h"

/* Adds the members "loops" and "instructions". Diffable rows omit all that tells of a place. */
int disasm_output_rows(struct rows *rows, struct output *output);
