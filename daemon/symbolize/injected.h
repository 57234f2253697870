/* SPDX-License-Identifier: MIT */
/*
 * The code of an injected recording. Its ELF files have only names and bytes, so a file beside them
 * has the histories, and says which version lies where in them.
 * docs/internals/recordings.md has the format.
 */
#pragma once

#include "symbolize/sources.h"

/* A mapping of IMPOSSIBLE_PID names the file. The SHA-1 of its content follows this. */
#define INJECTED_PREFIX "history-"
#define INJECTED_MAGIC "JITHIST1"

struct injected_head {
        char magic[8];
        uint8_t unwound; /* its call chains are ours */
        uint8_t reserved[7];
        uint64_t n_sources, n_rows;
        /* Then the rows, and then the sources. */
};

/* Its packed history follows. */
struct injected_source {
        uint32_t pid;
        uint32_t author; /* the history_owner() of the capture or dump; 0 for the service too */
};

struct injected_row {
        uint64_t object; /* the first 8 bytes of the ELF file's build id, from the highest */
        uint64_t offset;
        uint64_t begin; /* two lives of a pid may have equal files */
        uint32_t pid;
        uint32_t source;
        uint64_t version;
};

/* Zeroed, it says that we have not injected the recording, or that its files are lost. */
struct injected {
        bool found, unwound;
        struct injected_row *rows; /* by pid, object, offset and begin */
        size_t n_rows;
};

/* Whether we wrote the ELF file that a mapping names; and whether we or perf's own inject did. */
bool injected_is_ours(const char *path);
bool injected_is_object(const char *path);

/* Adds the histories to `sources`, with no images; or a note if they are missing or damaged. */
void injected_init(struct injected *injected, struct sources *sources,
                   const struct processes *processes, const char *recording_path);
void injected_deinit(struct injected *injected);

/* The row of the function at an offset in a mapped file, or NULL. */
const struct injected_row *injected_find(const struct injected *injected,
                                         const struct sources *sources, uint32_t pid,
                                         const struct mapping *mapping, uint64_t offset);

/* Where the file that such a mapping names lies now, as a new string; or NULL. */
char *injected_locate(const char *recording_path, const char *recorded_path);

/* What is in the file, uncompressed. Fails with -EBADMSG or -EPROTONOSUPPORT. */
int injected_parse(struct injected *injected, struct sources *sources, struct bytes content);

/* Of the compressed file. */
struct build_id injected_digest(struct bytes file);
