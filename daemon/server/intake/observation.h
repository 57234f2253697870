/* SPDX-License-Identifier: MIT */
/*
 * What an observer has found in a process's memory. It comes seconds late and in any order, so it
 * goes to the sidecar alone, whose readers sort by time: the dump and the daemon's model keep to
 * what the process reported. An observation that is lost thus leaves no gap.
 */
#pragma once

#include "server/capture/stream.h"

/* As deliver_bytes(). */
int observation_deliver(struct stream *stream, struct bytes bytes, const char **ret_cause);
