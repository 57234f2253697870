/* SPDX-License-Identifier: MIT */
/* The files that perf needs in order to report on a recording. */
#pragma once

#include "base/error.h"
#include "elf/buildid.h"

#define BINARY_KERNEL "[kernel.kallsyms]"
#define BINARY_VDSO "[vdso]"

struct binary {
        char *path; /* as recorded; it need not be that of a file */
        struct build_id id;
        char *place;     /* where a file of an injected recording is now; else NULL */
        bool needed;     /* a sample, a call chain or a branch may lead into it */
        bool is_history; /* see injected.h */
};

/* A zeroed set is empty. */
struct binaries {
        struct binary **all;
        size_t n_all;
        void *by_path;

        bool injected;     /* it maps files that inject(), or perf's own, wrote */
        uint64_t modified; /* as in struct recording_info */
};

/* `path` is a regular file. */
int binaries_init(struct binaries *binaries, const char *path, struct error *error);
void binaries_deinit(struct binaries *binaries);
