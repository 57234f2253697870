/* SPDX-License-Identifier: MIT */
#include "map-audit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "map-lines.h"
#include "report.h"
#include "system.h"

#define CHUNK_SIZE 1024
#define RANGE_TEXT_MAX 64

typedef void doubter(const void *address, size_t size, struct stamp since, struct stamp until);

/* Bytes of the writes that we have seen. Children that inherit the map count here too. */
static struct tally {
        _Atomic int64_t begun, ended;
} * _Atomic tally;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct audit {
        pid_t opener;
        char path[32];
        dev_t device;
        ino_t inode;
        int64_t surplus;    /* the file's size less the tally, at the last look */
        off_t checked;      /* the lines before this have been dealt with */
        struct stamp since; /* those after it were written after this */
        bool is_settled;    /* no write was under way at that look, which might have hidden one */
} audit;

static void in_child(void)
{
        mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void watch_forks(void)
{
        pthread_atfork(NULL, NULL, in_child);
}

static bool is_audited(const struct stat *status)
{
        return status->st_dev == audit.device && status->st_ino == audit.inode;
}

static struct tally *tally_new(void)
{
        void *page = mmap(NULL, sizeof(struct tally), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0);

        return page == MAP_FAILED ? NULL : page;
}

void map_audit_begin(const char *path, int fd)
{
        UNNOTICED;
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        struct stat status;

        if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
                return;

        pthread_once(&once, watch_forks);
        pthread_mutex_lock(&mutex);
        if (!is_audited(&status) || status.st_size < audit.checked) {
                if (audit.opener != getpid())
                        tally = tally_new() ?: tally;
                audit = (struct audit){ .opener = getpid(),
                                        .device = status.st_dev,
                                        .inode = status.st_ino,
                                        .surplus = status.st_size - (tally ? tally->ended : 0),
                                        .checked = status.st_size,
                                        .since = audit.since };
                snprintf(audit.path, sizeof(audit.path), "%s", path);
        }
        pthread_mutex_unlock(&mutex);
}

ssize_t map_audit_write(int fd, const struct iovec *parts, int n_parts)
{
        struct tally *counts = tally ?: &(struct tally){ 0 };
        size_t size = 0;

        for (int i = 0; i < n_parts; i++)
                size += parts[i].iov_len;
        counts->begun += (int64_t)size;

        /* write() and writev() would come back to us. */
        ssize_t written = syscall(SYS_writev, fd, parts, n_parts);
        size_t done = written > 0 ? (size_t)written : 0;

        counts->begun -= (int64_t)(size - done);
        counts->ended += (int64_t)done;
        return written;
}

static void doubt_new_lines(int fd, off_t end, doubter *doubt)
{
        char chunk[CHUNK_SIZE], text[RANGE_TEXT_MAX + 1];
        uint64_t address, size;
        size_t length = 0;
        off_t at = audit.checked;

        for (ssize_t n; at < end && (n = pread(fd, chunk, sizeof(chunk), at)) > 0;) {
                for (ssize_t i = 0; i < n && at < end; i++, at++) {
                        if (chunk[i] != '\n') {
                                text[length] = chunk[i];
                                length += length < RANGE_TEXT_MAX;
                                continue;
                        }
                        text[length] = '\0';
                        if (map_line_take_range(text, &address, &size))
                                doubt((const void *)(uintptr_t)address, size, audit.since,
                                      report_now());
                        audit.checked = at + 1;
                        length = 0;
                }
        }
}

/* The program's own descriptor may be one that cannot read. */
static void doubt_up_to(off_t end, doubter *doubt)
{
        /* A filter that it has added may kill it for this call. open() would come back to us. */
        int fd = daemon_may_serve() ? (int)syscall(SYS_openat, AT_FDCWD, audit.path,
                                                   O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                                    : -1;
        struct stat status;

        if (end < audit.checked)
                audit.checked = 0;
        if (fd >= 0 && fstat(fd, &status) == 0 && is_audited(&status))
                doubt_new_lines(fd, end, doubt);
        else
                doubt(NULL, SIZE_MAX, audit.since, report_now());
        if (fd >= 0)
                close(fd);
}

/*
 * True if there were unseen lines. Writes that are under way may be in the file or not, so the
 * tally gives a range of sizes.
 */
static bool look(int fd, doubter *doubt)
{
        int64_t least = tally->ended;
        struct stat status;

        if (fd < 0 && !daemon_may_serve())
                return false;
        if ((fd >= 0 ? fstat(fd, &status) : stat(audit.path, &status)) < 0 || !is_audited(&status))
                return false;

        int64_t most = tally->begun, seen = status.st_size - audit.surplus;

        audit.is_settled = least == most;
        if (seen < least || seen > most) {
                doubt_up_to(status.st_size, doubt);
                audit.surplus = status.st_size - (seen < least ? least : most);
                return true;
        }
        if (audit.is_settled)
                audit.checked = status.st_size;
        return false;
}

void map_audit_look(int fd)
{
        UNNOTICED;

        if (!tally)
                return;
        pthread_mutex_lock(&mutex);
        if (look(fd, report_doubt))
                map_lines_interrupt();
        pthread_mutex_unlock(&mutex);
}

void map_audit_mark_time(void)
{
        pthread_mutex_lock(&mutex);
        if (audit.is_settled || !audit.since.clock)
                audit.since = report_now();
        pthread_mutex_unlock(&mutex);
}

void map_audit_at_exit(void)
{
        UNNOTICED;

        if (!tally || !report_is_own() || pthread_mutex_trylock(&mutex) != 0)
                return;
        look(-1, report_doubt_at_exit);
        pthread_mutex_unlock(&mutex);
}
