/* SPDX-License-Identifier: MIT */
#include "ctl/files/livemap.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/newfile.h"
#include "store/perfmap.h"

static bool is_ours(const struct live_map *map, const struct stat *found)
{
        const struct stat *ours = &map->status;

        return map->fd >= 0 && io_is_same_file(found, ours) && found->st_size == ours->st_size &&
               found->st_mtim.tv_sec == ours->st_mtim.tv_sec &&
               found->st_mtim.tv_nsec == ours->st_mtim.tv_nsec;
}

static int refuse(const struct live_map *map, const struct stat *found)
{
        return log_errno(-EEXIST, "will not replace %s, which %s", map->path,
                         !S_ISREG(found->st_mode)     ? "is not a regular file"
                         : found->st_uid != geteuid() ? "is another user's"
                                                      : "--follow did not write; it may be the "
                                                        "runtime's own map");
}

int live_map_init(struct live_map *map, const char *path)
{
        *map = (struct live_map){ path, .fd = -1 };

        if (lstat(path, &map->status) < 0)
                return errno == ENOENT ? 0
                                       : log_errno(negative_errno(), "cannot write %s: %m", path);
        if (!perf_map_is_marked(path) || map->status.st_uid != geteuid())
                return refuse(map, &map->status);

        CLEANUP(closep) int fd = open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return log_errno(negative_errno(), "cannot write %s: %m", path);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
                return log_errno(-EEXIST, "another 'export --follow' keeps %s already", path);
        map->fd = steal_fd(&fd);
        return 0;
}

void live_map_deinit(struct live_map *map)
{
        struct stat found;

        if (lstat(map->path, &found) == 0 && is_ours(map, &found))
                unlink(map->path);
        closep(&map->fd);
}

int live_map_replace(struct live_map *map, struct bytes text)
{
        CLEANUP(new_file_deinit) struct new_file file = { 0 };
        CLEANUP(closep) int fd = -1;
        struct stat status, found;

        int r = new_file_init(&file, map->path, 0600)
                        ?: io_write_at(file.fd, text.data, text.size, 0)
                        ?: perf_map_mark(file.fd);
        if (r == 0 &&
            (fchmod(file.fd, 0600) < 0 || flock(file.fd, LOCK_EX | LOCK_NB) < 0 ||
             fstat(file.fd, &status) < 0 || (fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0)) < 0))
                r = negative_errno();
        if (r < 0)
                return log_errno(r, "cannot write %s: %m", map->path);

        bool exists = lstat(map->path, &found) == 0;
        if (exists && !is_ours(map, &found))
                return refuse(map, &found);

        r = exists ? new_file_commit(&file) : new_file_commit_unless_taken(&file);
        if (r < 0)
                return log_errno(r, "cannot write %s: %m", map->path);
        closep(&map->fd);
        map->fd = steal_fd(&fd);
        map->status = status;
        return 0;
}
