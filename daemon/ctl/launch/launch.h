/* SPDX-License-Identifier: MIT */
/* Running a command under a daemon: what `run` and `record` share. Failures are logged. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/launch/private-daemon.h"
#include "ctl/runtimes/runtime.h"
#include "store/clock.h"

/* A zeroed one has not begun. */
struct launch {
        struct private_daemon daemon;
        json_object *status; /* the daemon's, from before the command */
        struct child command;
        char *const *argv;
};

/* Finds or starts a daemon, and points the environment to it. */
int launch_init(struct launch *launch);

/* Returns when the captures are whole. */
void launch_deinit(struct launch *launch);

/* The part of launch_prepare() that switches the runtimes on, in our own environment. */
int launch_export(struct runtime_setup *setup, enum clock_kind clock);

/* Gives the command its pid. A `clock` of none leaves the choice to the environment and daemon. */
int launch_prepare(struct launch *launch, char *const *argv, enum clock_kind clock,
                   bool call_graphs);

/* Runs it to its end. Returns whether it started. If not, the status is a shell's 126 or 127. */
bool launch_run(struct launch *launch, int *ret_status);

/* What --statistics does, before the command is prepared. */
int launch_ask_statistics(void);

/* What the user's environment asks of libjitdump, or none. */
enum clock_kind launch_inherited_clock(void);

#define LAUNCH_HELP_CLOCK "the clock of the dumps (default: the daemon's)"
#define LAUNCH_HELP_STATISTICS "have .NET measure each compile, for 'jitdumpctl methods'"
