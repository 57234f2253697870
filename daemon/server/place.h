/* SPDX-License-Identifier: MIT */
/* The state directory from the daemon's side: making a capture's directory, and who may read it. */
#pragma once

#include <sys/socket.h>

#include "store/capture-types.h"

#define PLACE_GROUP "jitdump"
#define PLACE_NOEXEC_FORMAT                                                                        \
        "%s is mounted noexec, so processes cannot map their dumps and stock profilers will not "  \
        "find them; remount it with exec, or choose another --state-dir"

struct place {
        char *path; /* absolute */
        bool has_group;
        gid_t group;
        bool warned_of_acls;
};

/* Logs. Creates the directory. */
int place_init(struct place *place, const char *path);
void place_deinit(struct place *place);

bool place_is_noexec(const struct place *place);

/* What to do about a failure to write there. */
const char *place_remedy(int error);

/* Fills in the identity's id. The caller frees the path. */
int place_make_directory(struct place *place, struct identity *identity, char **ret_path);

/* The rule that the directories' permissions enforce, for the peer of a socket. */
bool place_may_read(const struct place *place, int socket_fd, const struct ucred *credentials,
                    const struct identity *identity);
