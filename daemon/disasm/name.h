/* SPDX-License-Identifier: MIT */
/* Functions' names, without what differs from run to run. */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"

/* Orders names as if they had no addresses in them. */
int name_compare_diffable(struct bytes a, struct bytes b);

/* Appends safe text and no NUL. After `limit` bytes of the name, "..." stands for the rest. */
void name_append(struct buffer *buffer, struct bytes name, size_t limit, bool diffable);
