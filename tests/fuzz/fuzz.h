/* SPDX-License-Identifier: MIT */
/* What the fuzz targets share. A broken promise is a failed assertion. */
#pragma once

#undef NDEBUG
#include <assert.h>

#include "base/bytes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes a part: a size of 16 bits, and as many of those bytes as there are. */
bool fuzz_take_part(struct bytes *input, struct bytes *ret_part);

/* A directory that is removed at exit, and names in it. The caller frees a path. */
const char *fuzz_directory(void);
char *fuzz_path(const char *name);
void fuzz_write_file(const char *name, struct bytes content);
void fuzz_remove_tree(const char *path);

/* Reads every byte, so that the sanitizer sees a view that is out of bounds. */
void fuzz_touch(struct bytes bytes);
void fuzz_assert_safe_text(const char *text);

/* Opens a capture or a dump, and asks it all that a reader would. */
void fuzz_read_history(const char *path);
