/* SPDX-License-Identifier: MIT */
/* How to get the jitdump of a runtime that writes its own. Each has one of these, as preload_NAME.
 */
#pragma once

#include <stdio.h>
#include <sys/uio.h>

#include "command.h"

struct runtime {
        const char *symbol; /* that shows it to be in the process */

        /* One that is loaded after main() has begun shows by its library opening such a file. */
        const char *library;
        const char *cue_suffix;

        /* Asks for a dump, beside the user's own wishes. After main() there is no command. */
        void (*switch_on)(struct command *command);

        /* The rest are optional. This removes what it has made to hold a dump at this path. */
        void (*tidy)(const char *path);
        /* Takes the place of writev() on its dump. */
        ssize_t (*write_record)(int fd, const struct iovec *parts, int n_parts);
        /* Whether a file that is being created is only a by-product of the switch. */
        bool (*is_stray_log)(const char *path);
        /* For a file that is being opened to append: a stream of ours in its place, or NULL. */
        FILE *(*open_log)(const char *path);

        bool never_flushes;   /* its stream, which it has from fdopen() */
        bool survives_errors; /* in writing, so that a daemon may stop its dump from growing */
};
