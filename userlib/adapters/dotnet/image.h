/* SPDX-License-Identifier: MIT */
/* What an assembly's PE image says of its PDB, as in PE-COFF.md of dotnet/runtime. */
#pragma once

#include <limits.h>

#include "pdb.h"

/* It is read through a descriptor, so that a bad offset in it is an error and not a fault. */
struct image {
        int fd;
        uint64_t start;
        bool flat; /* laid out as its file, and not by virtual address */
};

struct image_debug {
        uint64_t image_size;
        uint8_t pdb_id[PDB_ID_SIZE];
        char pdb_path[PATH_MAX];                 /* where it was built */
        uint32_t embedded_offset, embedded_size; /* 0: none */
};

/* False unless it names a portable PDB. */
bool image_read_debug(const struct image *image, struct image_debug *ret);

/* The PDB that it holds, to be freed; or NULL, as for one larger than `limit`. */
uint8_t *image_read_embedded(const struct image *image, const struct image_debug *debug,
                             size_t limit, size_t *ret_size);
