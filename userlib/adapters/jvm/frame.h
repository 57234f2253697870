/* SPDX-License-Identifier: MIT */
/* What the JVM's agent tells about a piece of code: the body of a FRAME section. */
#pragma once

#include <stdint.h>

enum hotspot_kind {
        HOTSPOT_UNKNOWN = 1, /* of a JVM whose layout the agent does not know */
        HOTSPOT_COMPILED,    /* a method, or the wrapper of a native one */
        HOTSPOT_STUB,        /* with a frame of fixed size if `frame_bytes` is not 0 */
        HOTSPOT_INTERPRETER,
        HOTSPOT_BYTECODE, /* no machine code: the method that an interpreter's frame points into */
};

/* It grows at its end. Offsets count from the code's first byte, and are 0 where there is none. */
struct hotspot_frame {
        uint32_t kind;
        uint32_t frame_bytes;     /* with the return address */
        uint32_t complete_offset; /* from here on the frame has that size */
        uint32_t verified_entry_offset;
        uint32_t osr_entry_offset;
        uint32_t deopt_offset; /* a deoptimised frame returns to one of these two handlers... */
        uint32_t deopt_mh_offset;
        int32_t original_pc_offset; /* ...and has its true return address here, from its sp */
        uint64_t method;            /* its Method *, or 0 */

        /* Of HOTSPOT_COMPILED. */
        uint32_t compile_id;
        uint8_t tier; /* 0 for the wrapper of a native method, else 1 to 4 */
        uint8_t osr;
        uint8_t not_entrant; /* it took no more calls when it was reported */
        uint8_t reserved;

        uint64_t class_base;         /* from which compressed class pointers count */
        uint32_t relocations_offset; /* in the section, which they fill from there on; or 0 */
        uint32_t reserved_too;
};

/* These are HotSpot's own numbers. */
enum hotspot_relocation_type {
        HOTSPOT_OOP = 1,
        HOTSPOT_VIRTUAL_CALL = 2,
        HOTSPOT_OPT_VIRTUAL_CALL = 3,
        HOTSPOT_STATIC_CALL = 4,
        HOTSPOT_STATIC_STUB = 5,
        HOTSPOT_METADATA = 12,
        HOTSPOT_POST_CALL_NOP = 16,
        HOTSPOT_ENTRY_GUARD = 17,
};

#define HOTSPOT_OFFSET_LIMIT (1U << 24)

/* An instruction that the JVM links, or that holds a pointer. */
struct hotspot_relocation {
        uint32_t offset : 24;
        uint32_t type : 8;
};
