/* SPDX-License-Identifier: MIT */
/* The functions of the kernel that a recording was made under. */
#pragma once

#include "base/rangemap.h"
#include "native/symtab.h"
#include "perfdata/buildids.h"
#include "perfdata/header.h"

struct kernel {
        const struct kernel_map *map;
        struct rangemap ranges; /* with their indexes in the map as values */
        struct symtab functions;
        const char *obstacle; /* a sentence on why there are none, or NULL */
};

/* Borrows the header. */
void kernel_init(struct kernel *kernel, const struct header *header,
                 const struct build_id_index *ids);
void kernel_deinit(struct kernel *kernel);

/* A mangled name, or NULL. `*ret_module` is set either way. */
const char *kernel_find(const struct kernel *kernel, uint64_t address, const char **ret_module);
