/* SPDX-License-Identifier: MIT */
/*
 * The protocol between a client and jitdumpd, as docs/reference/protocol.md specifies it. This is
 * an ABI: structures only grow at their end, and numbers are never reused.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define WIRE_DEFAULT_SOCKET "/run/jitdump/socket"
#define WIRE_VERSION 1U
#define WIRE_MESSAGE_MAX 65536U
#define WIRE_NAME_MAX 65536U
#define WIRE_FUNCTION_MAX 67108864U
/* Leaves room for the name, the headers and small sections beside the largest function. */
#define WIRE_RECORD_MAX (WIRE_FUNCTION_MAX + 2 * WIRE_NAME_MAX)
#define WIRE_CAPTURE_ID_SIZE 32
#define WIRE_RUNTIME_SIZE 64

enum wire_clock {
        WIRE_CLOCK_MONOTONIC = 1,
        WIRE_CLOCK_COUNTER = 2,
};

/* Socket messages. Each begins with its type, as 32 bits. */

enum wire_message_type {
        WIRE_HELLO = 1,
        WIRE_FRAGMENT = 2,
        WIRE_WAKE = 3,
        WIRE_FLUSH = 4,
        WIRE_WELCOME = 101,
        WIRE_FLUSHED = 102,
        WIRE_GOODBYE = 103,
};

#define WIRE_HELLO_RING 1U     /* the stream has a ring: attached, or already with the daemon */
#define WIRE_HELLO_PRIVATE 2U  /* the capture is for root alone */
#define WIRE_HELLO_DUMP 4U     /* the records are in a jitdump, whose memfd is attached */
#define WIRE_HELLO_OBSERVER 8U /* they are about another process, whose pidfd is attached */
#define WIRE_HELLO_PROXY 16U   /* that observer reports the functions, as the process does not */

struct wire_hello {
        uint32_t type;
        uint32_t version;
        uint32_t flags;
        uint32_t ring_size;
        uint64_t stream; /* random, and kept over reconnections */
        uint64_t image;  /* a secret that lasts from exec to exec, or 0 */
        uint64_t time;   /* now, or 0 */
        uint8_t time_clock;
        uint8_t dump_clock; /* 0: as the daemon is set */
        uint8_t fork_clock;
        uint8_t reserved[5];
        uint64_t fork_time;                /* inherit the code that was live at this time... */
        char parent[WIRE_CAPTURE_ID_SIZE]; /* ...in this capture, if not "" */
        char runtime[WIRE_RUNTIME_SIZE];
};

struct wire_fragment {
        uint32_t type;
        uint32_t offset;   /* in the record, of the bytes that follow */
        uint64_t sequence; /* of the record, from 0 */
};

#define WIRE_WELCOME_CONTINUES 1U /* the capture has this stream's past, or its parent's */
#define WIRE_WELCOME_RING 2U      /* the last descriptor is the stream's ring */

#define WIRE_OFFER_TIMERS 1U /* the daemon takes TIMERS records */

struct wire_welcome {
        uint32_t type;
        uint32_t version;
        uint32_t flags;
        uint8_t stamp_clock; /* the best one for records */
        uint8_t dump_clock;
        uint8_t n_markers;
        uint8_t reserved;
        uint64_t position; /* the first sequence number or ring position not yet dealt with */
        char capture[WIRE_CAPTURE_ID_SIZE];
        uint64_t offers;
};

struct wire_flushed {
        uint32_t type;
        uint32_t error; /* errno value for the latest record that was not stored */
        uint64_t position;
        uint64_t discarded;
};

struct wire_goodbye {
        uint32_t type;
        uint32_t error;
        char reason[376];
};

/* Records, the same in fragments and in the ring. Nothing in them is padded. */

enum wire_record_type {
        WIRE_RECORD_LOAD = 1,    /* wire_load, the name, the code, then sections */
        WIRE_RECORD_UNLOAD = 2,  /* no body */
        WIRE_RECORD_MOVE = 3,    /* the new address, as 64 bits */
        WIRE_RECORD_PATCH = 4,   /* the new bytes */
        WIRE_RECORD_TIMERS = 5,  /* wire_timers, then its entries; the address is their source */
        WIRE_RECORD_WINDOW = 6,  /* wire_span: the change that is dated `time` came by `until` */
        WIRE_RECORD_WATCHED = 7, /* wire_span: memory was compared from `time` to `until` */
        WIRE_RECORD_GAP = 8,     /* wire_span: the code is unknown from `time` on */
};

struct wire_record {
        uint32_t size; /* with this header */
        uint16_t type;
        uint8_t clock;
        uint8_t reserved;
        uint64_t time;
        uint64_t address;
};

struct wire_span {
        uint64_t size;
        uint64_t until; /* on the record's clock */
};

struct wire_load {
        uint32_t name_size;
        uint32_t code_size;
};

enum wire_section_type {
        WIRE_SECTION_LINES = 1, /* wire_line and a NUL-terminated file name, repeated */
        WIRE_SECTION_EH_FRAME =
                2, /* the table's address in the client, as 64 bits, and the table */
        WIRE_SECTION_STATISTICS = 3, /* wire_statistics */
        WIRE_SECTION_OBSERVED = 4,   /* it was found in memory, and these bytes follow it there */
        WIRE_SECTION_FRAME = 5,      /* for the unwinder; the daemon only keeps it */
        WIRE_SECTION_BYTECODE = 6,   /* empty: the code is for an interpreter */
        WIRE_SECTION_INLINES = 7,    /* wire_inlines, its calls, its ranges, then strings */
        WIRE_SECTION_LINKS = 8,      /* wire_link, repeated */
};

#define WIRE_FRAME_MAX 65536U
#define WIRE_LINKS_MAX 65536U
#define WIRE_OVERHANG_MAX 15U

struct wire_section {
        uint32_t type;
        uint32_t size; /* without this header */
};

struct wire_line {
        uint64_t offset;
        uint32_t line;
        uint32_t column;
};

#define WIRE_INLINES_MAX 65535U
#define WIRE_INLINE_DEPTH_MAX 255U

struct wire_inlines {
        uint32_t n_calls;
        uint32_t n_ranges;
};

/* Calls are numbered from 1, and strings from 0. */
struct wire_inline {
        uint32_t caller; /* an earlier call, or 0 */
        uint32_t name;
        uint32_t file;
        uint32_t line;
};

/* It holds up to the next larger offset. */
struct wire_inline_range {
        uint32_t offset;
        uint32_t call; /* the innermost, or 0 */
};

/* A cell through which code calls, and where it led at the time of the LOAD. */
struct wire_link {
        uint64_t stub; /* that owns the cell and jumps through it; 0 for a slot of a vtable */
        uint64_t cell;
        uint64_t target;
};

/* In a followed dump, a record of this type brings them for the next LOAD. */
#define WIRE_DUMP_LINKS 33U

/* In a followed dump, a record of this type brings statistics for the next LOAD. */
#define WIRE_DUMP_STATISTICS 31U

/* And one of this type stands for records that are not there. */
#define WIRE_DUMP_GAP 32U

struct wire_dump_gap {
        uint64_t address;
        uint64_t size;
        uint64_t resume; /* 0, or the offset of the next record if the daemon has freed those */
};

/* One of this type says that no code is left in a range. */
#define WIRE_DUMP_UNMAP 34U

struct wire_dump_unmap {
        uint64_t address;
        uint64_t size;
};

enum wire_statistic {
        WIRE_IL_BYTES,
        WIRE_BASIC_BLOCKS,
        WIRE_COMPILE_CYCLES,
        WIRE_COMPILE_NS,
        WIRE_RUNTIME_CYCLES,
        WIRE_RUNTIME_NS,
        WIRE_STATISTIC_COUNT,
};

struct wire_statistics {
        uint64_t method_index;
        char opt_level[32];
        uint64_t known; /* a bit for each of the values */
        uint64_t values[WIRE_STATISTIC_COUNT];
};

#define WIRE_TIMERS_MAX 512U
#define WIRE_TIMER_NAME_SIZE 64

struct wire_timers {
        uint32_t count;
        uint32_t entry_size;
};

struct wire_timer {
        char name[WIRE_TIMER_NAME_SIZE];
        uint32_t role; /* enum jitdump_timer_role */
        uint32_t reserved;
        uint64_t count;
        uint64_t total_ns;
        uint64_t max_ns;
        uint64_t runtime_ns;
        uint64_t total_cycles; /* 0: unknown */
};

/*
 * The ring is a sealed memfd: this header, `ring_size` bytes of slots, a quarter as much again so
 * that the last slot need not wrap, and then a sparse spill area for one larger record.
 */

#define WIRE_RING_MIN 65536U
#define WIRE_RING_MAX 67108864U
#define WIRE_RING_HEADER_SIZE 4096U
#define WIRE_SLOT_ALIGN 64U

#define WIRE_RING_CLOSED 1U /* no more records will come */
#define WIRE_RING_MARKED 2U /* the marker is mapped */
#define WIRE_RING_DROPS 4U  /* each drop that is counted has been noted in `drops` first */

#define WIRE_DROPS_MAX 88

enum wire_drop_type {
        WIRE_DROP_RANGE, /* anything may have happened from `start` up to `end` */
        WIRE_DROP_MOVE,  /* the function at `start` has moved to `end` */
};

/* One dropped record or more. While it is in use, it only ever widens. */
struct wire_drop {
        _Atomic uint32_t state; /* 0: free. Odd: being written, for the first time if it is 1 */
        _Atomic uint8_t type;
        _Atomic uint8_t clock;
        uint8_t reserved[2];
        _Atomic uint64_t start;
        _Atomic uint64_t end;
        _Atomic uint64_t first; /* the times of the earliest record and the latest */
        _Atomic uint64_t last;
};

struct wire_ring {
        /* Written by the client at each call. */
        _Alignas(128) _Atomic uint64_t head;

        /* Written by the daemon at each turn. */
        _Alignas(128) _Atomic uint64_t tail;
        _Atomic uint64_t wake_time; /* a call at or after this time sends WIRE_WAKE */
        _Atomic uint64_t discarded;
        _Atomic uint32_t discard_error;
        _Atomic uint32_t refusal; /* nonzero: a cap is reached, so drop and count */
        _Atomic uint32_t waiting; /* a futex: set by a waiter, cleared when the tail moves */

        /* Written by the client, rarely. */
        _Alignas(128) _Atomic uint64_t dropped_stalled;
        _Atomic uint64_t dropped_refused;
        _Atomic uint32_t flags;
        _Atomic uint32_t drops_noted; /* changes after each change to `drops` */
        _Alignas(128) struct wire_drop drops[WIRE_DROPS_MAX];
};

#define WIRE_SLOT_SPILLED 1U /* the record is in the spill area */

struct wire_slot {
        _Atomic uint64_t seal; /* wire_seal(), stored last */
        uint32_t record_size;
        uint32_t flags;
};

/* No stale slot or payload holds this value, so finished slots can be found behind a torn one. */
static inline uint64_t wire_seal(uint64_t stream, uint64_t position)
{
        return stream ^ position;
}

/* How far a slot with this many record bytes in it advances the position. */
static inline uint64_t wire_slot_span(uint64_t inline_size)
{
        return (sizeof(struct wire_slot) + inline_size + WIRE_SLOT_ALIGN - 1) &
               ~(uint64_t)(WIRE_SLOT_ALIGN - 1);
}

static inline uint32_t wire_slot_span_max(uint32_t ring_size)
{
        return ring_size / 4;
}

/* Also the size of the part that is mapped. */
static inline uint32_t wire_spill_offset(uint32_t ring_size)
{
        return WIRE_RING_HEADER_SIZE + ring_size + wire_slot_span_max(ring_size);
}

static inline uint32_t wire_slot_offset(uint32_t ring_size, uint64_t position)
{
        return WIRE_RING_HEADER_SIZE + (uint32_t)(position & (ring_size - 1));
}

_Static_assert(sizeof(struct wire_hello) == 152, "wire ABI");
_Static_assert(sizeof(struct wire_welcome) == 64, "wire ABI");
_Static_assert(sizeof(struct wire_record) == 24, "wire ABI");
_Static_assert(sizeof(struct wire_statistics) == 96, "wire ABI");
_Static_assert(sizeof(struct wire_timer) == 112, "wire ABI");
_Static_assert(sizeof(struct wire_drop) == 40, "wire ABI");
_Static_assert(sizeof(struct wire_ring) == 3968, "wire ABI");

/*
 * A client that stays away for its seccomp filter cannot tell the daemon so, and maps one page here
 * for jitdumpctl to see. That is above vm.mmap_min_addr, and below where programs are loaded.
 */
#define WIRE_SECCOMP_MARK 0x1c0000UL
