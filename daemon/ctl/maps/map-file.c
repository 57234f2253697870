/* SPDX-License-Identifier: MIT */
#include "ctl/maps/map-file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "base/now.h"
#include "base/proc.h"
#include "base/text.h"
#include "ctl/process/tree.h"
#include "store/perfmap.h"

/* Files are dated by the coarse clock. */
#define LONGEST_TICK (10 * NS_PER_MS)

static bool is_before_start(struct statx_timestamp time, const struct target *target)
{
        uint64_t start = target->start_ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
        uint64_t date = now_ns(CLOCK_REALTIME), age = excess_u64(now_ns(CLOCK_BOOTTIME), start);

        return time.tv_sec < 0 || (uint64_t)time.tv_sec * NS_PER_S + time.tv_nsec + LONGEST_TICK <
                                          excess_u64(date, age);
}

struct map_past map_file_past(int fd, uint64_t size)
{
        uint8_t tail[4096];
        size_t wanted = min_u64(size, sizeof(tail));
        ssize_t n = pread(fd, tail, wanted, (off_t)(size - wanted));

        return (struct map_past){ size, bytes_hash((struct bytes){ tail, n < 0 ? 0 : (size_t)n }) };
}

int map_file_open(const struct target *target, struct map_past past, uint64_t *ret_foreign,
                  struct error *error)
{
        const char *path = TEXT_PRINT(32, PERF_MAP_PATH, (unsigned)target->inner_pid);
        struct statx file;

        /* To open a device may be to use it, so this only finds the file. */
        CLEANUP(closep) int found = target_open_as_caller(target, path, O_PATH | O_NOFOLLOW);
        if (found < 0 ||
            statx(found, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file) < 0)
                return -ENOENT;
        if (!S_ISREG(file.stx_mode))
                return error_set(error, -EPERM, "%s is not a regular file", path);
        if (file.stx_size == 0 || is_before_start(file.stx_mtime, target) ||
            perf_map_has_mark(file.stx_mtime.tv_nsec))
                return -ENOENT;
        if (file.stx_uid != target->uid)
                return error_set(error, -EPERM, "%s belongs to another user", path);

        int fd = open(TEXT_PRINT(32, "/proc/self/fd/%d", found), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return error_set(error, negative_errno(), "cannot read %s: %m", path);

        /* Some runtimes append to what they find. */
        if ((file.stx_mask & STATX_BTIME) && is_before_start(file.stx_btime, target))
                *ret_foreign = file.stx_size;
        else
                *ret_foreign = map_file_past(fd, past.size).digest == past.digest ? past.size : 0;
        return fd;
}

/* Another's descriptor may lead to a server that does not answer. */
static bool leads_to(pid_t pid, const char *number, const struct stat *map)
{
        struct statx file;

        return statx(AT_FDCWD, TEXT_PRINT(64, "/proc/%d/fd/%s", pid, number), AT_STATX_DONT_SYNC,
                     STATX_INO, &file) == 0 &&
               file.stx_ino == map->st_ino &&
               makedev(file.stx_dev_major, file.stx_dev_minor) == map->st_dev;
}

bool map_file_is_shared(int fd, pid_t pid)
{
        CLEANUP(tree_deinit) struct tree family = { 0 };
        struct stat map;

        tree_add(&family, pid);
        tree_add_descendants(&family);

        CLEANUP(closedirp)
        DIR *fds = family.n_pids > 1 ? opendir(TEXT_PRINT(32, "/proc/%d/fd", pid)) : NULL;
        if (!fds || fstat(fd, &map) < 0)
                return false;

        /* An inherited descriptor keeps its number. */
        const struct dirent *entry;
        while ((entry = readdir(fds)) && !leads_to(pid, entry->d_name, &map))
                continue;
        for (size_t i = 1; entry && i < family.n_pids; i++)
                if (leads_to(family.pids[i], entry->d_name, &map) &&
                    proc_is_mere_fork(family.pids[i]) > 0)
                        return true;
        return false;
}
