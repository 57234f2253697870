/* SPDX-License-Identifier: MIT */
/*
 * The threads and mappings that processes had when a recording began, for one in which perf left
 * them out (--synth=no). They lie beside it as COMM and MMAP2 records without trailers, and are
 * read as its first records.
 */
#pragma once

#include <sys/types.h>

#include "perfdata/header.h"

#define PREAMBLE_SUFFIX ".tasks"

/* Processes and threads that have ended are passed over. */
int preamble_write(const char *recording_path, const pid_t *pids, size_t n_pids);

/* Appends whole records, or nothing if the recording has no preamble. */
int preamble_load(const char *recording_path, const struct header *header, struct buffer *records);

/* Takes the next of those records. */
bool preamble_take(struct bytes *records, struct record *ret_record);
