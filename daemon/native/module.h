/* SPDX-License-Identifier: MIT */
/* All that is known of one program or library, from itself and from its separate debug file. */
#pragma once

#include "native/debuginfo.h"
#include "native/symtab.h"
#include "unwind/library.h"

struct module {
        struct symtab functions, stubs;
        bool is_stripped; /* so only what it exports has names */
        struct debuginfo debuginfo;
};

/* `input` is the recording's path, and `pid` a process that had the library. */
void module_init(struct module *module, const struct library *library, const char *input,
                 uint32_t pid);
void module_deinit(struct module *module);

/* The mangled name of the function at one of the file's own addresses, or NULL. */
const char *module_find(const struct module *module, uint64_t address);
