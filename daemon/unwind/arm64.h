/* SPDX-License-Identifier: MIT */
/* Finds the caller of a frame on arm64, by a file's unwind table, by x30 or by the frame record. */
#pragma once

#include "unwind/space.h"

enum unwound arm64_step(const struct space *space, const struct site *site, struct cursor *cursor);
