/* SPDX-License-Identifier: MIT */
/*
 * Without the tracker, a capture's views come from /proc/PID/maps, as far as the daemon may read
 * that. Reading waits for the process's mmap lock, so it is a job.
 */
#pragma once

#include "server/capture/capture.h"

/* Has the process's memory listed soon, unless the tracker does that. */
void survey_request(struct capture *capture);

/* Starts the one that is due, if any. */
void survey_tend(struct capture *capture);

/* Whether one is due for a request from that CLOCK_MONOTONIC time or earlier. */
bool survey_is_owed(struct capture *capture, uint64_t time);

void survey_cancel(struct capture *capture);
