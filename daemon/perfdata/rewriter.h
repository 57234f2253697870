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
        bool hidden;             /* see FORMAT_HIDDEN_PID */
        bool is_data;            /* so that no reader looks for code in it */
};

struct rewriter;

/*
 * Borrows `fd`, an empty regular file. Errors go where the recording's do. With `unwound`, which
 * needs file mode, each sample with a copy of the stack must go through rewriter_copy_unwound().
 */
int rewriter_new(struct recording *recording, int fd, bool unwound, struct rewriter **ret_rewriter);
void rewriter_free(struct rewriter *rewriter);
DEFINE_CLEANUP(struct rewriter *, rewriter_free)

/* For the event that was read last, with any payload that follows it. */
int rewriter_copy(struct rewriter *rewriter, const struct event *event);

/* The sample gets this chain of user addresses in place of its copy, and is at `ip`. */
int rewriter_copy_unwound(struct rewriter *rewriter, const struct event *event, uint64_t ip,
                          const uint64_t *addresses, size_t count);
int rewriter_add_mapping(struct rewriter *rewriter, const struct added_mapping *mapping);

/* The ids of added files go into the table of build ids. This makes one if the input has none. */
void rewriter_require_build_ids(struct rewriter *rewriter);

int rewriter_finish(struct rewriter *rewriter);
