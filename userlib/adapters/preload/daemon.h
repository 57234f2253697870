/* SPDX-License-Identifier: MIT */
/* The adapter's two errands to the daemon. Neither keeps a connection. */
#pragma once

#include <stdbool.h>

#include "wire.h"

/* It is asked once in a process. */
bool daemon_is_there(void);

/*
 * Sends the hello with a dump to follow, and maps the marker. Returns 0 with the capture's id,
 * which is "" if the daemon has yet to answer; -ENOTCONN if there never was one; or why not.
 */
int daemon_hand_over(const struct wire_hello *hello, int dump_fd,
                     char ret_capture[WIRE_CAPTURE_ID_SIZE]);
