/* SPDX-License-Identifier: MIT */
/*
 * ELF files for the functions of one process image. A file is named after its build id, which
 * follows from its content alone, so writing again never spoils what an earlier recording refers
 * to.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "elf/buildid.h"
#include "elf/layout.h"

struct object {
        char *path;
        uint8_t build_id[BUILD_ID_SIZE];
        bool has_many_heads;
};

struct objects_request {
        const char *directory; /* absolute, and existing */
        uint32_t machine;
        uid_t owner; /* both -1 to leave the files ours */
        gid_t group;
        struct layout_space space;
        bool in_one_piece; /* is how a reader takes each file to be mapped, as an unwinder does */
};

/* A zeroed set is empty. */
struct objects {
        struct object *files;
        size_t n_files;
        struct rangemap heads; /* the addresses that theirs take */
};

/* Each file appears whole or not at all. Keeps the order of the placements. */
int objects_init(struct objects *objects, const struct objects_request *request,
                 struct placement *placements, size_t n_placements, struct error *error);
void objects_deinit(struct objects *objects);
