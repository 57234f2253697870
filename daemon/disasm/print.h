/* SPDX-License-Identifier: MIT */
/* A listing for people. */
#pragma once

#include <stdio.h>

#include "disasm/rows.h"

/* Prints all the rows, each with its address and bytes, and with the remarks between them. */
void rows_print(struct rows *rows, FILE *file);
