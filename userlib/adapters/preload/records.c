/* SPDX-License-Identifier: MIT */
#include "records.h"

#include <stdlib.h>
#include <string.h>

#include "dump.h"
#include "spool.h"
#include "system.h"

#define GATHERED_MAX (64U << 10)

static struct pending {
        pthread_mutex_t lock;
        uint64_t header_flags;
        uintptr_t dump_number; /* a stream's cookie, so that one of an earlier dump is ignored */

        char *data;
        size_t size;
        size_t capacity;
        size_t record_start; /* of the one that is being written */
        size_t gathered;     /* the end of the last LOAD that waits */
} pending = { .lock = PTHREAD_MUTEX_INITIALIZER };

static FILE *_Atomic open_stream;
static int stream_fd;
static void (*load_watcher)(const struct dump_load *load);
static bool awaits_code;
static bool (*is_followed)(const char *name);

void records_reset(uint64_t header_flags)
{
        pending =
                (struct pending){ PTHREAD_MUTEX_INITIALIZER, header_flags, pending.dump_number + 1,
                                  .data = pending.data, .capacity = pending.capacity };
}

void records_continue_in_child(void)
{
        pending.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        pending.size = pending.record_start = pending.gathered = 0;
}

void records_watch_loads(void (*watcher)(const struct dump_load *load))
{
        load_watcher = watcher;
}

static void show_load(const char *record)
{
        UNNOTICED;
        struct dump_load load;

        memcpy(&load, record, sizeof(load));
        spool_keep_open();
        load_watcher(&load);
}

void records_await_code(void)
{
        awaits_code = true;
}

static bool is_blank(const char *code, size_t size)
{
        return size > 0 && code[0] == 0 && memcmp(code, code + 1, size - 1) == 0;
}

/* Returns false if the code is yet to come. The writer has read the same memory. */
static bool fill_in_code(char *record, size_t size)
{
        struct dump_load load;

        memcpy(&load, record, sizeof(load));
        if (load.code_size > size - sizeof(load))
                return true;

        char *code = record + size - load.code_size;
        if (!is_blank(code, load.code_size))
                return true;
        memcpy(code, (const void *)(uintptr_t)load.address, load.code_size);
        return !is_blank(code, load.code_size);
}

void records_gather(bool (*predicate)(const char *name))
{
        is_followed = predicate;
}

/* The first LOAD that may be the last for a while ends the gathering, for good. */
static bool may_wait(const char *load, size_t size)
{
        const char *name = load + sizeof(struct dump_load);

        if (is_followed &&
            !(memchr(name, '\0', size - sizeof(struct dump_load)) && is_followed(name)))
                is_followed = NULL;
        return is_followed && pending.record_start < GATHERED_MAX;
}

/* Of the record at that offset. 0 if its front is yet to come. */
static size_t record_size(size_t offset)
{
        struct dump_front front;

        if (pending.size - offset < sizeof(front))
                return 0;
        memcpy(&front, pending.data + offset, sizeof(front));

        /* Garbage goes to the daemon as it is. */
        size_t size = front.type == DUMP_MAGIC ? front.header_size : front.record_size;
        return size < sizeof(front) || size > WIRE_RECORD_MAX ? pending.size - offset : size;
}

static void lose(size_t start, size_t end)
{
        for (size_t size; start < end && (size = record_size(start)); start += size)
                spool_lose(pending.data + start, end - start);
}

/* The records from `start` to `end`, with those that have waited for them. */
static void write_out(size_t start, size_t end)
{
        spool_keep_open();
        if (!spool_write(&(struct iovec){ pending.data, end }, 1)) {
                lose(0, pending.gathered < start ? pending.gathered : start);
                lose(start, end);
        }

        pending.gathered -= pending.gathered < end ? pending.gathered : end;
        pending.size -= end;
        pending.record_start -= end;
        memmove(pending.data, pending.data + end, pending.size);
}

/* Tables wait for their function, which spares them a system call of their own. */
static void write_whole_records(void)
{
        size_t start = pending.record_start, end = 0, size;

        while ((size = record_size(pending.record_start)) > 0 &&
               size <= pending.size - pending.record_start) {
                char *record = pending.data + pending.record_start;
                uint32_t type;

                memcpy(&type, record, sizeof(type));
                if (type == DUMP_MAGIC && size >= DUMP_HEADER_SIZE && pending.header_flags != 0)
                        memcpy(record + DUMP_HEADER_FLAGS, &pending.header_flags,
                               sizeof(pending.header_flags));

                bool is_load = type == DUMP_LOAD && size >= sizeof(struct dump_load);
                if (is_load && awaits_code && !fill_in_code(record, size))
                        break;
                if (is_load && load_watcher)
                        show_load(record);
                pending.record_start += size;
                if (is_load && may_wait(record, size))
                        pending.gathered = pending.record_start;
                else if ((type != DUMP_DEBUG_INFO && type != DUMP_UNWINDING_INFO) ||
                         pending.record_start > WIRE_RECORD_MAX)
                        end = pending.record_start;
        }
        if (end > 0)
                write_out(start, end);
}

static bool is_front_of_load(const char *data, size_t size)
{
        struct dump_load load;

        if (size != sizeof(load))
                return false;
        memcpy(&load, data, size);
        return load.type == DUMP_LOAD && load.address != 0 && load.vma == load.address &&
               load.size > load.code_size;
}

static void take(const char *data, size_t size)
{
        if (size > pending.capacity - pending.size) {
                UNNOTICED;
                size_t capacity = 2 * (pending.size + size);
                char *grown = realloc(pending.data, capacity);

                if (!grown) {
                        pending.size = pending.record_start = pending.gathered = 0;
                        spool_lose("", 0);
                        return;
                }
                pending.data = grown;
                pending.capacity = capacity;
        }

        /* V8 14.6 gives some line tables a wrong size, so each LOAD puts us back in step. */
        if (is_front_of_load(data, size))
                pending.record_start = pending.size;
        memcpy(pending.data + pending.size, data, size);
        pending.size += size;
}

/* V8 writes a function in many pieces, so only the steps that could be noticed are guarded. */
ssize_t records_write(const struct iovec *parts, int n_parts)
{
        size_t size = 0;

        pthread_mutex_lock(&pending.lock);
        for (int i = 0; i < n_parts; size += parts[i++].iov_len)
                if (parts[i].iov_len > 0)
                        take(parts[i].iov_base, parts[i].iov_len);
        write_whole_records();
        pthread_mutex_unlock(&pending.lock);
        return (ssize_t)size;
}

void records_look_for_code(void)
{
        records_write(NULL, 0);
}

static ssize_t on_write(void *cookie, const char *data, size_t size)
{
        if ((uintptr_t)cookie != pending.dump_number)
                return (ssize_t)size;
        return records_write(&(struct iovec){ (void *)data, size }, 1);
}

static int on_close(void *cookie)
{
        UNNOTICED;

        if ((uintptr_t)cookie == pending.dump_number)
                spool_close();
        store_relaxed(&open_stream, NULL);
        return 0;
}

FILE *records_open(int fd, bool buffered)
{
        cookie_io_functions_t functions = { .write = on_write, .close = on_close };
        FILE *stream = load_relaxed(&open_stream)
                               ? NULL
                               : fopencookie((void *)pending.dump_number, "w", functions);

        if (!stream)
                return NULL;
        if (!buffered)
                setvbuf(stream, NULL, _IONBF, 0);
        stream_fd = fd;
        store_relaxed(&open_stream, stream);
        return stream;
}

int records_descriptor(const FILE *stream)
{
        return stream && stream == load_relaxed(&open_stream) ? stream_fd : -1;
}
