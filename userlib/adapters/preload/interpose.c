/* SPDX-License-Identifier: MIT */
/*
 * The C library's functions that the adapter stands in for. Each passes its call on untouched,
 * unless it concerns a runtime's dump or log.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "divert.h"
#include "dotnet-log.h"
#include "records.h"
#include "system.h"

/* By label, as the headers rename some of these and define others inline. */
#define STANDS_IN_FOR(name) __asm__(#name) __attribute__((visibility("default")))

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);
typedef int open_function(const char *, int, ...);
typedef FILE *fopen_function(const char *, const char *);
typedef FILE *fdopen_function(int, const char *);
typedef int setvbuf_function(FILE *, char *, int, size_t);
typedef ssize_t writev_function(int, const struct iovec *, int);

start_function preload_start STANDS_IN_FOR(__libc_start_main);
open_function preload_open STANDS_IN_FOR(open);
open_function preload_open64 STANDS_IN_FOR(open64);
fopen_function preload_fopen STANDS_IN_FOR(fopen);
fopen_function preload_fopen64 STANDS_IN_FOR(fopen64);
fdopen_function preload_fdopen STANDS_IN_FOR(fdopen);
setvbuf_function preload_setvbuf STANDS_IN_FOR(setvbuf);
writev_function preload_writev STANDS_IN_FOR(writev);

enum original {
        START,
        OPEN,
        OPEN64,
        FOPEN,
        FOPEN64,
        FDOPEN,
        SETVBUF,
        WRITEV,
        ORIGINAL_COUNT
};

static void *original(enum original which)
{
        static const char *const names[ORIGINAL_COUNT] = {
                "__libc_start_main", "open",   "open64",  "fopen",
                "fopen64",           "fdopen", "setvbuf", "writev",
        };
        static void *_Atomic found[ORIGINAL_COUNT];

        if (!load_relaxed(&found[which]))
                store_relaxed(&found[which], dlsym(RTLD_NEXT, names[which]));
        return load_relaxed(&found[which]);
}

static main_function *program_main;

/* Unlike a constructor, this can give the program other arguments. */
static int enter_main(int argc, char **argv, char **environment)
{
        /* Static, so that the last call can be a jump and keep us out of the program's stacks. */
        static struct command command;

        command = (struct command){ argc, argv };
        runtimes_switch_on(&command);
        return program_main(command.argc, command.argv, environ);
}

int preload_start(main_function *main, int argc, char **argv, void *init, void *fini,
                  void *loader_fini, void *stack_end)
{
        /* Now, since a signal handler may call these but not dlsym(). */
        original(OPEN);
        original(OPEN64);
        original(WRITEV);

        program_main = main;
        return ((start_function *)original(START))(enter_main, argc, argv, init, fini, loader_fini,
                                                   stack_end);
}

static int open_as(enum original which, const char *path, int flags, va_list rest)
{
        bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
        runtimes_notice(path);
        int fd = flags & O_CREAT ? divert(path) : NOT_DIVERTED;

        return fd != NOT_DIVERTED ? fd : ((open_function *)original(which))(path, flags, mode);
}

int preload_open(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(OPEN, path, flags, rest);
        va_end(rest);
        return fd;
}

int preload_open64(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(OPEN64, path, flags, rest);
        va_end(rest);
        return fd;
}

static FILE *fopen_as(enum original which, const char *path, const char *mode)
{
        runtimes_notice(path);
        FILE *jit_log = mode[0] == 'a' ? dotnet_log_open(path) : NULL;

        if (jit_log)
                return jit_log;

        int fd = mode[0] == 'w' ? divert(path) : NOT_DIVERTED;

        if (fd == NOT_DIVERTED)
                return ((fopen_function *)original(which))(path, mode);
        return fd < 0 ? NULL : ((fdopen_function *)original(FDOPEN))(fd, mode);
}

FILE *preload_fopen(const char *path, const char *mode)
{
        return fopen_as(FOPEN, path, mode);
}

FILE *preload_fopen64(const char *path, const char *mode)
{
        return fopen_as(FOPEN64, path, mode);
}

FILE *preload_fdopen(int fd, const char *mode)
{
        const struct runtime *runtime = divert_owner(fd);
        FILE *stream = runtime && runtime->never_flushes ? records_open(fd, divert_again) : NULL;

        return stream ?: ((fdopen_function *)original(FDOPEN))(fd, mode);
}

int preload_setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
        if (records_owns(stream) && mode != _IONBF)
                return 0;
        return ((setvbuf_function *)original(SETVBUF))(stream, buffer, mode, size);
}

ssize_t preload_writev(int fd, const struct iovec *parts, int n_parts)
{
        const struct runtime *runtime = divert_owner(fd);

        if (runtime && runtime->write_record)
                return runtime->write_record(fd, parts, n_parts);
        return ((writev_function *)original(WRITEV))(fd, parts, n_parts);
}
