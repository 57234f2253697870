/* SPDX-License-Identifier: MIT */
/* Putting a function's name together, in UTF-8. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <uchar.h>

#define REPLACEMENT_CHARACTER 0xfffd

struct name {
        FILE *out;
        char *text;
        size_t length;
};

bool name_begin(struct name *name);

/* Returns a new string, or NULL. It is cut to what a load allows, as that is better than none. */
char *name_end(struct name *name);

/* Writes the character that begins with `unit`. Returns whether `next` was its second half. */
bool name_put_utf16(FILE *out, char16_t unit, char16_t next);
