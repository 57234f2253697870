/* SPDX-License-Identifier: MIT */
/*
 * The connection by which a dump reaches the daemon, and each daemon after it. The adapter has no
 * thread, so it is tended from within the program's calls.
 */
#pragma once

#include "system.h"

/* Longer than the library waits, as perf wants the marker before any code memory. */
#define DAEMON_WELCOME_WAIT NS_PER_S
#define DAEMON_LAST_WELCOME_WAIT (100 * NS_PER_MS)

#define DAEMON_PASSING_INTERVAL (250 * NS_PER_MS)

/* Whether this process may connect, now or when a daemon comes. */
bool daemon_may_serve(void);

/* For a runtime that writes a dump only because we have asked, and so never a file of its own. */
void daemon_claim_dump(void);
bool daemon_dump_is_claimed(void);

/*
 * Has this dump followed from now on. A forked child does not wait for the answer. Returns false if
 * there is no daemon and the dump is not claimed, so that it is the user's.
 */
bool daemon_hand_over(const struct descriptor *dump, const char *runtime);

/* Whether a daemon had the dump when we last looked. */
bool daemon_is_following(void);

enum daemon_occasion {
        DAEMON_IN_PASSING, /* any write of the program's, which may be in a signal handler */
        DAEMON_RECORD,
        DAEMON_BACKLOG, /* a record, with much that is unread before it */

        /* These are never passed over. */
        DAEMON_FORK,
        DAEMON_LAST_CHANCE,
        DAEMON_OLD_CREDENTIALS, /* a hello counts only while they are those that it was sent with */
        DAEMON_NEW_CREDENTIALS, /* on which the daemon begins another capture */
};

/* Reads what the daemon has sent, and connects again if need be. Most calls do neither. */
void daemon_tend(enum daemon_occasion occasion);

/* The fork handlers. */
void daemon_before_fork(void);
void daemon_in_child(void);
