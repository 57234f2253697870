/* SPDX-License-Identifier: MIT */
/* The files that a recording's processes have mapped, as far as they can still be read. */
#pragma once

#include <sys/stat.h>

#include "base/io.h"
#include "unwind/cfi.h"
#include "unwind/origins.h"

struct library {
        char *path;
        uint64_t inode;
        struct build_id build_id;

        struct bytes bytes; /* empty if it is gone, or is another file by now */
        struct cfi cfi;
        struct mapped_file file;
        uint64_t written; /* on the wall clock; 0 if that says nothing */
        Elf *elf;         /* NULL for another format, such as .NET's precompiled code */

        char *found_root, *found_path; /* NULL if it was read from memory */
        struct stat status;            /* of the file there */

        bool is_marked;
        struct rangemap marks;
};

struct libraries {
        const struct header *header;
        struct origins origins; /* zeroed until the first search */
        void *tree;
        struct rangemap by_mapping; /* so that each pass over a recording gets the same answers */
        struct library missing;
        uint64_t room; /* for more copies */
};

/* The header must be whole by the first search. */
void libraries_init(struct libraries *libraries, const struct header *header);
void libraries_deinit(struct libraries *libraries);

const struct origins *libraries_origins(struct libraries *libraries);

/* Looks in an unpacked archive, at the recorded path, beside the recording and in perf's cache. */
struct library *libraries_find(struct libraries *libraries, const struct process *process,
                               const struct mapping *mapping);

/* The file that it is a copy of, for the sections that a copy lacks. Negative if that is gone. */
int library_reopen(const struct library *library);

/* What the file's own tables call an offset in it. UINT64_MAX if that is not loaded. */
uint64_t library_address(const struct library *library, uint64_t offset);

/* The rules for the code at an offset in the file, or NULL. */
Dwarf_Frame *library_find_rules(struct library *library, uint64_t offset);

/* Whether the code there is where the kernel starts it. The loader's has no rules that say so. */
bool library_is_entry(const struct library *library, uint64_t offset);

/* What `mark` gives for the name of the function there, or 0. It must be the same each time. */
uint64_t library_find_mark(struct library *library, uint64_t offset,
                           uint64_t (*mark)(const char *name));
