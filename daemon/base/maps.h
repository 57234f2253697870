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

/* A hash of the file's name, or 0 for memory that can hold JIT code. */
uint64_t maps_backing(const char *path);
