/* SPDX-License-Identifier: MIT */
/* The colours of frames, as 0xRRGGBB. Black text can be read on each. */
#pragma once

#include "base/macro.h"
#include "ctl/samples/profile.h"

static inline uint32_t palette_kind(enum frame_kind kind)
{
        static const uint32_t colours[FRAME_KIND_COUNT] = {
                [FRAME_UNKNOWN] = 0xc4c4c4,  [FRAME_NATIVE] = 0xf0968c,
                [FRAME_KERNEL] = 0xf5b04d,   [FRAME_INTERPRETED] = 0xd3b8f0,
                [FRAME_COMPILED] = 0xb3c79a, [FRAME_INLINED] = 0x86d5e8,
        };

        return colours[kind];
}

/* For the tiers that a profile has, numbered from the one with the most samples. */
static inline uint32_t palette_tier(size_t number)
{
        static const uint32_t colours[] = { 0x4fc96a, 0xc6e35f, 0x9fe6bb, 0xf0e68c,
                                            0x3fbf9f, 0x9cb84a, 0xd8f5c8, 0xe0c99a };

        return colours[number % N_ELEMENTS(colours)];
}
