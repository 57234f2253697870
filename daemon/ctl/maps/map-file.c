/* SPDX-License-Identifier: MIT */
#include "ctl/maps/map-file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/now.h"
#include "base/text.h"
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
