/* SPDX-License-Identifier: MIT */
#pragma once

#include <libelf.h>

#include "base/bytes.h"

#define BUILD_ID_SIZE 20

/* In hexadecimal; "" if there is none. */
struct build_id {
        char text[2 * BUILD_ID_SIZE + 1];
};

/* perf keeps only the first BUILD_ID_SIZE bytes, and so does this. */
struct build_id build_id_from_bytes(const uint8_t *bytes, size_t size);

/* `elf` may be NULL. */
struct build_id build_id_of_elf(Elf *elf);

/* The bytes of the one among some ELF notes. There may be none. */
struct bytes build_id_in_notes(struct bytes notes);

/* An older perf pads a short id with zeros. */
bool build_id_matches(const struct build_id *recorded, const struct build_id *actual);
