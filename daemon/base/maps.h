/* SPDX-License-Identifier: MIT */
/* A line of /proc/PID/maps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct maps_line {
        uint64_t start, end, offset, device, inode;
        int protection; /* PROT_READ and so on */
        bool shared;
        const char *name; /* "//anon" if it has none, as in perf's records */
};

/* The line is the kernel's. It loses its newline, and the name points into it. */
struct maps_line maps_parse_line(char *line);

/* The path of its file, or NULL. This cuts any " (deleted)" off the name. */
const char *maps_file_path(struct maps_line *line);

/* Memory that can hold JIT code, by the name that the kernel or perf gives it. */
enum memory_kind {
        MEMORY_NONE, /* a file, or the kernel's own, such as the vdso */
        MEMORY_ANONYMOUS,
        MEMORY_SHAREABLE, /* anonymous too, but with an inode if it is shared */
        MEMORY_MEMFD,
        MEMORY_SYSTEM_V,
        MEMORY_HEAP_OR_STACK,
};

enum memory_kind maps_memory_kind(const char *name);

/* A hash of the file's name, or 0 for memory that can hold JIT code. */
uint64_t maps_backing(const char *path);
