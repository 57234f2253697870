/* SPDX-License-Identifier: MIT */
#include "compiles.h"
#include "system.h"

/* A compile that fails has no end, so the oldest give way. */
#define DEPTH_MAX 8

static _Thread_local struct compile {
        uint64_t method_id; /* 0 if the place is free */
        uint64_t start;
        uint32_t il_bytes; /* 0 for a method without metadata */
} compiles[DEPTH_MAX];     /* the latest first */

void compiles_begin(struct payload payload)
{
        struct {
                uint64_t id, module;
                uint32_t token, il_bytes;
        } head;

        if (!payload_read(&payload, &head, sizeof(head)))
                return;
        memmove(compiles + 1, compiles, (DEPTH_MAX - 1) * sizeof(*compiles));
        compiles[0] = (struct compile){ head.id, clock_ns(CLOCK_MONOTONIC), head.il_bytes };
}

bool compiles_end(uint64_t method_id, struct jitdump_statistics *statistics)
{
        for (size_t i = 0; i < DEPTH_MAX && compiles[i].method_id != 0; i++) {
                if (compiles[i].method_id != method_id)
                        continue;

                statistics->il_bytes = compiles[i].il_bytes;
                statistics->compile_ns = clock_ns(CLOCK_MONOTONIC) - compiles[i].start;
                memmove(compiles + i, compiles + i + 1, (DEPTH_MAX - 1 - i) * sizeof(*compiles));
                compiles[DEPTH_MAX - 1].method_id = 0;
                return true;
        }
        return false;
}
