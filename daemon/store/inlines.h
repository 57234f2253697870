/* SPDX-License-Identifier: MIT */
/* The calls that were inlined into a function, and which of them each byte of it belongs to. */
#pragma once

#include "store/function.h"

#define INLINE_DEPTH_MAX 255U

/* Calls are numbered from 1, and each follows its caller. 0 stands for the function itself. */
struct inline_call {
        uint32_t caller;
        uint32_t name, file; /* among the strings. The file is that of the call, or "" */
        uint32_t line;       /* of the call, or 0 */
};

struct inline_range {
        uint32_t start, end;
        uint32_t call; /* the innermost */
};

/* A zeroed table is empty. */
struct inlines {
        struct inline_call *calls;   /* by number, so the first is unused */
        size_t n_calls;              /* without that one */
        struct inline_range *ranges; /* in order, within the code, and none of call 0 */
        size_t n_ranges;
        const char **strings; /* as the runtime gave them, so no safe text */
        size_t n_strings;
};

/* What is wrong with the body of an INLINES section, or NULL. */
const char *inlines_check(struct bytes section);

/* It points into the function's section. A damaged one gives an empty table. Fails with -ENOMEM. */
int inlines_init(struct inlines *inlines, const struct function *function);
void inlines_deinit(struct inlines *inlines);

/* The number of the innermost call at an offset. */
uint32_t inlines_find(const struct inlines *inlines, uint64_t offset);

/* Where a call is in its caller's source. */
static inline struct line inlines_call_site(const struct inlines *inlines, uint32_t call)
{
        return (struct line){ .line = inlines->calls[call].line,
                              .file = inlines->strings[inlines->calls[call].file] };
}
