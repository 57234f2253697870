/* SPDX-License-Identifier: MIT */
/*
 * Appends to a capture's two files, a batch at a time. A batch goes to the dump and then, with a
 * commit, to the sidecar; if either write fails, both are cut back. Nothing here logs.
 */
#pragma once

#include <elf.h>

#include "store/history.h"
#include "store/sidecar.h"

#if defined(__x86_64__)
#define WRITER_HOST_MACHINE EM_X86_64
#else
#define WRITER_HOST_MACHINE EM_AARCH64
#endif

/* What is being gathered for one commit. Writers that take turns can share one. */
struct batch {
        struct buffer dump;
        struct buffer sidecar;
        uint64_t n_functions;
        struct buffer failed; /* the sidecar's part of the latest commit that failed */
};

void batch_deinit(struct batch *batch);

struct writer {
        struct batch *batch;
        int sidecar_fd;
        int dump_fd;   /* -1 without a dump */
        int marker_fd; /* the dump that profilers know, while a roll has it elsewhere; or -1 */
        uint32_t pid;
        uint32_t machine;      /* for a dump that is yet to be created */
        uint64_t sidecar_size; /* as committed */
        uint64_t dump_size;
        uint64_t next_index;
        uint32_t header_size;
        uint64_t checkpoint; /* the offset of the latest, or 0 */
        uint64_t rolls;
        struct buffer notes; /* entries that wait, even over failed commits */
};

#define WRITER_INIT(batch_)                                                                        \
        ((struct writer){ .batch = (batch_),                                                       \
                          .sidecar_fd = -1,                                                        \
                          .dump_fd = -1,                                                           \
                          .marker_fd = -1,                                                         \
                          .machine = WRITER_HOST_MACHINE })

void writer_deinit(struct writer *writer);

/* Returns a descriptor for reading and writing one of a capture's files. */
int writer_open_file(int dir_fd, const char *name, int flags);

/* Removes what the roll with this number has written before its switch. */
void writer_remove_next_files(int dir_fd, uint64_t rolls);

/* Starts the sidecar in the empty directory `path`. It is readable after the first commit. */
int writer_create(struct writer *writer, const char *path, const struct identity *identity);

/* Goes on with an existing capture, cutting off what was never committed. */
int writer_resume(struct writer *writer, const struct history *history);

/* Writes the dump's header at once. With two pids, the file gets a name for each. */
int writer_create_dump(struct writer *writer, const char *path, const struct identity *identity,
                       enum clock_kind clock, uint64_t time);

/* An entry for this batch alone. */
void writer_add(struct writer *writer, enum sidecar_type type, unsigned detail, const void *body,
                size_t size);

/* An entry for the first commit that succeeds. */
void writer_note(struct writer *writer, enum sidecar_type type, unsigned detail, const void *body,
                 size_t size);

/* How a function goes into the files. The unwind table always goes to the sidecar. */
struct writer_stamp {
        enum sidecar_type type; /* LOAD or RESTATED */
        enum function_origin origin;
        uint64_t time;      /* on the timeline */
        uint64_t dump_time; /* on the dump's clock */
        bool unwinding;     /* the dump gets the table too */
};

/* Returns the function's locator. */
uint64_t writer_add_function(struct writer *writer, const struct function *function,
                             struct writer_stamp stamp);

/* A LOAD that shares the records of another. Returns its locator. */
uint64_t writer_add_repeat(struct writer *writer, const struct function *function,
                           struct sidecar_load load, enum function_origin origin);

/* Adds `condensed`, which sums up the sidecar to `offset`, and a copy of all after that. */
int writer_add_checkpoint(struct writer *writer, struct sidecar_checkpoint *checkpoint,
                          struct bytes condensed, uint64_t offset);

/* The header of an earlier format has no room for the pointer, until a roll replaces it. */
static inline bool writer_can_publish(const struct writer *writer)
{
        return writer->header_size >= sizeof(struct sidecar_header);
}

/* Once that is committed, points readers to it. */
void writer_publish_checkpoint(struct writer *writer, uint64_t offset);

/* A place in the batch. */
struct writer_mark {
        size_t dump, sidecar;
        uint64_t n_functions, next_index;
};

struct writer_mark writer_mark(const struct writer *writer);

/* Undoes what was added since the mark. */
void writer_take_back(struct writer *writer, struct writer_mark mark);

/* Reads a function of this capture or batch back, into the empty `storage`. */
int writer_read_function(const struct writer *writer, uint64_t locator, struct buffer *storage,
                         struct function *ret_function, struct sidecar_load *ret_load);

/* The bytes that a commit would write now. */
uint64_t writer_pending(const struct writer *writer);

/* Empties the batch, whatever the outcome. */
int writer_commit(struct writer *writer, const struct anchor *anchor);
