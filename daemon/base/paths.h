/* SPDX-License-Identifier: MIT */
/* Where things are: the environment's choice, else the default. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

#define PATHS_DEFAULT_SOCKET "/run/jitdump/socket"
#define PATHS_DEFAULT_CONTROL "/run/jitdumpd/control"
#define PATHS_DEFAULT_STATE_DIR "/var/lib/jitdump"
#define PATHS_SERVICE_CONFIG "/etc/jitdumpd.conf"
#define PATHS_PRIVATE_PREFIX "/tmp/jitdumpctl-" /* of a private daemon's sockets */
#define PATHS_BTF "/sys/kernel/btf/vmlinux"

static inline const char *paths_choose(const char *variable, const char *fallback)
{
        const char *value = secure_getenv(variable);

        return value && *value ? value : fallback;
}

static inline const char *paths_socket(void)
{
        return paths_choose("JITDUMP_SOCKET", PATHS_DEFAULT_SOCKET);
}

static inline const char *paths_control(void)
{
        return paths_choose("JITDUMP_CONTROL", PATHS_DEFAULT_CONTROL);
}

static inline const char *paths_state_dir(void)
{
        return paths_choose("JITDUMP_STATE_DIR", PATHS_DEFAULT_STATE_DIR);
}

static inline const char *paths_chosen_state_dir(void)
{
        return paths_choose("JITDUMP_STATE_DIR", NULL);
}

/* Whether a socket, which may be NULL, is that of a private daemon. */
bool paths_is_private(const char *socket);

/* The program beside which the others are looked for: this one, unless it stands in. Or NULL. */
const char *paths_self(void);
void paths_stand_in_for(const char *program);

/* The rest return a new string, or NULL. */

/* A program installed beside this one. */
char *paths_program(const char *name);

/* A file in lib/jitdump, and one in libexec/jitdump. They may not exist. */
char *paths_adapter(const char *name);
char *paths_internal_program(const char *name);

/* $XDG_STATE_HOME/jitdump. NULL for a user without a home. */
char *paths_user_state_dir(void);

/* The chosen one, else the service's if the user may write there, else the user's. */
char *paths_writable_state_dir(void);

#define PATHS_NO_STATE_DIR                                                                         \
        "there is no place for captures, as HOME is not set; set JITDUMP_STATE_DIR"
