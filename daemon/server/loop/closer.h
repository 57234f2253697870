/* SPDX-License-Identifier: MIT */
/*
 * Closing what a client has touched. A descriptor that it sent, or one still queued in its socket,
 * can make close() wait for as long as it likes: by SO_LINGER, or on its own FUSE file system.
 */
#pragma once

#include "server/loop/job.h"
#include "server/loop/user.h"

/* Takes the descriptors, either of which may be -1, and the charge, held until they close. */
void closer_close(struct jobs *jobs, int fd, int second_fd, struct charge *charge);

/* The same once systemd has closed its copy: the last to close is the one that waits. */
void closer_close_last(struct jobs *jobs, int fd, int second_fd, struct charge *charge);
