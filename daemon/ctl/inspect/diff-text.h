/* SPDX-License-Identifier: MIT */
#pragma once

#include "base/buffer.h"

/* Has diff(1) compare two texts, and appends its unified diff and a NUL. Logs its failure. */
int diff_text(const char *label_a, const struct buffer *a, const char *label_b,
              const struct buffer *b, struct buffer *result);
