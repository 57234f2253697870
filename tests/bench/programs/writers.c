/* SPDX-License-Identifier: MIT */
#include "writers.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "jitdump.h"

static void do_nothing(void)
{
}

static void load_nothing(const char *name, const void *code, size_t size)
{
}

static struct jitdump *handle;

static void open_library(void)
{
        struct jitdump_options options = { .size = sizeof(options), .wait_ms = 60000 };

        if (jitdump_open(&options, &handle) < 0)
                errx(1, "jitdump_open failed");
}

static void load_library(const char *name, const void *code, size_t size)
{
        if (jitdump_load(handle, name, code, size) < 0)
                errx(1, "a function was not accepted");
}

static void flush_library(void)
{
        if (jitdump_flush(handle, -1) < 0)
                errx(1, "not all functions were stored");
}

/* Goes once round the ring, so that it has all its pages, as those of the peers have. */
static void open_library_warm(void)
{
        static const char code[4096];

        open_library();
        for (int i = 0; i < 640; i++)
                load_library(FUNCTION_NAME, code, sizeof(code));
        flush_library();
}

static void load_unconnected(const char *name, const void *code, size_t size)
{
        if (jitdump_load(handle, name, code, size) != -ENOTCONN)
                errx(1, "there is a daemon");
}

/* The floor of that: it refuses a long name, and has to know when to look for a daemon. */
static void load_checks(const char *name, const void *code, size_t size)
{
        struct timespec now;

        if (strnlen(name, JITDUMP_NAME_MAX + 1) > JITDUMP_NAME_MAX ||
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now) < 0)
                errx(1, "a check failed");
}

/* The runtimes' own writers take a lock and read the monotonic clock, and so do these. */

struct load_record {
        uint32_t type, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, address, code_size, index;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int dump_fd;
static FILE *dump_stream;

static void open_dump(void)
{
        uint32_t header[10] = { 0x4A695444, 1, sizeof(header), 62, 0, (uint32_t)getpid() };
        char path[32];

        snprintf(path, sizeof(path), "jit-%d.dump", getpid());
        dump_fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        if (dump_fd < 0 || write(dump_fd, header, sizeof(header)) < 0 ||
            mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump_fd, 0) == MAP_FAILED)
                err(1, "%s", path);
}

static struct load_record make_record(size_t name_size, const void *code, size_t size)
{
        static uint64_t index;
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (struct load_record){
                .size = (uint32_t)(sizeof(struct load_record) + name_size + size),
                .time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
                .vma = (uintptr_t)code,
                .address = (uintptr_t)code,
                .code_size = size,
                .index = index++,
        };
}

static void load_writev(const char *name, const void *code, size_t size)
{
        size_t name_size = strlen(name) + 1;

        pthread_mutex_lock(&lock);
        struct load_record record = make_record(name_size, code, size);
        struct iovec parts[] = { { &record, sizeof(record) },
                                 { (void *)name, name_size },
                                 { (void *)code, size } };

        if (writev(dump_fd, parts, 3) != record.size)
                err(1, "writev");
        pthread_mutex_unlock(&lock);
}

static void open_stream(void)
{
        open_dump();
        dump_stream = fdopen(dump_fd, "w");
}

static void load_stdio(const char *name, const void *code, size_t size)
{
        size_t name_size = strlen(name) + 1;

        pthread_mutex_lock(&lock);
        struct load_record record = make_record(name_size, code, size);

        fwrite(&record, sizeof(record), 1, dump_stream);
        fwrite(name, name_size, 1, dump_stream);
        if (fwrite(code, size, 1, dump_stream) != 1)
                err(1, "fwrite");
        pthread_mutex_unlock(&lock);
}

const struct writer *writer_find(const char *name)
{
        static const struct writer own[] = {
                { "nothing", do_nothing, load_nothing, do_nothing },
                { "jitdump", open_library, load_library, flush_library },
                { "jitdump-warm", open_library_warm, load_library, flush_library },
                { "unconnected", open_library, load_unconnected, do_nothing },
                { "checks", do_nothing, load_checks, do_nothing },
                { "writev", open_dump, load_writev, do_nothing },
                { "stdio", open_stream, load_stdio, do_nothing },
        };

        for (size_t i = 0; i < sizeof(own) / sizeof(*own); i++)
                if (strcmp(name, own[i].name) == 0)
                        return &own[i];
        if (strcmp(name, writer_ring.name) == 0)
                return &writer_ring;
        if (strcmp(name, writer_cold_ring.name) == 0)
                return &writer_cold_ring;
        if (&writer_lttng && strcmp(name, writer_lttng.name) == 0)
                return &writer_lttng;
        errx(2, "no writer is called %s", name);
}
