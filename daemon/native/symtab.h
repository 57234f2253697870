/* SPDX-License-Identifier: MIT */
/* Functions by address. Of several names for one, it chooses as perf does. */
#pragma once

#include "base/buffer.h"

struct symtab_entry {
        uint64_t start, end;
        bool is_sized; /* else it ends at the next symbol, if that comes before `end` */
        bool is_label; /* it has no type */
        uint8_t binding;

        /* The table's own. */
        size_t name;
        size_t outer; /* 1 + the index of an earlier one that reaches past its start, or 0 */
};

/* A zeroed table is empty. */
struct symtab {
        struct symtab_entry *entries;
        size_t n_entries;
        struct buffer names;
};

void symtab_deinit(struct symtab *table);

/* Copies the name, which is mangled. "" stands for code that has none. */
void symtab_add(struct symtab *table, struct symtab_entry entry, const char *name);

/* Once, after the last addition. */
void symtab_finish(struct symtab *table);

/* The mangled name of what covers an address, or NULL. */
const char *symtab_find(const struct symtab *table, uint64_t address);
