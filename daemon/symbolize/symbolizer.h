/* SPDX-License-Identifier: MIT */
/* Takes a process, a time and an address of a recording, and tells which JIT code was there. */
#pragma once

#include "store/versions.h"
#include "symbolize/search.h"

/* Where a process's sources differ, the earliest of these holds. */
enum outcome {
        OUTCOME_NAMED,
        OUTCOME_INFERRED,   /* named, though just before the runtime reported the code */
        OUTCOME_UNKNOWN,    /* records were lost that could have changed the code */
        OUTCOME_UNLOADED,   /* the code that had been there was gone */
        OUTCOME_UNREPORTED, /* nothing had been reported at the address */
        OUTCOME_UNCAPTURED, /* the process has no capture or dump that can be used */
        OUTCOME_NATIVE,     /* it is no JIT memory */
};

struct frame {
        enum outcome outcome;
        bool uncertain; /* it is named, but code changed there within the clocks' error */

        /* NULL unless it is named or inferred. history_read() gives its name, bytes and lines. */
        const struct image *image;
        const struct version *version;
};

/* A zeroed one is empty. */
struct symbolizer {
        struct processes processes;
        struct sources sources;
};

/*
 * Reads the recording once. Unwinding and native names need the mappings kept. It needs
 * symbolizer_deinit() even after a failure.
 */
int symbolizer_init(struct symbolizer *symbolizer, struct recording *recording, bool keep_mappings);

/* Until this, no process has any code. */
int symbolizer_add_sources(struct symbolizer *symbolizer, const struct recording *recording,
                           const struct source_paths *paths);
void symbolizer_deinit(struct symbolizer *symbolizer);

struct frame symbolize(const struct process *process, uint64_t time, uint64_t address);

/* The stub that is there, as the frame's version, if any. symbolize() sees no stubs. */
struct frame symbolize_stub(const struct process *process, uint64_t time, uint64_t address);

/* A later time until which the process's sources know of no change at the address. */
uint64_t symbolize_next_change(const struct process *process, uint64_t time, uint64_t address);

/* For a sample from some time in this span. It is unknown if the name would depend on which. */
struct frame symbolize_undated(const struct process *process, uint64_t first, uint64_t last,
                               uint64_t address);

/*
 * When the process ceases to have a version of one of its images: at its end or the image's, or
 * when another of the process's sources knows of a change at its addresses.
 */
uint64_t version_end_in(const struct process *process, const struct image *image,
                        const struct version *version);
