/* SPDX-License-Identifier: MIT */
/*
 * Writes a recording again during one pass over it, with records left out and mappings added. It
 * keeps the input's mode, attributes and feature sections, and is never compressed.
 */
#pragma once

#include "elf/buildid.h"
#include "perfdata/recording.h"

struct added_mapping {
        uint32_t pid;
        uint64_t time;
        uint64_t address, size, offset;
        const char *path;
        const uint8_t *build_id; /* or NULL */
};

struct rewriter;

/* Borrows `fd`, an empty regular file. Errors go where the recording's do. */
int rewriter_new(struct recording *recording, int fd, struct rewriter **ret_rewriter);
void rewriter_free(struct rewriter *rewriter);
DEFINE_CLEANUP(struct rewriter *, rewriter_free)

/* For the event that was read last, with any payload that follows it. */
int rewriter_copy(struct rewriter *rewriter, const struct event *event);
int rewriter_add_mapping(struct rewriter *rewriter, const struct added_mapping *mapping);

int rewriter_finish(struct rewriter *rewriter);
