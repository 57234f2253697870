/* SPDX-License-Identifier: MIT */
/* Adding locations to a profile, with their frames and functions. */
#pragma once

#include "ctl/samples/profile.h"
#include "native/natives.h"
#include "symbolize/sources.h"

/* A location but for its frames. */
struct spot {
        uint64_t address;
        bool is_caller;
};

/* Makes it safe first. */
uint32_t describe_text(struct profile *profile, struct bytes text);

/* Each of these returns the number of a location. */

/* `cache` is as for tables_get(). */
uint32_t describe_version(struct profile *profile, struct rangemap *cache, struct spot spot,
                          const struct source *source, const struct version *version,
                          uint64_t offset);

/* There is at least one frame. All but the last were inlined. */
uint32_t describe_frames(struct profile *profile, struct spot spot, enum frame_kind kind,
                         const char *module, const struct native_frame *frames, size_t count);

static inline uint32_t describe_name(struct profile *profile, struct spot spot,
                                     enum frame_kind kind, const char *module, const char *name)
{
        return describe_frames(profile, spot, kind, module, &(struct native_frame){ .name = name },
                               1);
}
