/* SPDX-License-Identifier: MIT */
/* How to get a runtime's code: by its dump, map, log or hook. Each has one, as preload_NAME. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/uio.h>

#include "command.h"
#include "loaded.h"
#include "system.h"

struct runtime {
        const char *symbol;    /* that shows it to be in the process */
        const char *program;   /* a pattern for its name, if it exports nothing */
        bool (*confirm)(void); /* optional, for a symbol or a name that others have too */

        /*
         * One that is loaded after main() has begun shows by its library opening such a file, or,
         * without a cue, by its library starting.
         */
        const char *library;
        const char *cue_suffix;

        /*
         * Asks for its code, beside the user's own wishes. After main() there is no command. One
         * that has none of the members so far is always on.
         */
        void (*switch_on)(struct command *command);

        /* The rest are optional. These three are called even while it is not on. */

        /* For the program and each library, before that runs. */
        loaded_visitor *notice_object;
        /* Where we do not see libraries start: for each again, as a new one is looked into. */
        loaded_visitor *notice_running_object;
        /* Whenever libraries have come: it may redirect their imports, or watch their lookups. */
        void (*watch_libraries)(void);

        /* Called as its dump at this path is diverted. */
        void (*on_diversion)(const char *path);
        /* For a dlsym() that is watched, as all are once its `library` starts: ours, or NULL. */
        void *(*stand_in)(void *library, const char *name);
        /* Sees each writev() on its dump's number. Returns its size if it was a record, else 0. */
        ssize_t (*write_record)(const struct iovec *parts, int n_parts);
        /* Whether a file that is being created is only a by-product of the switch. */
        bool (*is_stray_log)(const char *path);
        /* For a file that is being opened to append: a stream of ours in its place, or NULL. */
        FILE *(*open_log)(const char *path);
        /* The flags for its dump's header, or 0 to keep the writer's. */
        uint64_t (*header_flags)(void);

        bool never_flushes;      /* its stream */
        bool continues_in_child; /* with that stream, after a fork */
        bool dump_is_the_users;  /* we get its code in another way, and divert nothing */
};
