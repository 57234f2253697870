/* SPDX-License-Identifier: MIT */
/*
 * A capture, read: which function, with which bytes, was at which address at which time. It holds
 * what was committed when it was opened. Times are on `identity.timeline`, and intervals include
 * their beginning only. Strings are safe text, and last as long as the history. Nothing here logs.
 */
#pragma once

#include "base/cleanup.h"
#include "store/dumpscan.h"
#include "store/metadata.h"
#include "store/provenance.h"
#include "store/reader.h"

/* How many captures back a child's code is looked for. */
#define HISTORY_ANCESTORS_MAX 64

/* In a locator: the rest is the index of a version in the ancestor, and no offset. */
#define HISTORY_BORROWED (UINT64_C(1) << 63)

/* The change to these bytes that is dated `time` happened at some time from then to `until`. */
struct window {
        uint64_t time, address, size, until;
};

/* Keys in a history's cache for what readers work out from all of it. */
#define HISTORY_CACHE_LINKS (UINT64_MAX - 1)
#define HISTORY_CACHE_BUILTINS (UINT64_MAX - 2)

struct history {
        char *path;
        char *dump_path; /* NULL: the process never called the library */
        struct identity identity;
        struct provenance provenance;
        struct metadata meta;
        bool running;
        bool of_recording;   /* its timeline is the clock of a recording, and so perf script's */
        bool parent_missing; /* inherited code is needed but cannot be read */
        uint64_t loads;      /* the functions that the process itself reported */
        uint64_t indexes;    /* that the dump has used */
        uint64_t latest_fact;

        struct timeline timeline;
        struct window *windows; /* by time, and then by address */
        size_t n_windows;
        struct rangemap watched; /* covers the times at which an observer compared the memory */
        uint64_t unread_since;   /* see unread.h */
        bool synced;             /* the caller has just had a daemon store all that there was */
        struct dump_scan scan;   /* of a bare dump */

        /* What the versions point into. */
        struct reader files;
        struct byte_cache *cache; /* patched code, or a bare dump's mended lines, once read */
        struct history *ancestor;

        /* Instead, for one that was unpacked. */
        struct buffer packed;
        int (*read)(const struct history *history, const struct version *version,
                    struct function *ret_function);
};

/*
 * `path` is a capture's directory, a file in it, or any jitdump file. Fails with -EBADMSG for what
 * is none of these, with -EPROTONOSUPPORT for a newer format, and with -ENODATA for a capture
 * that is only just being created.
 */
int history_open(const char *path, struct history **ret_history);

/* Which part of a capture is read. The cost follows the code that was live in that part. */
struct history_scope {
        uint64_t since; /* answers are for this time and later; TIME_NEVER for the present */
        enum dump_access access, ancestors_access;
        bool so_far; /* for the daemon, which may still have records of a process that is gone */
};

#define HISTORY_SINCE(time) ((struct history_scope){ time, ACCESS_COPY, ACCESS_COPY, false })
#define HISTORY_WHOLE HISTORY_SINCE(0)
#define HISTORY_PRESENT HISTORY_SINCE(TIME_NEVER)
#define HISTORY_OUTLINE ((struct history_scope){ .since = TIME_NEVER })

/* Where that history has rolled away, `meta.since` is later than was asked for. */
int history_open_part(const char *path, struct history_scope scope, struct history **ret_history);

static inline bool history_is_capture(const struct history *history)
{
        return history->files.sidecar.data != NULL;
}

#define HISTORY_NO_OWNER ((uid_t)-1)

/* Who owns all its files and those of its ancestors, and so could have written anything there. */
static inline uid_t history_owner(const struct history *history)
{
        for (const struct history *it = history; it; it = it->ancestor)
                if (!it->files.has_owner || it->files.owner != history->files.owner)
                        return HISTORY_NO_OWNER;
        return history->files.owner;
}

/* Whether the files have earlier history than was read. */
static inline bool history_is_partial(const struct history *history)
{
        return history->files.checkpoint.start > 0;
}

/* As a bare dump, even if it lies in a capture. */
int history_open_dump(const char *path, struct history **ret_history);

void history_free(struct history *history);
DEFINE_CLEANUP(struct history *, history_free)

/* Words for a failure of history_open(). */
const char *history_strerror(int error);

/* When its last commit was written; 0 if that is not known. */
uint64_t history_last_commit(const struct history *history);
