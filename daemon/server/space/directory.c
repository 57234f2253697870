/* SPDX-License-Identifier: MIT */
#include "server/space/directory.h"

#include <grp.h>
#include <limits.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "store/statedir.h"

const char *directory_remedy(int error)
{
        if (error == -ENOSPC || error == -EDQUOT || error == -EFBIG)
                return "make room there; until then, code is counted as lost";
        if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
                return "raise the daemon's resource limits";
        return "let the daemon's user write there, or choose another --state-dir";
}

bool directory_is_noexec(const struct directory *directory)
{
        struct statvfs status;

        return statvfs(directory->path, &status) == 0 && (status.f_flag & ST_NOEXEC);
}

int directory_init(struct directory *directory, const char *path)
{
        const struct group *group = getgrnam(DIRECTORY_GROUP);

        *directory = (struct directory){ .has_group = group != NULL,
                                         .group = group ? group->gr_gid : 0 };

        int r = io_make_directories(path);
        if (r == 0 && (!(directory->path = realpath(path, NULL)) || eaccess(path, W_OK | X_OK) < 0))
                r = negative_errno();
        if (r < 0)
                return log_errno(r, "cannot use the state directory %s: %m; %s", path,
                                 directory_remedy(r));

        if (directory_is_noexec(directory))
                log_warning(DIRECTORY_NOEXEC_FORMAT, directory->path);
        return 0;
}

void directory_deinit(struct directory *directory)
{
        free(STEAL(directory->path));
}

static int grant_reading(const struct directory *directory, const char *path, uid_t uid)
{
        char group[32] = "", text[96];

        if (directory->has_group)
                snprintf(group, sizeof(group), ",g:%u:r-x", directory->group);
        snprintf(text, sizeof(text), "u::rwx,g::---,o::---,m::r-x,u:%u:r-x%s", uid, group);

        acl_t acl = acl_from_text(text);
        if (!acl)
                return negative_errno();

        int r = acl_set_file(path, ACL_TYPE_ACCESS, acl) < 0 ? negative_errno() : 0;
        acl_free(acl);
        return r;
}

static int make_owner_directory(struct directory *directory, const struct identity *identity,
                                char path[PATH_MAX])
{
        if (identity->private)
                snprintf(path, PATH_MAX, "%s/" STATEDIR_PRIVATE, directory->path);
        else
                snprintf(path, PATH_MAX, "%s/" STATEDIR_USER_FORMAT, directory->path,
                         identity->uid);

        if (mkdir(path, 0700) < 0 && errno != EEXIST)
                return negative_errno();
        if (identity->private || (identity->uid == geteuid() && !directory->has_group))
                return 0;

        int r = grant_reading(directory, path, identity->uid);
        if (r < 0 && !directory->warned_of_acls) {
                directory->warned_of_acls = true;
                log_warning("cannot set an ACL on %s: %s; only root can read captures until the "
                            "state directory is on a file system with ACLs",
                            path, strerror(-r));
        }
        return 0;
}

int directory_make_capture(struct directory *directory, struct identity *identity, char **ret_path)
{
        CLEANUP(freep) char *path = NULL;
        char owner[PATH_MAX];

        int r = make_owner_directory(directory, identity, owner);
        if (r < 0)
                return r;

        snprintf(identity->id, sizeof(identity->id), "%u-%08x", identity->pid, arc4random());
        if (asprintf(&path, "%s/%s", owner, identity->id) < 0)
                return -ENOMEM;
        if (mkdir(path, 0755) < 0)
                return negative_errno();
        *ret_path = STEAL(path);
        return 0;
}

static bool peer_is_in_group(int socket_fd, gid_t wanted)
{
        gid_t groups[1024];
        socklen_t size = sizeof(groups);

        if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
                return false;
        for (size_t i = 0; i < size / sizeof(*groups); i++)
                if (groups[i] == wanted)
                        return true;
        return false;
}

bool directory_may_read(const struct directory *directory, int socket_fd,
                        const struct ucred *credentials, const struct identity *identity)
{
        if (credentials->uid == 0 || credentials->uid == geteuid())
                return true;
        if (identity->private)
                return false;
        return credentials->uid == identity->uid ||
               (directory->has_group && (credentials->gid == directory->group ||
                                         peer_is_in_group(socket_fd, directory->group)));
}
