/* SPDX-License-Identifier: MIT */
/* What `doctor` says of a process that reports no code. */
#pragma once

#include "ctl/doctor/findings.h"

#define START_ANEW "jitdumpctl run -- COMMAND"
/* The remedy for whatever only stock `perf inject` needs. */
#define USE_INJECT "jitdumpctl inject -i perf.data -o named.data"

/* Adds a finding, and returns true, if it writes a dump of its own. */
bool advise_own_dump(struct findings *findings);

/* Adds a whole finding: the sentence, what runtime the process is, and what would capture it. */
void advise_capture(struct findings *findings, enum finding_level level, const char *id,
                    const char *sentence);
