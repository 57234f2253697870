/* SPDX-License-Identifier: MIT */
/* What a recording says of the kernel's addresses. */
#pragma once

#include "elf/buildid.h"
#include "perfdata/records.h"

struct kernel_range {
        uint64_t start, end;
        char *name;

        /* Code that the kernel made, such as a BPF program. Else it is the kernel's or a module's.
         */
        bool is_function;
        uint64_t reference; /* for the kernel's own, the address of the symbol that ends `name` */
        struct build_id id; /* or "" */
};

/* A zeroed map is empty. */
struct kernel_map {
        struct kernel_range *ranges;
        size_t n_ranges;
};

void kernel_map_deinit(struct kernel_map *map);

/* Passes over the records that are about something else. */
void kernel_map_learn(struct kernel_map *map, const struct record *record);
