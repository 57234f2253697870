/* SPDX-License-Identifier: MIT */
/* Where the tool finds its own files, and the user's. Paths are new strings, or NULL. */
#pragma once

/* A program installed beside this one. */
char *places_program(const char *name);

/* A file in the library directory's jitdump/. It may not exist. */
char *places_adapter(const char *name);

/* $XDG_STATE_HOME/jitdump. NULL for a user without a home. */
char *places_user_state_dir(void);

/* JITDUMP_STATE_DIR, which is not a new string, or NULL. */
const char *places_chosen_state_dir(void);

/* Where to store: that, else the service's if the user may write there, else the user's. */
char *places_writable_state_dir(void);

#define PLACES_NO_STATE_DIR                                                                        \
        "there is no place for captures, as HOME is not set; set JITDUMP_STATE_DIR"
