/* SPDX-License-Identifier: MIT */
/*
 * The sidecar: what a jitdump cannot say, as docs/internals/capture-format.md specifies it. Entries
 * count only once a commit follows them. Bodies grow at their end, and readers skip types that they
 * do not know.
 */
#pragma once

#include "base/buffer.h"
#include "base/bytes.h"
#include "store/capture-types.h"
#include "store/clock.h"
#include "store/function.h"

#define SIDECAR_MAGIC "JITDSIDE"
#define SIDECAR_VERSION 3U
#define SIDECAR_ALIGN 8

struct sidecar_header {
        char magic[8];
        uint32_t version;
        uint32_t size;
        uint64_t checkpoint;  /* the offset of the latest, or 0; it is written over in place */
        uint64_t rolls;       /* how often old history was dropped */
        uint64_t whole_since; /* on the timeline; 0 until the first roll */
};

enum sidecar_type {
        SIDECAR_IDENTITY = 1,      /* struct identity */
        SIDECAR_TEXT = 2,          /* the text; the detail is an enum sidecar_text */
        SIDECAR_IMAGE = 3,         /* a digest of the image token, as 64 bits */
        SIDECAR_DUMP = 4,          /* the ELF machine, as 32 bits; the detail is the dump's clock */
        SIDECAR_PARENT = 5,        /* sidecar_parent */
        SIDECAR_INHERITED = 6,     /* all of the parent's code is copied */
        SIDECAR_LOAD = 7,          /* sidecar_load, then sections; the detail is the origin */
        SIDECAR_UNLOAD = 8,        /* sidecar_range, without a size */
        SIDECAR_UNMAP = 9,         /* sidecar_range */
        SIDECAR_TRACKED = 10,      /* BPF watches the process */
        SIDECAR_REGION = 11,       /* sidecar_range; the detail is the kind */
        SIDECAR_LOSS = 12,         /* a count, as 64 bits; the detail is the reason */
        SIDECAR_LOSS_UNKNOWN = 13, /* more may be lost */
        SIDECAR_CURSOR = 14,       /* sidecar_cursor; the detail has SIDECAR_CURSOR_* */
        SIDECAR_END = 15,          /* the time, as 64 bits; the detail is the reason */
        SIDECAR_COMMIT = 16,       /* sidecar_commit */
        SIDECAR_PERF_ANCHOR = 17,  /* an anchor that has perf's clock */
        SIDECAR_IMPORTED = 18,     /* the date, as 64 bits; the detail is an enum import_kind */
        SIDECAR_SYMBOL = 19,       /* sidecar_symbol, then a name and a NUL */
        SIDECAR_TIMERS = 20,       /* sidecar_timers, then a table of timers */
        SIDECAR_MOVE = 21,         /* sidecar_move */
        SIDECAR_PATCH = 22,        /* sidecar_range, then the bytes */
        SIDECAR_GAPS = 23,         /* any number of sidecar_gap */
        SIDECAR_RESTATED = 24,     /* as a LOAD, but no fact: it is there for the dump's readers */
        SIDECAR_CHECKPOINT = 25,   /* sidecar_checkpoint, then entries that sum up all before it */
        SIDECAR_CONDENSED = 26,    /* sidecar_condensed, then the times of forks, as 64 bits each */
        SIDECAR_FORMER = 27,       /* any number of sidecar_range: where functions have ended */
        SIDECAR_ANCHOR = 28,       /* the anchor of a commit that was condensed */
        SIDECAR_WINDOW = 29,       /* sidecar_gap: a change dated `time` came by `until` */
        SIDECAR_WATCHED = 30,      /* sidecar_gap, without a range: memory was compared meanwhile */
        SIDECAR_VIEWS = 31,        /* any number of sidecar_view; only the latest entry counts */
};

enum sidecar_text {
        SIDECAR_TEXT_COMMAND = 1,
        SIDECAR_TEXT_CGROUP = 2,
        SIDECAR_TEXT_SOCKET = 3,
        SIDECAR_TEXT_RUNTIME = 4,
        SIDECAR_TEXT_HOST = 5,
        SIDECAR_TEXT_SOURCE = 6,
};

struct sidecar_entry_header {
        uint32_t size; /* with this header, without the padding */
        uint16_t type;
        uint16_t detail;
};

struct sidecar_parent {
        char id[CAPTURE_ID_SIZE];
        uint64_t time;
};

struct sidecar_load {
        uint64_t time;
        uint64_t address;
        uint64_t dump_offset; /* of the function's first record */
        uint32_t dump_size;   /* of all its records */
        uint32_t code_size;
};

enum sidecar_section_type {
        SIDECAR_SECTION_EH_FRAME = 1,
        SIDECAR_SECTION_STATISTICS = 2,
        SIDECAR_SECTION_RECORDS = 3,  /* in place of those in the dump; it comes first */
        SIDECAR_SECTION_OBSERVED = 4, /* marks a stub, and has its overhang; only after RECORDS */
        SIDECAR_SECTION_FRAME = 5,
        SIDECAR_SECTION_BYTECODE = 6, /* an empty mark; only after RECORDS */
        SIDECAR_SECTION_INLINES = 7,
        SIDECAR_SECTION_LINKS = 8,
};

struct sidecar_section {
        uint32_t type;
        uint32_t size; /* without this header */
};

/* A function of which neither the bytes nor the time is known. */
struct sidecar_symbol {
        uint64_t address;
        uint32_t size;
        uint32_t reserved;
};

struct sidecar_timers {
        uint64_t time;
        uint64_t source;
};

struct sidecar_range {
        uint64_t time;
        uint64_t address;
        uint64_t size;
};

struct sidecar_move {
        uint64_t time;
        uint64_t address;
        uint64_t target;
        uint64_t size; /* as the daemon saw it; a reader goes by its own model */
};

struct sidecar_gap {
        uint64_t time;
        uint64_t address;
        uint64_t size;
        uint64_t until;
};

#define SIDECAR_GAPS_TABLE 1U /* the entry is written over in place, and has zeros at its end */

#define SIDECAR_CURSOR_OPEN 1U /* the stream has a ring that may hold more */
#define SIDECAR_CURSOR_OBSERVER 2U

struct sidecar_cursor {
        uint64_t stream;
        uint64_t position;
        uint64_t dump_time; /* of the dump's latest function */
        uint64_t dropped_stalled;
        uint64_t dropped_refused;
        uint64_t connection; /* the inode of its latest socket */
        uint64_t inode;      /* of its ring or the dump that it follows, or 0 */
        uint64_t ring_size;
};

/* A mapping of memory whose code the process shares with others. */
struct sidecar_view {
        uint64_t address;
        uint64_t size;
        uint64_t object;
        uint64_t offset;
        uint64_t earliest; /* the process had nothing else there from this time on */
        uint64_t since;    /* the others' facts count from this one */
        uint64_t filled;   /* 1 once it has the code that was there before */
};

struct sidecar_commit {
        uint64_t dump_size;
        struct anchor anchor;
};

struct sidecar_checkpoint {
        uint64_t offset;   /* its own, which confirms a pointer to it */
        uint64_t previous; /* or 0 */
        uint64_t time;
        uint64_t dump_size;  /* when it was begun */
        uint64_t dump_bytes; /* how much of that it refers to */
};

/* The entries that follow stand for all facts up to `time`. */
struct sidecar_condensed {
        uint64_t time;
        uint64_t size;    /* of those entries */
        uint64_t loads;   /* that the process had reported */
        uint64_t indexes; /* that the dump had used */
};

struct sidecar_entry {
        enum sidecar_type type;
        uint16_t detail;
        struct bytes body;
};

void sidecar_append_header(struct buffer *sidecar);
void sidecar_append(struct buffer *sidecar, enum sidecar_type type, unsigned detail,
                    const void *body, size_t size);

/* For a body that is appended piece by piece. The first returns what the second needs. */
size_t sidecar_begin_entry(struct buffer *sidecar);
void sidecar_end_entry(struct buffer *sidecar, size_t start, enum sidecar_type type,
                       unsigned detail);

/* `type` is LOAD or RESTATED. */
void sidecar_append_load(struct buffer *sidecar, enum sidecar_type type, unsigned detail,
                         const struct sidecar_load *load, const struct function *function);

/* One that holds its own records, for a function that the dump's readers are not to see. */
void sidecar_append_whole_load(struct buffer *sidecar, enum sidecar_type type,
                               enum function_origin origin, uint64_t time,
                               const struct function *function);

/* Any fact but a load or a move. `bytes` are those of a patch. */
void sidecar_append_fact(struct buffer *sidecar, const struct fact *fact, const void *bytes);

/*
 * Takes the next fact off an entry, of which only GAPS has more than one. Its locator is left 0.
 * False if there is none.
 */
bool sidecar_take_fact(struct sidecar_entry *entry, struct fact *ret_fact);

void sidecar_append_symbol(struct buffer *sidecar, uint64_t address, uint32_t size,
                           struct bytes name);

/* The entries up to the last commit that a dump of `dump_size` bytes bears out. */
struct bytes sidecar_find_committed(struct bytes entries, uint64_t dump_size);

/* Fails with -EBADMSG, -EPROTONOSUPPORT, or -ENODATA if the file is too short. */
int sidecar_take_header(struct bytes *file, struct sidecar_header *ret_header);

/* Reads the first entry, committed or not. Fails as the former does. */
int sidecar_read_identity(struct bytes file, struct identity *ret_identity);

struct checkpoint {
        struct sidecar_checkpoint head;
        uint64_t start, end; /* the offsets of its own entries */
};

/* False if there is none at the offset. */
bool sidecar_read_checkpoint(int fd, uint64_t offset, struct checkpoint *ret_checkpoint);

/* Whether it is a LOAD or a RESTATED, and so has records in the dump. */
static inline bool sidecar_has_records(const struct sidecar_entry *entry)
{
        return entry->type == SIDECAR_LOAD || entry->type == SIDECAR_RESTATED;
}

/* Whether it has the records of an auxiliary function, with this mark: OBSERVED or BYTECODE. */
bool sidecar_is_marked(const struct sidecar_entry *entry, enum sidecar_section_type mark);

/* The image token, which precedes the first LOAD, or 0. */
uint64_t sidecar_find_image(struct bytes file);

/* False, with nothing taken, if no whole entry is next. */
bool sidecar_take_entry(struct bytes *entries, struct sidecar_entry *ret_entry);

/* Joins a LOAD entry with its records from the dump. Fails with -EBADMSG. */
int sidecar_read_function(const struct sidecar_entry *entry, struct bytes records,
                          struct function *ret_function);

/* Fails with -EBADMSG. */
int sidecar_read_symbol(const struct sidecar_entry *entry, struct function *ret_function);

/* Yields an entry's body as a value of `type`; what it lacks reads as zeros. */
#define SIDECAR_BODY(entry, type)                                                                  \
        ({                                                                                         \
                type body_;                                                                        \
                bytes_read_padded((entry)->body, &body_, sizeof(body_));                           \
                body_;                                                                             \
        })
