/* SPDX-License-Identifier: MIT */
/*
 * The read-only descriptors that a process maps so that profilers find its dump. Each carries a
 * shared lock, which lasts as long as the mapping: without BPF, that is how an exec is noticed.
 */
#pragma once

#include "server/capture.h"

#define MARKERS_MAX 2

/* One for each of the process's pids. Returns how many. */
int marker_open(const struct capture *capture, int fds[MARKERS_MAX]);

/* Ends the capture if its process lives on without the marker. */
void marker_check_exec(struct capture *capture);
