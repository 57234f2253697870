/* SPDX-License-Identifier: MIT */
/* A history in one piece, for keeping beside a recording. See symbolize/injected.h. */
#pragma once

#include "store/history.h"

struct packed_version {
        const struct version *version;
        bool whole; /* else it loses its bytes, lines and inlined calls */
};

/*
 * `versions` has all of the history's, by their beginnings. Of the anchors it keeps those that
 * bear on the times from `first` to `last`. A lack of memory shows in the buffer.
 */
int packed_append(struct buffer *buffer, const struct history *history,
                  const struct packed_version *versions, uint64_t first, uint64_t last);

/* Fails with -EBADMSG or -ENOMEM. */
int packed_take(struct bytes *bytes, struct history **ret_history);
