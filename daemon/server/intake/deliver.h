/* SPDX-License-Identifier: MIT */
/*
 * Takes a stream's next record to its capture's batch, or counts it and leaves a gap. These fail
 * only if the client is at fault, with -EBADMSG and a static cause.
 */
#pragma once

#include "server/capture/stream.h"
#include "server/intake/record.h"

int deliver_bytes(struct stream *stream, struct bytes bytes, const char **ret_cause);
int deliver_record(struct stream *stream, const struct record *record, const char **ret_cause);

/* For one that is not to be stored. */
void deliver_invalid(struct stream *stream, const struct record *record, int error);
