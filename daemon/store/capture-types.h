/* SPDX-License-Identifier: MIT */
/* What the daemon and the readers of a capture both speak of. The numbers are stored. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "model/fact.h"

#define CAPTURE_ID_SIZE 32
#define CAPTURE_PID_UNKNOWN 999999999U /* of an import: an id needs one, and no process has it */

enum loss_reason {
        LOSS_STALLED,     /* the client found its ring full */
        LOSS_CAP,         /* a limit on disk use */
        LOSS_DISK,        /* the disk was full, or failed */
        LOSS_INVALID,     /* a malformed record, or one of a type that this daemon does not know */
        LOSS_UNMATCHED,   /* a move or patch of code that is not loaded */
        LOSS_INTERRUPTED, /* a gap in a stream's sequence numbers, or a record left unfinished */
        LOSS_REASON_COUNT,
};

struct losses {
        uint64_t counts[LOSS_REASON_COUNT];
        bool unknown; /* more may be lost than was counted */
};

enum end_reason {
        END_NONE,
        END_EXIT,
        END_EXEC,
        END_CREDENTIALS,
        END_UNSEEN,   /* the process went while no daemon watched */
        END_SHUTDOWN, /* the process outlived a daemon that had no successor */
        END_SUSPEND,  /* one that reset the counter; the process goes on in a new capture */
};

/* What an imported capture was made from. */
enum import_kind {
        IMPORT_NONE,
        IMPORT_JITDUMP,
        IMPORT_PERF_MAP, /* so it has no dump, no code bytes and no times */
};

/* Single lower-case words, fit for JSON. */
const char *loss_reason_name(enum loss_reason reason);
const char *end_reason_name(enum end_reason reason);
const char *region_kind_name(enum region_kind kind);
const char *import_kind_name(enum import_kind kind); /* NULL for none */

uint64_t losses_total(const struct losses *losses);
bool losses_any(const struct losses *losses); /* counted or not */
void losses_add(struct losses *sum, const struct losses *more);

/* Whose capture it is. This is also the body of a sidecar's first entry. */
struct identity {
        char id[CAPTURE_ID_SIZE];
        uint8_t boot_id[16];
        uint32_t pid;       /* as the daemon sees it */
        uint32_t inner_pid; /* as the process does */
        uint32_t uid;
        uint32_t gid;
        uint64_t start_ticks; /* field 22 of /proc/PID/stat; 0 if the process was gone by then */
        uint64_t begin;       /* on the timeline */
        uint64_t counter_hz;
        uint8_t timeline; /* the enum clock_kind of all times in the sidecar */
        uint8_t private;  /* for root alone */
        uint8_t dumpable; /* as /proc showed it */
        uint8_t reserved[5];
};

bool identity_is_of_this_boot(const struct identity *identity);

/* Whether that very process exists now. It may have called exec since. */
bool identity_is_alive(const struct identity *identity);
