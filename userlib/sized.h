/* SPDX-License-Identifier: MIT */
/* Structures that begin with their size, from callers built against any version of the header. */
#pragma once

#include <errno.h>
#include <string.h>

/* Fields that the caller lacks become zero. Fields that we lack must be zero. */
static inline int sized_read(void *ours, size_t our_size, const void *theirs)
{
        size_t their_size;

        memcpy(&their_size, theirs, sizeof(their_size));
        if (their_size < sizeof(their_size) || their_size > 4096)
                return -EINVAL;
        for (size_t i = our_size; i < their_size; i++)
                if (((const char *)theirs)[i] != 0)
                        return -EINVAL;

        memset(ours, 0, our_size);
        memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
        return 0;
}
