/* SPDX-License-Identifier: MIT */
/* A client's ring as the source of a stream. */
#pragma once

#include "server/capture/stream.h"

/* Takes `*fd`, which has passed ring_check(), on success. -EDQUOT: the user has too many. */
int ring_source_attach(struct stream *stream, int *fd, uint32_t size);
