/* SPDX-License-Identifier: MIT */
/* Injection as the verbs use it. Failures are logged. */
#pragma once

#include "ctl/profile/unnamed.h"

/* Fills in the state directories, the owner and the progress display, and injects. */
int naming_inject(struct inject_options options, struct inject_report *ret_report);

/* Puts its ELF files into perf's build-id cache. */
void naming_cache(const struct inject_report *report);

/* The summary on standard output, or as lines of the log for a verb whose command has that. */
int naming_print(const struct inject_report *report, bool json);
/* With `unnamed`, it also lists the processes that lack names. */
void naming_log(const struct inject_report *report, const char *output,
                const struct unnamed_context *unnamed);
