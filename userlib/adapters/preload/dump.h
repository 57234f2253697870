/* SPDX-License-Identifier: MIT */
/* As much of the jitdump format as the adapter needs. */
#pragma once

#include <stdint.h>

#include "wire.h"

#define DUMP_MAGIC 0x4A695444U
#define DUMP_HEADER_SIZE 40U
#define DUMP_HEADER_FLAGS 32U /* their offset */
#define DUMP_FLAG_ARCH_TIMESTAMP 1U
#define DUMP_FLAG_V8_NAMES_INLINED (UINT64_C(1) << 63)
#define DUMP_FLAG_LINES_SHIFTED (UINT64_C(1) << 62)
#define DUMP_LOAD 0U
#define DUMP_MOVE 1U
#define DUMP_DEBUG_INFO 2U
#define DUMP_UNWINDING_INFO 4U

/* How both the file's header and a record begin. */
struct dump_front {
        uint32_t type; /* or the magic number */
        uint32_t record_size;
        uint32_t header_size;
};

/* Our own, for the next LOAD. */
struct dump_statistics {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        struct wire_statistics statistics;
};

/* Likewise, up to its links. */
struct dump_links {
        uint32_t type;
        uint32_t size;
        uint64_t time;
};

struct dump_gap {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        struct wire_dump_gap gap;
};

struct dump_unmap {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        struct wire_dump_unmap range;
};

/* A LOAD, up to its name. */
struct dump_load {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        uint32_t pid;
        uint32_t tid;
        uint64_t vma;
        uint64_t address;
        uint64_t code_size;
        uint64_t index;
};

struct dump_move {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        uint32_t pid;
        uint32_t tid;
        uint64_t vma;
        uint64_t old_address;
        uint64_t new_address;
        uint64_t code_size;
        uint64_t index;
};

/* A DEBUG_INFO, up to its lines. */
struct dump_debug_info {
        uint32_t type;
        uint32_t size;
        uint64_t time;
        uint64_t address;
        uint64_t n_lines;
};

/* One of those, up to its file name. */
struct dump_line {
        uint64_t address;
        int32_t line;
        int32_t column;
};
