/* SPDX-License-Identifier: MIT */
#include "server/capture/marker.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>

#include "store/statedir.h"

static int open_named(const struct capture *capture, uint32_t pid)
{
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/" STATEDIR_DUMP_FORMAT, capture->journal.path, pid);
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        if (fd < 0)
                return negative_errno();
        flock(fd, LOCK_SH | LOCK_NB);
        return fd;
}

static bool was_mapped(const struct capture *capture)
{
        const struct stream *stream;

        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->source && stream->source->ops->has_marker &&
                    stream->source->ops->has_marker(stream))
                        return true;
        return capture->image.marker_mapped;
}

int marker_open(const struct capture *capture, int fds[MARKERS_MAX])
{
        const struct identity *identity = &capture->identity;

        /* A second mapping would have perf convert the dump twice. */
        if (was_mapped(capture) && !marker_is_gone(capture))
                return 0;

        fds[0] = open_named(capture, identity->pid);
        if (fds[0] < 0)
                return fds[0];
        if (identity->inner_pid == identity->pid)
                return 1;

        /* Which of the two names perf accepts depends on its version, and on whether it lives. */
        fds[1] = open_named(capture, identity->inner_pid);
        if (fds[1] < 0)
                closep(&fds[0]);
        return fds[1] < 0 ? fds[1] : 2;
}

static bool is_held(const struct capture *capture)
{
        const struct writer *writer = &capture->journal.writer;
        int fd = writer->marker_fd >= 0 ? writer->marker_fd : writer->dump_fd;

        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
                return true;
        flock(fd, LOCK_UN);
        return false;
}

void marker_notice(struct capture *capture)
{
        capture->image.marker_mapped = capture->image.marker_mapped || is_held(capture);
}

bool marker_is_gone(const struct capture *capture)
{
        struct proc_status status;

        return was_mapped(capture) && !is_held(capture) &&
               proc_read_status(capture->process.pid, &status) == 0 && status.has_memory;
}

void marker_check_exec(struct capture *capture)
{
        const struct stream *stream;

        if (capture_has_ended(capture) || capture->captures->tracker)
                return;
        TAILQ_FOREACH(stream, &capture->streams, link)
                if (stream->connection && !stream->observer)
                        return;
        if (marker_is_gone(capture))
                capture_end(capture, END_EXEC, capture_now(capture));
}
