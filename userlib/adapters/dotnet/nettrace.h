/* SPDX-License-Identifier: MIT */
/* A reader of EventPipe's stream, NetTrace version 4, for the events of one provider. */
#pragma once

#include "payload.h"

/* The payload is a part of the stream. A negative result ends the reading. */
typedef int nettrace_callback(void *context, uint32_t event_id, struct payload payload);

/* Reads to the end mark. Returns 0 or a negative errno value. */
int nettrace_read(struct payload stream, struct utf16 provider, nettrace_callback *callback,
                  void *context);
