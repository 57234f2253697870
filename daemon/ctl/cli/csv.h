/* SPDX-License-Identifier: MIT */
/* Rows of RFC 4180 for the standard output, written as they come. A zeroed one is ready. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

struct csv {
        struct buffer row;
        struct buffer safe;
};

void csv_deinit(struct csv *csv);

/* It is made safe, and stays text in a spreadsheet. */
void csv_text(struct csv *csv, struct bytes text);
void csv_empty(struct csv *csv);
void csv_count(struct csv *csv, uint64_t count);
void csv_seconds(struct csv *csv, uint64_t ns);
void csv_address(struct csv *csv, uint64_t address);

/* Logs its failure. */
int csv_end_row(struct csv *csv);
