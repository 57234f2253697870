/* SPDX-License-Identifier: MIT */
/*
 * Code that a capture has from another: after a fork, or a change of credentials. At first it only
 * refers to its parent. If it has a dump, the code is copied there, since profilers read no other:
 * at once if there is little, and else when the process has lived a second. Until then the dump
 * gets just what the child's own moves, patches and gaps make of that code.
 */
#pragma once

#include "server/capture/capture.h"

/* `time` is on the timeline, which the two captures must share. */
void inherit_refer(struct capture *capture, const char *parent_id, uint64_t time);

/* For a fork that BPF saw. */
void inherit_from_fork(struct capture *child, const struct capture *parent, bool with_code);

/* Whether the capture with this id is this user's and had this image. If so, gives its identity. */
bool inherit_verify(struct captures *captures, const char *parent_id, uid_t uid, uint64_t image,
                    struct identity *ret_identity);

/* Once the capture has a dump. Copies are dated no earlier than `dump_time`. */
void inherit_start(struct capture *capture, uint64_t dump_time);

/* Starts the copying that is due, if any. The capture's streams wait until that is over. */
void inherit_review(struct capture *capture);

/* Returns how soon the next turn is wanted, or TIME_NEVER if it will ask. */
uint64_t inherit_turn(struct capture *capture);

void inherit_cancel(struct capture *capture);
