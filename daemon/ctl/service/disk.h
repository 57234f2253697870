/* SPDX-License-Identifier: MIT */
#pragma once

#include "ctl/cli/json.h"
#include "ctl/cli/output.h"

/* Disk use against the limits, from the `disk` of a daemon's reply. */
void disk_output(const json_object *disk, struct output *output);
