/* SPDX-License-Identifier: MIT */
/* The state directory from the daemon's side: making a capture's directory, and who may read it. */
#pragma once

#include <sys/socket.h>

#include "store/capture-types.h"

#define DIRECTORY_GROUP "jitdump"
#define DIRECTORY_NOEXEC_FORMAT                                                                    \
        "%s is mounted noexec, so processes cannot map their dumps and stock profilers will not "  \
        "find them; remount it with exec, or choose another --state-dir"

struct directory {
        char *path; /* absolute */
        bool has_group;
        gid_t group;
        bool warned_of_acls;
};

/* Logs. Creates the directory. */
int directory_init(struct directory *directory, const char *path);
void directory_deinit(struct directory *directory);

bool directory_is_noexec(const struct directory *directory);

/* What to do about a failure to write there. */
const char *directory_remedy(int error);

/* Fills in the identity's id. The caller frees the path. */
int directory_make_capture(struct directory *directory, struct identity *identity, char **ret_path);

/* The rule that the directories' permissions enforce, for the peer of a socket. */
bool directory_may_read(const struct directory *directory, int socket_fd,
                        const struct ucred *credentials, const struct identity *identity);
