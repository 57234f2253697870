/* SPDX-License-Identifier: MIT */
/* Running a command under a daemon: what `run` and `record` share. Failures are logged. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/exact/observer.h"
#include "ctl/launch/silence.h"
#include "ctl/process/child.h"
#include "ctl/runtimes/setup.h"

/* A zeroed one has not begun. */
struct launch {
        json_object *status; /* the daemon's, from before the command */
        struct child command;
        const char *name;          /* of the command */
        struct observer *observer; /* or NULL */
        struct silence silence;
};

/* Finds or starts a daemon, and points the environment to it. */
int launch_init(struct launch *launch, bool has_command);

/* Returns when the captures are whole. */
void launch_deinit(struct launch *launch);

/* Switches the runtimes on as `setup` asks, and gives the command its pid. */
int launch_prepare(struct launch *launch, char *const *argv, struct setup setup);

/* Has their captures get exact code, until launch_settle(). An empty scope is the command. */
int launch_observe(struct launch *launch, struct observer_scope scope, enum clock_kind clock);

/* Returns when the daemon has stored all that there is so far. Tells of silent runtimes. */
void launch_settle(struct launch *launch);

/* Runs it to its end. Returns whether it started. If not, the status is a shell's 126 or 127. */
bool launch_run(struct launch *launch, int *ret_status);

#define LAUNCH_HELP_CLOCK "the clock of the dumps (default: the daemon's)"
#define LAUNCH_HELP_EXACT_CODE "also capture what a runtime patches or never reports"
#define LAUNCH_HELP_STATISTICS "have .NET measure each compile, for 'jitdumpctl methods'"
