/* SPDX-License-Identifier: MIT */
/*
 * A capture's files from some checkpoint on, and the functions in them. A locator is an offset in
 * the sidecar.
 */
#pragma once

#include "base/bytecache.h"
#include "base/io.h"
#include "model/timeline.h"
#include "store/extents.h"

/* A roll writes over a running capture's dump. */
enum dump_access {
        ACCESS_NONE, /* no function will be read */
        ACCESS_COPY, /* so what is needed of it is copied at once */
        ACCESS_MAP,  /* for the daemon, which knows that none is under way */
};

struct reader {
        struct sidecar_header header;
        struct checkpoint checkpoint; /* at which it begins; zeros if it has all the file */
        struct buffer sidecar;        /* from that checkpoint's `start` on */
        struct bytes entries;         /* the committed part of that */
        uint64_t sidecar_size;        /* the offset of their end */

        /* Who could have written the files, as they were opened, unless that is several users. */
        bool has_owner;
        uid_t owner;

        bool rolling; /* the dump is still in a roll's temporary file */
        struct bytes dump;
        struct mapped_file mapping;
        struct buffer copy;
        struct extents extents; /* of the copy */
};

/*
 * Begins at the latest checkpoint up to `since`, if there is one. Fails as history_open() does.
 * Deinitialize it even then.
 */
int reader_init(struct reader *reader, const char *directory, uint64_t since,
                enum dump_access access, struct identity *ret_identity);
void reader_deinit(struct reader *reader);

static inline uint64_t reader_locate(const struct reader *reader, const struct sidecar_entry *entry)
{
        return reader->checkpoint.start + (uint64_t)(entry->body.data - reader->sidecar.data) -
               sizeof(struct sidecar_entry_header);
}

bool reader_find_entry(const struct reader *reader, uint64_t locator,
                       struct sidecar_entry *ret_entry);

/* The function as it was loaded. Fails with -EBADMSG. */
int reader_read(const struct reader *reader, uint64_t locator, struct function *ret_function);

/*
 * The RESTATED that follows a version's latest move or patch, or else the latest such before it.
 * False if there is none at its address.
 */
bool reader_find_restated(const struct reader *reader, const struct revision *revisions,
                          const struct version *version, uint64_t *ret_locator);

/* Turns `code`, as it was loaded, into the version's. Patched bytes are kept in `cache`. */
int reader_apply_patches(const struct reader *reader, const struct revision *revisions,
                         const struct version *version, struct byte_cache *cache,
                         struct bytes *code);
