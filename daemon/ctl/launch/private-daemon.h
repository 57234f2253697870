/* SPDX-License-Identifier: MIT */
/* A jitdumpd for the length of one command. Failures are logged. */
#pragma once

#include "ctl/process/child.h"

/* A zeroed one is not running. */
struct private_daemon {
        struct child child;
        char *directory; /* of its sockets */
};

/* Returns when it serves, with JITDUMP_CONTROL pointing to it. */
int private_daemon_start(struct private_daemon *daemon);

/* Returns when all is stored and its sockets are gone. */
void private_daemon_stop(struct private_daemon *daemon);
