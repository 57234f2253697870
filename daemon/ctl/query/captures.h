/* SPDX-License-Identifier: MIT */
/* The captures that the user can see, and what a CAPTURE argument means. Failures are logged. */
#pragma once

#include "ctl/cli/json.h"
#include "store/history.h"

struct captures {
        json_object *status; /* NULL without a daemon */
        int status_error;    /* why, as from control_request() */
        char *state_dirs[3];
        size_t n_state_dirs;
};

/* Has the daemon, if there is one, store all that it has been sent. */
int captures_init(struct captures *captures);
void captures_deinit(struct captures *captures);

/* A visitor may STEAL() the history, which is an outline of the present. */
typedef void (*captures_visitor)(struct history **history, void *userdata);

/* Visits all captures, or those of a nonzero `pid`, in no order. Warns of the unreadable. */
int captures_walk(const struct captures *captures, uint32_t pid, captures_visitor visit,
                  void *userdata);

/* The same for running processes only. A finished capture is not opened. */
int captures_walk_running(const struct captures *captures, uint32_t pid, captures_visitor visit,
                          void *userdata);

/* The newest running capture of a nonzero `pid`, or NULL. */
struct history *captures_open_running(const struct captures *captures, uint32_t pid);

/* `capture` is an id, a pid for its newest capture, or the path of a capture or a jitdump. */
int capture_open(const char *capture, struct history **ret_history);
int capture_open_part(const char *capture, struct history_scope scope,
                      struct history **ret_history);

/* The real path that such an argument stands for. It may be of a damaged capture, or of none. */
int captures_locate(const struct captures *captures, const char *capture, char **ret_path);

/* When a capture began, in nanoseconds since 1970; 0 if unknown. It orders those of all boots. */
uint64_t capture_date(const struct history *history);

#define CAPTURE_HELP                                                                               \
        "CAPTURE is an id from 'jitdumpctl list', a pid (its newest capture), or the path\n"       \
        "of a capture or of any jitdump file.\n"
