/* SPDX-License-Identifier: MIT */
/* The jitdump format of perf's jitdump-specification.txt, little-endian, and how to read it. */
#pragma once

#include "store/clock.h"
#include "store/function.h"

#define DUMP_MAGIC 0x4A695444U
#define DUMP_MAGIC_BIG_ENDIAN 0x4454694AU
#define DUMP_VERSION 1U
#define DUMP_FLAG_ARCH_TIMESTAMP 1U
/* Ours, and in no dump that we write: this V8 names the scripts that it inlines. */
#define DUMP_FLAG_V8_NAMES_INLINED (UINT64_C(1) << 63)
/* Likewise: the writer adds 64 to the address of every line. */
#define DUMP_FLAG_LINES_SHIFTED (UINT64_C(1) << 62)

/* A jitdump cannot end a name, so a function of this name covers code that is not known. */
#define DUMP_PLACEHOLDER "[unknown]"

struct dump_header {
        uint32_t magic;
        uint32_t version;
        uint32_t size;
        uint32_t machine;
        uint32_t padding;
        uint32_t pid;
        uint64_t time;
        uint64_t flags;
};

enum dump_record_type {
        DUMP_LOAD,
        DUMP_MOVE,
        DUMP_DEBUG_INFO,
        DUMP_CLOSE,
        DUMP_UNWINDING_INFO,
        DUMP_STATISTICS = 31, /* ours, and only in a dump that is followed */
        DUMP_GAP,             /* likewise */
        DUMP_LINKS,           /* likewise */
        DUMP_UNMAP,           /* likewise */
};

struct dump_record {
        uint32_t type;
        uint32_t size; /* with this header */
        uint64_t time;
};

/* Then the name, a NUL and the code. */
struct dump_load {
        uint32_t pid;
        uint32_t tid;
        uint64_t vma;
        uint64_t address;
        uint64_t code_size;
        uint64_t index;
};

struct dump_move {
        uint32_t pid;
        uint32_t tid;
        uint64_t vma;
        uint64_t old_address;
        uint64_t new_address;
        uint64_t code_size;
        uint64_t index;
};

/* In place of records that their writer has dropped, or that a daemon has stored and freed. */
struct dump_gap {
        uint64_t address;
        uint64_t size;
        uint64_t resume; /* in the second case, the offset of the next record */
};

/* Then the lines, as a struct function has them. */
struct dump_debug_info {
        uint64_t address;
        uint64_t n_lines;
};

/* Then .eh_frame and .eh_frame_hdr: the order that perf reads, not the one that it specifies. */
struct dump_unwinding_info {
        uint64_t size;
        uint64_t header_size;
        uint64_t mapped_size;
};

/* Fails with -EBADMSG. Otherwise `file` is left at the first record. */
int dump_take_header(struct bytes *file, struct dump_header *ret_header);

static inline enum clock_kind dump_header_clock(const struct dump_header *header)
{
        return header->flags & DUMP_FLAG_ARCH_TIMESTAMP ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
}

/* False, with nothing taken, if no whole record is next. */
bool dump_take_record(struct bytes *file, struct dump_record *ret_record, struct bytes *ret_body);

/* Fills in the address, name and code from the body of a LOAD. */
bool dump_parse_load(struct bytes body, struct function *function);

/* The whole entries in the body of a DEBUG_INFO. */
struct bytes dump_parse_lines(struct bytes body);

/* Reads the next LOAD, with the tables that precede it. Fails with -EBADMSG. */
int dump_read_function(struct bytes records, struct function *ret_function);
