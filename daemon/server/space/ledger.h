/* SPDX-License-Identifier: MIT */
/*
 * What each capture takes on disk, and in which order captures can be removed. It only keeps
 * accounts: disk.c decides, and vacuum.c touches the files.
 */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "base/macro.h"
#include "store/capture-types.h"

/* Files and directories are counted in whole blocks of this size. */
#define LEDGER_BLOCK (4 * KIB)

enum item_state {
        ITEM_ABSENT,  /* not known to be on disk */
        ITEM_OPEN,    /* this daemon writes it */
        ITEM_FOREIGN, /* another may */
        ITEM_FINISHED,
        ITEM_EVICTED, /* counts no more, and is about to be removed */
};

/* The end of a capture that its user has removed, which makes it the first to go. */
#define ITEM_END_REMOVED 0

struct item_status {
        enum item_state state;
        uid_t uid;
        uint64_t bytes;
        uint64_t droppable; /* the part of an open one that gives way at a limit */
        uint64_t end;       /* CLOCK_REALTIME */
};

TAILQ_HEAD(item_list, item);

/* Of one user, or of all. */
struct account {
        uid_t uid;
        uint64_t n_items;
        uint64_t used;
        uint64_t reclaimable; /* finished, and needed by no live capture */
        uint64_t droppable;
        struct item_list queue; /* finished and needed by none at all, oldest first */
};

struct item {
        char id[CAPTURE_ID_SIZE];
        char *path;
        struct item_status status; /* changed through ledger_update() alone */
        uint64_t extra;            /* the part of its bytes that others, such as perf, put there */
        uint64_t jitted;           /* the part of that in perf's ELF files */
        uint64_t scan;             /* the latest one that has nothing more to say about it */

        struct item *parent; /* if it still needs one */
        uint64_t fork_time;  /* the instant of the parent's that it needs */
        uint64_t n_children;
        uint64_t n_held_children; /* those that are live, or have such a child in turn */

        struct account *account;
        TAILQ_ENTRY(item) link, total_link, user_link;
};

struct ledger {
        void *items_by_id;
        void *accounts_by_uid;
        struct item_list items;
        struct account total;
};

void ledger_init(struct ledger *ledger);
void ledger_deinit(struct ledger *ledger);

struct item *ledger_find(const struct ledger *ledger, const char *id);

/* Finds the item, or makes an absent one. NULL without memory. */
struct item *ledger_get(struct ledger *ledger, const char *id);

/* Fails, with -ENOMEM, only if the item gets a new user. */
int ledger_update(struct ledger *ledger, struct item *item, struct item_status status);

/* `parent_id` is "" for none. */
int ledger_set_parent(struct ledger *ledger, struct item *item, const char *parent_id);

/* The fork times of the held children, in order. The array is the caller's to free in any case. */
int ledger_list_forks(const struct ledger *ledger, const struct item *item, uint64_t **ret_times,
                      size_t *ret_count);

/* Makes the item absent, and frees it unless a child refers to it. */
void ledger_drop(struct ledger *ledger, struct item *item);

/* NULL if the user has nothing. It lasts as long as one of the user's items counts. */
struct account *ledger_account(const struct ledger *ledger, uid_t uid);
