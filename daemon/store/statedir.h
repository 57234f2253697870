/* SPDX-License-Identifier: MIT */
/*
 * The layout of a state directory: OWNER/ID/{sidecar,jit-PID.dump}. OWNER is "user-UID", or
 * "private", and its permissions alone decide who sees the captures in it. Nothing here logs.
 */
#pragma once

#include <limits.h>

#include "base/text.h"
#include "store/capture-types.h"

#define STATEDIR_SIDECAR "sidecar"
#define STATEDIR_SIDECAR_PATH(capture) TEXT_PRINT(PATH_MAX, "%s/" STATEDIR_SIDECAR, capture)
#define STATEDIR_DUMP_FORMAT "jit-%u.dump"
#define STATEDIR_ROLLING "rolling" /* begins the names of the files that only a roll has */
#define STATEDIR_NEXT_SIDECAR STATEDIR_ROLLING ".sidecar"
#define STATEDIR_ROLLING_DUMP(rolls)                                                               \
        TEXT_PRINT(40, STATEDIR_ROLLING "-%ju.dump", (uintmax_t)(rolls))
#define STATEDIR_JITTED "jitted-*.so" /* what stock `perf inject` leaves beside a dump */
#define STATEDIR_PRIVATE "private"
#define STATEDIR_USER_FORMAT "user-%u"

/* Follows the id of a capture that is being imported. Its maker holds a flock() on it. */
#define STATEDIR_STAGING_SUFFIX ".importing"

/* The sidecar of a capture that will never grow again has this mode. */
#define STATEDIR_FINISHED_MODE 0444

/* The captures that one request to the daemon may remove, so that its reply fits a message. */
#define STATEDIR_REMOVALS_MAX 500

/* An id is "PID-XXXXXXXX". Returns its pid, or 0 if the text is no id. */
uint32_t statedir_id_pid(const char *id);

/* A nonzero result ends the walk, and is returned. */
typedef int (*statedir_visitor)(const char *path, const char *id, void *userdata);

/* Visits, in no order, the captures that the caller may see. A missing directory has none. */
int statedir_walk(const char *state_dir, statedir_visitor visit, void *userdata);

/* Fails with -ENOENT. The caller frees the path. */
int statedir_find(const char *state_dir, const char *id, char **ret_path);

/* Reads only the start of a capture's sidecar. The image token is 0 if it is not there. */
int statedir_read_head(const char *path, struct identity *ret_identity, uint64_t *ret_image);

bool statedir_is_finished(const char *path);

/* A capture that its user has removed stays, marked, for as long as its children need it. */
int statedir_mark_removed(const char *path);
bool statedir_is_marked_removed(const char *path);

/* Removes a capture, which first gets a name that no reader looks at. */
int statedir_remove(const char *path);

/* Completes the removals that were cut short, and removes the imports that were. */
void statedir_sweep(const char *state_dir);
