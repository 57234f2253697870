/* SPDX-License-Identifier: MIT */
/* The build ids that a recording states. */
#pragma once

#include "elf/buildid.h"

struct recorded_build_id {
        struct bytes raw;
        const char *path;
        struct build_id id;
};

/* Returns false at the end of the table, or at a malformed entry. */
bool build_ids_take(struct bytes *table, struct recorded_build_id *ret_entry);

/* Whether a record has one: a mapping may, and pipe mode has records for them. */
bool build_id_of_record(struct bytes raw, struct recorded_build_id *ret_entry);
