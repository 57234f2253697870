/* SPDX-License-Identifier: MIT */
/*
 * Follows the jitdump that a runtime writes into a memory file, as a stream whose position is the
 * offset. The client can rewrite or cut the file at any time, so it is read by copying, and only
 * with calls that take no lock that a writer holds.
 */
#pragma once

#include "server/capture.h"

struct follower;
struct stream;

/* What is wrong with a client's descriptor as a dump to follow, or NULL. */
const char *follower_check(int fd);

/* Takes `*fd`, which has passed that check, on success. -EDQUOT: the user has too many. */
int follower_attach(struct stream *stream, int *fd);

/* `abandoned`: no later daemon will go on with it. */
void follower_free(struct follower *follower, bool abandoned);

int follower_fd(const struct follower *follower);

/* Whether the file has changed so that a turn would get further. */
bool follower_has_news(const struct stream *stream);

/* Decides how far this turn may read. Returns whether that takes in anything new. */
bool follower_renew_goal(struct stream *stream, uint64_t now);

/* Stores a bounded part. Returns how soon it wants its next turn, or TIME_NEVER. */
uint64_t follower_serve(struct stream *stream, uint64_t now);

/* The stamp of the first unread record, if that is there. */
bool follower_peek_time(const struct stream *stream, uint64_t *ret_time,
                        enum clock_kind *ret_clock);
