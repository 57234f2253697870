/* SPDX-License-Identifier: MIT */
/* What was at an address of a recording: JIT code, a file's or the kernel's, or nothing known. */
#pragma once

#include "ctl/samples/describe.h"
#include "ctl/samples/perf-maps.h"
#include "symbolize/injected.h"
#include "unwind/space.h"

#define UNKNOWN_JIT "[unknown JIT code]"

/* Zeroed, it can be released. */
struct locator {
        struct profile *profile;
        const struct header *header;
        struct symbolizer symbolizer;
        struct injected injected;
        struct code_cache code; /* for the unwinder too */
        struct natives *natives;
        struct perf_maps perf_maps;
        struct rangemap tables;

        struct intern questions;
        struct memo *memos; /* by the number of a question */
        size_t n_memos;
        struct recent *recent;
};

/* Reads the recording once. A failure is the recording's to tell. */
int locator_init(struct locator *locator, struct profile *profile, struct recording *recording,
                 const struct source_paths *paths);
void locator_deinit(struct locator *locator);

/* Returns the number of a location. `process` is NULL for an address of the kernel's. */
uint32_t locate(struct locator *locator, const struct process *process, uint64_t time,
                struct spot spot);
