/* SPDX-License-Identifier: MIT */
/*
 * An agent's side of `jitdumpctl attach`. The daemon knows a process by its connection, so the
 * process must connect itself, though in a container it cannot see the socket. The tool therefore
 * hands it an O_PATH descriptor of the socket, which it reaches as /proc/self/fd/N.
 *
 *      handover_begin(&handover, argument);
 *      the first time: jitdump_open(), with handover_socket_path() as the socket_path
 *      handover_await_daemon(&handover, handle);
 *      send existing code: the first time, and whenever jitdump_poll() asks
 *      handover_finish(&handover, handle);
 *
 * One handover at a time. Unless handover_begin() returned 1, the last two do nothing. A handle
 * that was opened before the first handover keeps its own socket.
 */
#pragma once

#include "jitdump.h"

struct handover {
        int fd;
};

/*
 * `argument` is a list with commas, in which all but handover=PATH is ignored; it may be NULL.
 * Returns 1 if a daemon was handed over, 0 if the argument offers none, or a negative errno value.
 */
int handover_begin(struct handover *handover, const char *argument);

/* The same path after every handover, which leads to the latest daemon. NULL before the first. */
const char *handover_socket_path(void);

/* A daemon outside systemd makes its socket anew as it starts. This has that path lead there. */
void handover_follow_daemon(void);

/* Gives a handle some time to reach the daemon. Returns whether jitdump_poll() asked for code. */
int handover_await_daemon(struct handover *handover, struct jitdump *handle);

/* Flushes, and tells the tool the handle's status. A NULL handle says that the agent failed. */
void handover_finish(struct handover *handover, struct jitdump *handle);
