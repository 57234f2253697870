/* SPDX-License-Identifier: MIT */
/*
 * Encodes jitdump records in the one form that perf and samply both read rightly: no padding, no
 * MOVE or CLOSE, and names that are safe text. A failure shows as `dump->failed`.
 */
#pragma once

#include "base/buffer.h"
#include "store/dumpfile.h"

struct dump_stamp {
        uint32_t pid;
        uint64_t time;
        uint64_t index; /* unique in the dump: perf names a file after it */
        bool unwinding; /* whether to write the unwind table, if there is one */
};

void dump_append_header(struct buffer *dump, uint32_t machine, uint32_t pid, enum clock_kind clock,
                        uint64_t time);

/* How many bytes past the end of the code perf gives to a function with its unwind table. */
uint64_t dump_tail_size(const struct function *function);

/* Appends the function's tables and then its LOAD. Its lines may be in any order. */
void dump_append_function(struct buffer *dump, const struct function *function,
                          const struct dump_stamp *stamp);
