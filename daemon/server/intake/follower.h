/* SPDX-License-Identifier: MIT */
/*
 * Follows the jitdump that a runtime writes into a memory file, as a stream whose position is the
 * offset. The client can rewrite or cut the file at any time, so it is read by copying, and only
 * with calls that take no lock that a writer holds.
 */
#pragma once

#include "server/capture/stream.h"

/* What is wrong with a client's descriptor as a dump to follow, or NULL. */
const char *follower_check(int fd);

/* Takes `*fd`, which has passed that check, on success. -EDQUOT: the user has too many. */
int follower_attach(struct stream *stream, int *fd);
