/* SPDX-License-Identifier: MIT */
/* A jitdumpd for the length of one command. Failures are logged. */
#pragma once

/* Returns when it serves, with JITDUMP_CONTROL pointing to it. */
int private_daemon_start(void);

/* The same in a given directory, for one that neither tracks nor removes anything by itself. */
int private_daemon_start_passive(const char *state_dir);

/* Returns when all is stored and its sockets are gone. exit() calls it too. */
void private_daemon_stop(void);
