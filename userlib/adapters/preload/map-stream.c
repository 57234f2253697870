/* SPDX-License-Identifier: MIT */
/* open(), fdopen() and write() are our stand-ins here too, and so lead to perf-map.c. */
#include "map-stream.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "perf-map.h"
#include "system.h"

#define STREAMS_MAX 8

/* A stream keeps its descriptor until it is closed, wherever that may come to lead. */
static struct stream {
        _Atomic int fd; /* plus 1, and 0 if this is free */
        FILE *_Atomic file;
} streams[STREAMS_MAX];

static _Atomic bool has_streams;

static int descriptor_of(void *cookie)
{
        return ((struct stream *)cookie)->fd - 1;
}

static ssize_t on_read(void *cookie, char *data, size_t size)
{
        return read(descriptor_of(cookie), data, size);
}

/* stdio takes a short count for an error. */
static ssize_t on_write(void *cookie, const char *data, size_t size)
{
        size_t done = 0;

        for (ssize_t n;
             done < size && (n = write(descriptor_of(cookie), data + done, size - done)) > 0;)
                done += (size_t)n;
        return (ssize_t)done;
}

static int on_seek(void *cookie, int64_t *offset, int whence)
{
        *offset = lseek(descriptor_of(cookie), *offset, whence);
        return *offset < 0 ? -1 : 0;
}

static int on_close(void *cookie)
{
        struct stream *stream = cookie;
        int fd = descriptor_of(stream);

        stream->file = NULL;
        stream->fd = 0;
        return close(fd);
}

FILE *map_stream_fdopen(int fd, const char *mode)
{
        cookie_io_functions_t functions = { on_read, on_write, on_seek, on_close };

        for (struct stream *it = streams; it < streams + STREAMS_MAX; it++) {
                if (!atomic_compare_exchange_strong(&it->fd, &(int){ 0 }, fd + 1))
                        continue;

                FILE *file = fopencookie(it, mode, functions);
                if (!file) {
                        it->fd = 0;
                        return NULL;
                }
                setvbuf(file, NULL, _IOLBF, 0);
                /* As fdopen() does. */
                if (mode[0] == 'a')
                        fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_APPEND);
                it->file = file;
                has_streams = true;
                return file;
        }
        return NULL;
}

int map_stream_descriptor(const FILE *file)
{
        if (!load_relaxed(&has_streams) || !file)
                return -1;
        for (struct stream *it = streams; it < streams + STREAMS_MAX; it++)
                if (it->file == file)
                        return descriptor_of(it);
        return -1;
}

static int open_by_mode(const char *path, const char *mode)
{
        int flags = mode[0] == 'r' ? 0 : O_CREAT | (mode[0] == 'a' ? O_APPEND : O_TRUNC);

        flags |= strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
        flags |= (strchr(mode, 'e') ? O_CLOEXEC : 0) | (strchr(mode, 'x') ? O_EXCL : 0);
        return open(path, flags, 0666);
}

FILE *map_stream_open(const char *path, const char *mode)
{
        int fd = open_by_mode(path, mode);
        FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

        if (fd >= 0 && !file)
                close(fd);
        return file;
}

FILE *map_stream_reopen(const char *path, const char *mode, FILE *file)
{
        int fd = map_stream_descriptor(file);
        bool is_map = path ? perf_map_is_own(path) : perf_map_owns(fd);
        char same[32];

        snprintf(same, sizeof(same), "/proc/self/fd/%d", fd);
        fflush(file);
        clearerr(file);

        int opened = open_by_mode(path ?: same, mode);
        if (opened < 0)
                return NULL;
        if (opened != fd) {
                dup3(opened, fd, strchr(mode, 'e') ? O_CLOEXEC : 0);
                close(opened);
        }
        if (is_map)
                perf_map_follow(fd);
        return file;
}
