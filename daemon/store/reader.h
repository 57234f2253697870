/* SPDX-License-Identifier: MIT */
/* A capture's mapped files, and the functions in them. A locator is an offset in the sidecar. */
#pragma once

#include "base/bytecache.h"
#include "base/io.h"
#include "model/timeline.h"
#include "store/sidecar.h"

struct reader {
        struct mapped_file sidecar;
        struct mapped_file dump;
        struct bytes entries;  /* the committed part of the sidecar */
        uint64_t sidecar_size; /* up to their end */
        uint32_t format_version;
};

/* Fails as history_open() does. Deinitialize it, and free the path, even then. */
int reader_init(struct reader *reader, const char *directory, struct identity *ret_identity,
                char **ret_dump_path);
void reader_deinit(struct reader *reader);

/* The function as it was loaded. Fails with -EBADMSG. */
int reader_read(const struct reader *reader, uint64_t locator, struct function *ret_function);

/* The entry with which the dump restates a moved or patched version. False if there is none. */
bool reader_find_restated(const struct reader *reader, const struct revision *revisions,
                          const struct version *version, uint64_t *ret_locator);

/* Turns `code`, as it was loaded, into the version's. Patched bytes are kept in `cache`. */
int reader_apply_patches(const struct reader *reader, const struct revision *revisions,
                         const struct version *version, struct byte_cache *cache,
                         struct bytes *code);
