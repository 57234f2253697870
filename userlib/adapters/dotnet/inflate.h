/* SPDX-License-Identifier: MIT */
/* DEFLATE, as in RFC 1951. An adapter links no zlib, since it must load wherever glibc is. */
#pragma once

#include "payload.h"

/* True if the stream is valid, and gives exactly `size` bytes. */
bool inflate_exactly(struct payload stream, uint8_t *out, size_t size);
