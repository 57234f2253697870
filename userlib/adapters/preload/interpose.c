/* SPDX-License-Identifier: MIT */
/*
 * The C library's functions that the adapter stands in for. Each passes its call on untouched,
 * unless it concerns a runtime's dump or log, its switch, or the stacks that this needs.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "divert.h"
#include "dotnet.h"
#include "records.h"
#include "stacks.h"
#include "system.h"

struct original {
        const char *name;
        void *_Atomic function;
};

/*
 * Declares our_NAME, and libc_NAME for the function that it hides. Ours gets its symbol by a label,
 * as the headers rename some of these and define others inline.
 */
#define STAND_IN(type, name)                                                                       \
        type our_##name __asm__(#name) __attribute__((visibility("default")));                     \
        static struct original libc_##name = { #name, NULL }

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);
typedef int open_function(const char *, int, ...);
typedef FILE *fopen_function(const char *, const char *);
typedef FILE *fdopen_function(int, const char *);
typedef int setvbuf_function(FILE *, char *, int, size_t);
typedef ssize_t writev_function(int, const struct iovec *, int);
typedef int create_function(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
typedef int getattr_function(pthread_t, pthread_attr_t *);

STAND_IN(start_function, __libc_start_main);
STAND_IN(open_function, open);
STAND_IN(open_function, open64);
STAND_IN(fopen_function, fopen);
STAND_IN(fopen_function, fopen64);
STAND_IN(fdopen_function, fdopen);
STAND_IN(setvbuf_function, setvbuf);
STAND_IN(writev_function, writev);
STAND_IN(create_function, pthread_create);
STAND_IN(getattr_function, pthread_getattr_np);
char *our_strdup(const char *text) __asm__("strdup") __attribute__((visibility("default")));

/*
 * All at once and early: dlsym() frees the program's dlerror(), waits for a dlopen() in another
 * thread, and must not be called in a signal handler.
 */
__attribute__((constructor)) static void find_originals(void)
{
        struct original *all[] = {
                &libc___libc_start_main,
                &libc_open,
                &libc_open64,
                &libc_fopen,
                &libc_fopen64,
                &libc_fdopen,
                &libc_setvbuf,
                &libc_writev,
                &libc_pthread_create,
                &libc_pthread_getattr_np,
                NULL,
        };

        for (struct original **it = all; *it; it++)
                if (!load_relaxed(&(*it)->function))
                        store_relaxed(&(*it)->function, dlsym(RTLD_NEXT, (*it)->name));
}

/* Other libraries' constructors may run before ours. */
static void *original(struct original *which)
{
        if (!load_relaxed(&which->function))
                find_originals();
        return load_relaxed(&which->function);
}

static main_function *program_main;
static struct command program_command;

static int call_main(void)
{
        return program_main(program_command.argc, program_command.argv, environ);
}

/* Unlike a constructor, this can give the program other arguments. */
static int enter_main(int argc, char **argv, char **environment)
{
        program_command = (struct command){ argc, argv };
        runtimes_switch_on(&program_command);
        stacks_run_main(call_main);

        /* As a jump, this keeps us out of the program's call stacks. */
        return call_main();
}

int our___libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                          void *loader_fini, void *stack_end)
{
        program_main = main;
        return ((start_function *)original(&libc___libc_start_main))(enter_main, argc, argv, init,
                                                                     fini, loader_fini, stack_end);
}

static int open_as(struct original *which, const char *path, int flags, va_list rest)
{
        bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
        runtimes_notice(path);
        int fd = flags & O_CREAT ? divert(path) : NOT_DIVERTED;

        return fd != NOT_DIVERTED ? fd : ((open_function *)original(which))(path, flags, mode);
}

int our_open(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(&libc_open, path, flags, rest);
        va_end(rest);
        return fd;
}

int our_open64(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(&libc_open64, path, flags, rest);
        va_end(rest);
        return fd;
}

static FILE *fopen_as(struct original *which, const char *path, const char *mode)
{
        runtimes_notice(path);
        FILE *log = mode[0] == 'a' ? runtimes_open_log(path) : NULL;

        if (log)
                return log;

        int fd = mode[0] == 'w' ? divert(path) : NOT_DIVERTED;

        if (fd == NOT_DIVERTED)
                return ((fopen_function *)original(which))(path, mode);
        return fd < 0 ? NULL : ((fdopen_function *)original(&libc_fdopen))(fd, mode);
}

FILE *our_fopen(const char *path, const char *mode)
{
        return fopen_as(&libc_fopen, path, mode);
}

FILE *our_fopen64(const char *path, const char *mode)
{
        return fopen_as(&libc_fopen64, path, mode);
}

FILE *our_fdopen(int fd, const char *mode)
{
        const struct runtime *runtime = divert_owner(fd);
        FILE *stream = runtime && runtime->never_flushes ? records_open(fd, divert_again) : NULL;

        return stream ?: ((fdopen_function *)original(&libc_fdopen))(fd, mode);
}

int our_setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
        if (records_owns(stream) && mode != _IONBF)
                return 0;
        return ((setvbuf_function *)original(&libc_setvbuf))(stream, buffer, mode, size);
}

ssize_t our_writev(int fd, const struct iovec *parts, int n_parts)
{
        const struct runtime *runtime = divert_owner(fd);

        if (runtime && runtime->write_record)
                return runtime->write_record(fd, parts, n_parts);
        return ((writev_function *)original(&libc_writev))(fd, parts, n_parts);
}

char *our_strdup(const char *text)
{
        /* Another caller might free its copy before we restore it. */
        if (command_is_lent(text) && dotnet_holds(__builtin_return_address(0)))
                return command_copy_lent(text);

        size_t size = strlen(text) + 1;
        char *copy = malloc(size);
        return copy ? memcpy(copy, text, size) : NULL;
}

int our_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                       void *argument)
{
        create_function *create = original(&libc_pthread_create);
        pthread_attr_t deep;

        if (stacks_deepen_thread(attributes, &deep) && create(thread, &deep, start, argument) == 0)
                return 0;
        return create(thread, attributes, start, argument);
}

int our_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
        int error = ((getattr_function *)original(&libc_pthread_getattr_np))(thread, attributes);

        if (error == 0)
                stacks_describe(thread, attributes);
        return error;
}
