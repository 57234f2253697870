/* SPDX-License-Identifier: MIT */
/* A portable PDB: PortablePdb-Metadata.md of dotnet/runtime, on top of ECMA-335 II.23 and II.24. */
#pragma once

#include "payload.h"

#define PDB_ID_SIZE 20

/* Views of the file. */
struct pdb {
        struct payload blobs;
        struct payload documents, methods; /* tables */
        unsigned blob_index_size, guid_index_size, document_index_size;
};

/* The IL from this offset up to the next point's comes from here. */
struct sequence_point {
        uint32_t il_offset;
        uint32_t line, column; /* 0 for a hidden point: the compiler has added that code */
        uint32_t file;         /* an offset in `files` */
};

struct sequence_points {
        struct sequence_point *points; /* by IL offset */
        size_t count;
        char *files;
};

/* False if it is malformed, or has another id. */
bool pdb_parse(struct pdb *pdb, struct payload file, const uint8_t id[PDB_ID_SIZE]);

/* False, with nothing to free, unless the method has points and all of them are valid. */
bool pdb_read_method(const struct pdb *pdb, uint32_t token, struct sequence_points *ret);
void sequence_points_deinit(struct sequence_points *points);
