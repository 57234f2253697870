/* SPDX-License-Identifier: MIT */
#include "server/place.h"

#include <grp.h>
#include <limits.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "store/statedir.h"

const char *place_remedy(int error)
{
        if (error == -ENOSPC || error == -EDQUOT || error == -EFBIG)
                return "make room there; until then, code is counted as lost";
        if (error == -EMFILE || error == -ENFILE || error == -ENOMEM)
                return "raise the daemon's resource limits";
        return "let the daemon's user write there, or choose another --state-dir";
}

bool place_is_noexec(const struct place *place)
{
        struct statvfs status;

        return statvfs(place->path, &status) == 0 && (status.f_flag & ST_NOEXEC);
}

int place_init(struct place *place, const char *path)
{
        const struct group *group = getgrnam(PLACE_GROUP);

        *place = (struct place){ .has_group = group != NULL, .group = group ? group->gr_gid : 0 };

        int r = io_make_directories(path, 0755);
        if (r == 0 && (!(place->path = realpath(path, NULL)) || eaccess(path, W_OK | X_OK) < 0))
                r = negative_errno();
        if (r < 0)
                return log_errno(r, "cannot use the state directory %s: %m; %s", path,
                                 place_remedy(r));

        if (place_is_noexec(place))
                log_warning(PLACE_NOEXEC_FORMAT, place->path);
        return 0;
}

void place_deinit(struct place *place)
{
        free(STEAL(place->path));
}

static int grant_reading(const struct place *place, const char *directory, uid_t uid)
{
        char group[32] = "", text[96];

        if (place->has_group)
                snprintf(group, sizeof(group), ",g:%u:r-x", place->group);
        snprintf(text, sizeof(text), "u::rwx,g::---,o::---,m::r-x,u:%u:r-x%s", uid, group);

        acl_t acl = acl_from_text(text);
        if (!acl)
                return negative_errno();

        int r = acl_set_file(directory, ACL_TYPE_ACCESS, acl) < 0 ? negative_errno() : 0;
        acl_free(acl);
        return r;
}

static int make_owner_directory(struct place *place, const struct identity *identity,
                                char directory[PATH_MAX])
{
        if (identity->private)
                snprintf(directory, PATH_MAX, "%s/" STATEDIR_PRIVATE, place->path);
        else
                snprintf(directory, PATH_MAX, "%s/" STATEDIR_USER_FORMAT, place->path,
                         identity->uid);

        if (mkdir(directory, 0700) < 0 && errno != EEXIST)
                return negative_errno();
        if (identity->private || (identity->uid == geteuid() && !place->has_group))
                return 0;

        int r = grant_reading(place, directory, identity->uid);
        if (r < 0 && !place->warned_of_acls) {
                place->warned_of_acls = true;
                log_warning("cannot set an ACL on %s: %s; only root can read captures until the "
                            "state directory is on a file system with ACLs",
                            directory, strerror(-r));
        }
        return 0;
}

int place_make_directory(struct place *place, struct identity *identity, char **ret_path)
{
        CLEANUP(freep) char *path = NULL;
        char owner[PATH_MAX];

        int r = make_owner_directory(place, identity, owner);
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

bool place_may_read(const struct place *place, int socket_fd, const struct ucred *credentials,
                    const struct identity *identity)
{
        if (credentials->uid == 0 || credentials->uid == geteuid())
                return true;
        if (identity->private)
                return false;
        return credentials->uid == identity->uid ||
               (place->has_group &&
                (credentials->gid == place->group || peer_is_in_group(socket_fd, place->group)));
}
