/* SPDX-License-Identifier: MIT */
#include "ctl/cli/progress.h"

#include <stdio.h>
#include <unistd.h>

static const char *current_task;
static int shown = -1; /* in percent */

void progress_begin(const char *task)
{
        progress_end();
        current_task = isatty(STDERR_FILENO) ? task : NULL;
}

void progress_show(double fraction)
{
        int percent = (int)(100 * fraction);

        if (current_task && percent != shown)
                fprintf(stderr, "\r%s: %3d%%", current_task, shown = percent);
}

void progress_end(void)
{
        if (shown >= 0)
                fputs("\r\033[K", stderr);
        current_task = NULL;
        shown = -1;
}
