/* SPDX-License-Identifier: MIT */
/* The functions of a recording that no JIT made: those of programs, libraries and the kernel. */
#pragma once

#include "unwind/library.h"

/* Its strings are no safe text, and last until the next call. */
struct native_frame {
        const char *name; /* demangled, as perf shows it */
        const char *file; /* or NULL */
        uint32_t line;    /* or 0 */
};

#define NATIVE_FRAMES_MAX 64

struct natives;

/* Borrows both. The recording must have been read once, so that its header is whole. */
struct natives *natives_new(const struct header *header, struct libraries *libraries);
void natives_free(struct natives *natives);

/*
 * The frames at an address of a mapped file or the vdso, from the innermost that was inlined to the
 * function itself. There are none unless a symbol of the very file that ran covers it.
 */
size_t natives_find(struct natives *natives, const struct process *process,
                    const struct mapping *mapping, uint64_t address,
                    struct native_frame ret_frames[NATIVE_FRAMES_MAX]);

/* The function at an address of the kernel, or NULL. `*ret_module` is set either way. */
const char *natives_find_kernel(struct natives *natives, uint64_t address, const char **ret_module);

/* Why a file has lacked names, and the remedy, as the rest of a sentence; or NULL. */
const char *natives_obstacle(struct natives *natives, const char *safe_path);

/* The same as a whole sentence, for the kernel. */
const char *natives_kernel_obstacle(const struct natives *natives);
