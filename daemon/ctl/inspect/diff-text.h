/* SPDX-License-Identifier: MIT */
#pragma once

#include "base/buffer.h"

/* Has diff(1) compare two texts. Gives its unified hunks, or NULL for none. Logs its failure. */
int diff_text(const struct buffer *a, const struct buffer *b, char **ret_hunks);
