/* SPDX-License-Identifier: MIT */
/*
 * ELF files for the functions of one process image. A file is named after its build id, which
 * follows from its content alone, so writing again never spoils what an earlier recording refers
 * to.
 */
#pragma once

#include "perfdata/rewriter.h"
#include "store/function.h"

struct object_mapping {
        uint64_t address, size, offset;
};

struct object {
        char *path;
        uint8_t build_id[BUILD_ID_SIZE];

        /* perf's unwinder needs these mapped as well, before any of the file's functions. */
        struct object_mapping extra[2];
        size_t n_extra;
};

/* One version of a function. Several may have held one address in turn. */
struct placement {
        struct function function;

        /* Filled in. Its code is to be mapped from here, at its own address and size. */
        size_t object;
        uint64_t offset;
};

struct objects_request {
        const char *directory; /* absolute, and existing */
        uint32_t machine;
        uid_t owner; /* both -1 to leave the files ours */
        gid_t group;

        /* Whether the process never has code in this range. */
        bool (*is_free)(void *userdata, uint64_t start, uint64_t end);
        void *userdata;
};

/* A zeroed set is empty. */
struct objects {
        struct object *files;
        size_t n_files;
};

/* Each file appears whole or not at all. Keeps the order of the placements. */
int objects_init(struct objects *objects, const struct objects_request *request,
                 struct placement *placements, size_t n_placements, struct fault *fault);
void objects_deinit(struct objects *objects);
