/* SPDX-License-Identifier: MIT */
/* The environment of a captured command, which is made in our own. Failures are logged. */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/runtimes/setup.h"

/* Points to the daemon that gave this `status`, or, for NULL, to where one is expected. */
int environment_set_paths(const json_object *status);

/* Switches every runtime on. */
void environment_switch_on(struct setup *setup);

/* Both, for a command that something else starts. After a failure it has printed nothing. */
int environment_print(struct setup wanted, bool json);

/* What the user's environment asks of libjitdump, or none. */
enum clock_kind environment_clock(void);
