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

struct history {
        char *path;
        char *dump_path; /* NULL: the process never called the library */
        struct identity identity;
        struct provenance provenance;
        struct metadata meta;
        bool running;
        bool parent_missing; /* inherited code is needed but cannot be read */
        uint64_t loads;      /* the functions that the process itself reported */

        struct timeline timeline;
        struct dump_scan scan; /* of a bare dump */

        /* What the versions point into. */
        struct reader files;
        struct byte_cache *cache; /* patched code, or a bare dump's mended lines, once read */
        struct history *ancestor;
};

/*
 * `path` is a capture's directory, a file in it, or any jitdump file. Fails with -EBADMSG for what
 * is none of these, with -EPROTONOSUPPORT for a newer format, and with -ENODATA for a capture
 * that is only just being created.
 */
int history_open(const char *path, struct history **ret_history);

/* For the daemon, which may still have records of a process that is gone. */
int history_open_so_far(const char *path, struct history **ret_history);

/* As a bare dump, even if it lies in a capture. */
int history_open_dump(const char *path, struct history **ret_history);

void history_free(struct history *history);
DEFINE_CLEANUP(struct history *, history_free)

/* Words for a failure of history_open(). */
const char *history_strerror(int error);

/* The name, bytes and tables of one of the timeline's versions. Fails with -EBADMSG or -ENOMEM. */
int history_read(const struct history *history, const struct version *version,
                 struct function *ret_function);

/*
 * The same without lines, and with only the size of code that was moved or patched. This takes no
 * memory, whereas patched code and mended lines are kept until the history is freed.
 */
int history_read_without_lines(const struct history *history, const struct version *version,
                               struct function *ret_function);

/* Whether the version's code lies in an ancestor, and not in the capture itself. */
bool history_is_borrowed(const struct version *version);

/* The sidecar's entry for the dump's records of just this version. False if the dump has none. */
bool history_find_records(const struct history *history, const struct version *version,
                          uint64_t *ret_locator);

/* When its last commit was written; 0 if that is not known. */
uint64_t history_last_commit(const struct history *history);

/* The last instant that the capture knows of: now, or just before it ended. */
uint64_t history_latest(const struct history *history);

/*
 * The instant at which to judge coverage: the latest; but for a process that gave all its JIT
 * memory back before it ended, the last at which it had the most and still had code.
 */
int history_coverage_time(const struct history *history, uint64_t *ret_time);
