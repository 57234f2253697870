/* SPDX-License-Identifier: MIT */
/* The fields of RFC 4180, for the standard output. The caller writes the commas and newlines. */
#pragma once

#include <stdint.h>

/* It is made safe, and stays text in a spreadsheet. */
void csv_text(const char *text);
void csv_count(uint64_t count);
void csv_seconds(uint64_t ns);
void csv_address(uint64_t address);
