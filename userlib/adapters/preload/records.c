/* SPDX-License-Identifier: MIT */
#include "records.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dump.h"
#include "system.h"

/* The stream's own lock guards this. */
struct pending {
        struct descriptor file;
        int (*reopen)(void);
        char header[DUMP_HEADER_SIZE];

        char *data;
        size_t size;
        size_t capacity;
        size_t record_start; /* of the one that is being written */
};

static FILE *_Atomic open_stream;

static bool write_all(int fd, const char *data, size_t size)
{
        for (size_t done = 0; done < size;) {
                ssize_t n = write(fd, data + done, size - done);

                if (n < 0 && errno != EINTR)
                        return false;
                done += n > 0 ? (size_t)n : 0;
        }
        return true;
}

/* A program that closes all descriptors, as a daemon does, soon has a file of its own there. */
static int find_file(struct pending *pending)
{
        int fd = descriptor_get(&pending->file);

        if (fd >= 0 || (fd = pending->reopen()) < 0)
                return fd;
        if (descriptor_adopt(&pending->file, fd) < 0 ||
            !write_all(fd, pending->header, sizeof(pending->header)))
                return -1;
        return fd;
}

static bool write_out(struct pending *pending, size_t size)
{
        UNNOTICED;
        int fd = find_file(pending);

        if (fd < 0 || !write_all(fd, pending->data, size))
                return false;
        pending->size -= size;
        pending->record_start = 0;
        memmove(pending->data, pending->data + size, pending->size);
        return true;
}

/* Tables wait for their function, which spares them a system call of their own. */
static bool write_whole_records(struct pending *pending)
{
        for (struct dump_front front; pending->size - pending->record_start >= sizeof(front);) {
                memcpy(&front, pending->data + pending->record_start, sizeof(front));

                size_t size = front.type == DUMP_MAGIC ? front.header_size : front.record_size;
                if (size < sizeof(front))
                        return write_out(pending, pending->size);
                if (size > pending->size - pending->record_start)
                        break;

                if (front.type == DUMP_MAGIC && size == sizeof(pending->header))
                        memcpy(pending->header, pending->data + pending->record_start, size);
                pending->record_start += size;
                if (front.type != DUMP_DEBUG_INFO && front.type != DUMP_UNWINDING_INFO &&
                    !write_out(pending, pending->record_start))
                        return false;
        }
        return true;
}

static ssize_t on_write(void *cookie, const char *data, size_t size)
{
        struct pending *pending = cookie;

        if (size == 0)
                return 0;
        if (size > pending->capacity - pending->size) {
                size_t capacity = 2 * (pending->size + size);
                char *grown = realloc(pending->data, capacity);

                if (!grown)
                        return 0;
                pending->data = grown;
                pending->capacity = capacity;
        }
        memcpy(pending->data + pending->size, data, size);
        pending->size += size;

        /* What cannot be written is dropped, as by any stream; the daemon then sees the damage. */
        if (!write_whole_records(pending))
                pending->size = pending->record_start = 0;
        return (ssize_t)size;
}

static int on_close(void *cookie)
{
        struct pending *pending = cookie;

        if (pending->size > 0)
                write_out(pending, pending->size);

        descriptor_close(&pending->file);
        store_relaxed(&open_stream, NULL);
        free(pending->data);
        free(pending);
        return 0;
}

FILE *records_open(int fd, int (*reopen)(void))
{
        struct pending *pending = load_relaxed(&open_stream) ? NULL : calloc(1, sizeof(*pending));
        cookie_io_functions_t functions = { .write = on_write, .close = on_close };
        FILE *stream = pending ? fopencookie(pending, "w", functions) : NULL;

        if (!stream) {
                free(pending);
                return NULL;
        }
        descriptor_adopt(&pending->file, fd);
        pending->reopen = reopen;
        setvbuf(stream, NULL, _IONBF, 0);
        store_relaxed(&open_stream, stream);
        return stream;
}

bool records_owns(const FILE *stream)
{
        return stream == load_relaxed(&open_stream);
}
