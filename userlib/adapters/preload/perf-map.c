/* SPDX-License-Identifier: MIT */
#include "perf-map.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adapters/perf-map.h"
#include "map-audit.h"
#include "map-lines.h"
#include "report.h"
#include "runtimes.h"
#include "spool.h"
#include "text.h"

#define PATH_PREFIX "/tmp/perf-"
#define PHANTOM INT_MAX /* past the kernel's bound on fs.nr_open */
#define WRITERS_MAX 8

/* We do not see close(), so a number counts only while it still leads to the same file. */
static struct writer {
        _Atomic int fd; /* plus 1, and 0 if this is free */
        dev_t device;
        ino_t inode;
        struct map_lines lines;
} writers[WRITERS_MAX];

static struct map_lines phantom_lines;
static _Atomic bool claimed, has_writers, is_ours;

enum verdict {
        UNDECIDED,
        FOLLOWED,
        IGNORED
};

static _Atomic enum verdict verdict;

bool perf_map_is_own(const char *path)
{
        char own[32];

        if (!path || !begins_with(path, PATH_PREFIX))
                return false;
        snprintf(own, sizeof(own), PATH_PREFIX "%d.map", getpid());
        return strcmp(path, own) == 0;
}

void perf_map_claim(void)
{
        claimed = is_ours = true;
}

bool perf_map_is_claimed(void)
{
        return claimed;
}

/* Whether a marker, libjitdump or another adapter is mapped. */
static bool maps_other_source(void)
{
        FILE *maps = fopen("/proc/self/maps", "re");
        char *line = NULL, marker[32];
        bool found = false;

        snprintf(marker, sizeof(marker), "/jit-%d.dump", getpid());
        for (size_t size = 0; maps && !found && getline(&line, &size, maps) > 0;) {
                const char *file = strrchr(line, '/') ?: "";

                found = (strstr(file, marker) && !report_is_open()) ||
                        (strstr(file, "/libjitdump") && !strstr(file, "-preload"));
        }
        free(line);
        if (maps)
                fclose(maps);
        return found;
}

/* A hook may also be a mere library's, beside a JIT that we do not know. */
static bool has_other_source(void)
{
        const char *name;

        return (report_is_open() && runtimes_identify(&name)) || maps_other_source();
}

/* Not until the first line, since a runtime may open its map before its dump. */
static bool is_followed(void)
{
        if (spool_is_open())
                return false;
        if (verdict == UNDECIDED)
                atomic_compare_exchange_strong(&verdict, &(enum verdict){ UNDECIDED },
                                               is_ours || !has_other_source() ? FOLLOWED : IGNORED);
        return verdict == FOLLOWED && (report_is_open() || report_handle(PERF_MAP_RUNTIME));
}

static bool is_current(struct writer *writer, int fd)
{
        UNNOTICED;
        struct stat status;

        if (fstat(fd, &status) == 0 && status.st_dev == writer->device &&
            status.st_ino == writer->inode)
                return true;
        atomic_compare_exchange_strong(&writer->fd, &(int){ fd + 1 }, 0);
        return false;
}

static struct writer *find_writer(int fd)
{
        for (struct writer *it = writers; it < writers + WRITERS_MAX; it++)
                if (it->fd > 0 && it->fd - 1 == fd)
                        return it;
        return NULL;
}

static struct writer *take_writer(void)
{
        for (struct writer *it = writers; it < writers + WRITERS_MAX; it++) {
                int fd = it->fd - 1;

                if ((fd < 0 || !is_current(it, fd)) &&
                    atomic_compare_exchange_strong(&it->fd, &(int){ 0 }, -1))
                        return it;
        }
        return NULL;
}

void perf_map_follow(int fd)
{
        UNNOTICED;
        struct writer *writer = find_writer(fd);
        struct stat status;

        if (writer)
                atomic_compare_exchange_strong(&writer->fd, &(int){ fd + 1 }, 0);
        if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || !(writer = take_writer()))
                return;

        writer->device = status.st_dev;
        writer->inode = status.st_ino;
        map_lines_begin(&writer->lines, NULL);
        writer->fd = fd + 1;
        has_writers = true;
}

int perf_map_open_phantom(const char *glue)
{
        UNNOTICED;

        map_lines_begin(&phantom_lines, glue);
        has_writers = is_ours = true;
        return PHANTOM;
}

bool perf_map_owns(int fd)
{
        if (!load_relaxed(&has_writers))
                return false;

        struct writer *writer = find_writer(fd);
        return fd == PHANTOM || (writer && is_current(writer, fd));
}

static bool has_file(int fd)
{
        return !claimed && fd != PHANTOM;
}

/* Of the parts, only the first `limit` bytes. Returns how many those are. */
static size_t take_parts(int fd, const struct iovec *parts, int n_parts, size_t limit)
{
        UNNOTICED;
        struct writer *writer = find_writer(fd);
        struct map_lines *lines = fd == PHANTOM ? &phantom_lines : writer ? &writer->lines : NULL;
        bool followed = lines && is_followed(), audited = followed && has_file(fd);
        size_t done = 0;

        if (audited)
                map_audit_look(fd);
        for (int i = 0; i < n_parts; i++) {
                size_t size = parts[i].iov_len < limit - done ? parts[i].iov_len : limit - done;

                if (followed && size > 0)
                        map_lines_take(lines, parts[i].iov_base, size);
                done += size;
        }
        if (audited)
                map_audit_mark_time();
        return done;
}

ssize_t perf_map_write(int fd, const struct iovec *parts, int n_parts)
{
        if (!has_file(fd))
                return (ssize_t)take_parts(fd, parts, n_parts, SSIZE_MAX);

        ssize_t written = map_audit_write(fd, parts, n_parts);

        /* The code is there even if the disk is full. What is left of a short write comes again. */
        if (written > 0)
                take_parts(fd, parts, n_parts, (size_t)written);
        else if (written < 0 && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
                take_parts(fd, parts, n_parts, SSIZE_MAX);
        return written;
}

static bool has_been_followed(void)
{
        return verdict == FOLLOWED && !spool_is_open();
}

void perf_map_before_open(void)
{
        if (has_been_followed())
                map_audit_look(-1);
}

void perf_map_at_exit(void)
{
        if (has_been_followed())
                map_audit_at_exit();
}
