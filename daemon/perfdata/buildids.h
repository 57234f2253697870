/* SPDX-License-Identifier: MIT */
/* The build ids that a recording states, and those that ELF files have. */
#pragma once

#include "perfdata/rewriter.h"

/* In hexadecimal; "" if there is none. */
struct build_id {
        char text[2 * BUILD_ID_SIZE + 1];
};

/* perf keeps only the first BUILD_ID_SIZE bytes, and so does this. */
struct build_id build_id_from_bytes(const uint8_t *bytes, size_t size);

/* An older perf pads a short id with zeros. */
bool build_id_matches(const struct build_id *recorded, const struct build_id *actual);

typedef int (*build_id_visitor)(const char *path, struct build_id id, void *userdata);

/* Visits the id in a record, if it has one: a mapping may, and pipe mode has records for them. */
int build_ids_of_event(const struct event *event, build_id_visitor visit, void *userdata);

/* Visits the table that follows the records, if there is one. */
int build_ids_of_table(struct recording *recording, build_id_visitor visit, void *userdata);
