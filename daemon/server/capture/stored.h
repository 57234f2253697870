/* SPDX-License-Identifier: MIT */
/* Where a live function's latest records are, packed into the value of its range. */
#pragma once

#include "base/macro.h"
#include "store/sidecar.h"

/* Both are in units of SIDECAR_ALIGN. */
#define STORED_LOCATOR_BITS 32
#define STORED_BYTES_BITS 24
#define STORED_DIGEST_MAX 127
#define STORED_BYTECODE (UINT64_C(1) << 63)

struct stored {
        uint64_t locator;
        uint64_t bytes; /* in both files, rounded down */
        uint8_t digest; /* tells most other functions from this one; 0 if unknown */
        bool bytecode;  /* so the dump has no name for it */
};

static inline uint64_t stored_pack(struct stored stored)
{
        uint64_t units = min_u64(stored.bytes / SIDECAR_ALIGN, (1U << STORED_BYTES_BITS) - 1);

        return stored.locator / SIDECAR_ALIGN | units << STORED_LOCATOR_BITS |
               (uint64_t)stored.digest << (STORED_LOCATOR_BITS + STORED_BYTES_BITS) |
               (stored.bytecode ? STORED_BYTECODE : 0);
}

static inline struct stored stored_unpack(uint64_t value)
{
        return (struct stored){
                (value & UINT32_MAX) * SIDECAR_ALIGN,
                (value >> STORED_LOCATOR_BITS & ((1U << STORED_BYTES_BITS) - 1)) * SIDECAR_ALIGN,
                (uint8_t)(value >> (STORED_LOCATOR_BITS + STORED_BYTES_BITS) & STORED_DIGEST_MAX),
                value & STORED_BYTECODE,
        };
}

/* Of a LOAD or a RESTATED. */
static inline struct stored stored_at(uint64_t locator, const struct sidecar_entry *entry)
{
        return (struct stored){ locator,
                                .bytes = sizeof(struct sidecar_entry_header) + entry->body.size +
                                         SIDECAR_BODY(entry, struct sidecar_load).dump_size,
                                .bytecode = sidecar_is_marked(entry, SIDECAR_SECTION_BYTECODE) };
}
