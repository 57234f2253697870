/* SPDX-License-Identifier: MIT */
/* A line on the terminal that tells how far long work has got. Elsewhere nothing is shown. */
#pragma once

/* `task` is a word such as "reading", which must last. */
void progress_begin(const char *task);
void progress_show(double fraction);
void progress_end(void);
