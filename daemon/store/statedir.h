/* SPDX-License-Identifier: MIT */
/*
 * The layout of a state directory: OWNER/ID/{sidecar,jit-PID.dump}. OWNER is "user-UID", or
 * "private", and its permissions alone decide who sees the captures in it. Nothing here logs.
 */
#pragma once

#include "store/capture-types.h"

#define STATEDIR_SIDECAR "sidecar"
#define STATEDIR_DUMP_FORMAT "jit-%u.dump"
#define STATEDIR_PRIVATE "private"
#define STATEDIR_USER_FORMAT "user-%u"

/* An id is "PID-XXXXXXXX". Returns its pid, or 0 if the text is no id. */
uint32_t statedir_id_pid(const char *id);

/* A nonzero result ends the walk, and is returned. */
typedef int (*statedir_visitor)(const char *path, const char *id, void *userdata);

/* Visits, in no order, the captures that the caller may see. A missing directory has none. */
int statedir_walk(const char *state_dir, statedir_visitor visit, void *userdata);

/* Fails with -ENOENT. The caller frees the path. */
int statedir_find(const char *state_dir, const char *id, char **ret_path);
