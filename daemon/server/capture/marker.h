/* SPDX-License-Identifier: MIT */
/*
 * The read-only descriptors that a process maps so that profilers find its dump. Each carries a
 * shared lock, which lasts as long as the mapping: without BPF, that is how an exec is noticed.
 */
#pragma once

#include "server/capture/capture.h"

#define MARKERS_MAX 2

/* One for each of the process's pids, unless it has them mapped. Returns how many. */
int marker_open(const struct capture *capture, int fds[MARKERS_MAX]);

/* Whether the process lives on without the marker that it had mapped. */
bool marker_is_gone(const struct capture *capture);

/* Ends the capture if so, where nothing else would tell of an exec. */
void marker_check_exec(struct capture *capture);

/* For a client that cannot say that it has mapped the marker, once it has hung up. */
void marker_notice(struct capture *capture);
