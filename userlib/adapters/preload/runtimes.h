/* SPDX-License-Identifier: MIT */
/* What differs between the runtimes that write a jitdump of their own. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "command.h"

struct runtime {
        const char *name;
        const char *symbol; /* that shows it to be in the process */

        /* One that is loaded after main() has begun shows by its library opening such a file. */
        const char *library;
        const char *cue_suffix;

        /* Asks for a dump, beside what the user has asked for. Only before main() is there a
         * command. */
        void (*switch_on)(struct command *command);
        /* Removes what it has made to hold a dump at this path. May be NULL. */
        void (*tidy)(const char *path);
        /* Takes the place of writev() on its dump. May be NULL. */
        ssize_t (*write_record)(int fd, const struct iovec *parts, int n_parts);

        bool never_flushes;   /* its stream, which it has from fdopen() */
        bool survives_errors; /* in writing, so that a daemon may stop its dump from growing */
};

/* Before main(), and for each file that is opened. They change nothing unless a daemon is there. */
void runtimes_switch_on(struct command *command);
void runtimes_notice(const char *path);

/* The one in this process, or NULL. */
const struct runtime *runtimes_identify(void);

/* Whether a file that is being created is only a by-product of the switch. */
bool runtimes_is_stray_log(const char *path);
