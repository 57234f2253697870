/* SPDX-License-Identifier: MIT */
/*
 * The C library's functions that the adapter stands in for. Each passes its call on untouched,
 * unless it concerns a runtime's dump, map or log, its marker, its switch, or the stacks that this
 * needs. Some are also the occasions on which we look for the daemon.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "adapters/libc/next.h"
#include "adapters/on-write.h"
#include "adapters/runtimes.h"
#include "daemon.h"
#include "divert.h"
#include "dotnet.h"
#include "libraries.h"
#include "llvm-writer.h"
#include "map-audit.h"
#include "map-stream.h"
#include "perf-map.h"
#include "records.h"
#include "report.h"
#include "spool.h"
#include "stacks.h"
#include "system.h"

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *, int, char **, void *, void *, void *, void *);
typedef int open_function(const char *, int, ...);
typedef int openat_function(int, const char *, int, ...);
typedef FILE *fopen_function(const char *, const char *);
typedef FILE *freopen_function(const char *, const char *, FILE *);
typedef FILE *fdopen_function(int, const char *);
typedef int setvbuf_function(FILE *, char *, int, size_t);
typedef int fileno_function(FILE *);
typedef int mkdir_function(const char *, mode_t);
typedef ssize_t write_function(int, const void *, size_t);
typedef void exit_function(int);
typedef ssize_t writev_function(int, const struct iovec *, int);
typedef int getattr_function(pthread_t, pthread_attr_t *);
typedef int setrlimit_function(int resource, const void *limit);
typedef int prlimit_function(pid_t, int resource, const void *limit, void *ret_earlier);
typedef int set_id_function(id_t);
typedef int set_2_ids_function(id_t, id_t);
typedef int set_3_ids_function(id_t, id_t, id_t);

#define STAND_INS(X)                                                                               \
        X(start_function, __libc_start_main)                                                       \
        X(open_function, open)                                                                     \
        X(open_function, open64)                                                                   \
        X(openat_function, openat)                                                                 \
        X(openat_function, openat64)                                                               \
        X(fopen_function, fopen)                                                                   \
        X(fopen_function, fopen64)                                                                 \
        X(freopen_function, freopen)                                                               \
        X(freopen_function, freopen64)                                                             \
        X(fdopen_function, fdopen)                                                                 \
        X(setvbuf_function, setvbuf)                                                               \
        X(fileno_function, fileno)                                                                 \
        X(fileno_function, fileno_unlocked)                                                        \
        X(mkdir_function, mkdir)                                                                   \
        X(write_function, write)                                                                   \
        X(writev_function, writev)                                                                 \
        X(exit_function, _Exit)                                                                    \
        X(exit_function, _exit)                                                                    \
        X(create_function, pthread_create)                                                         \
        X(getattr_function, pthread_getattr_np)                                                    \
        X(setrlimit_function, setrlimit64)                                                         \
        X(prlimit_function, prlimit64)                                                             \
        X(set_id_function, setuid)                                                                 \
        X(set_id_function, setgid)                                                                 \
        X(set_2_ids_function, setreuid)                                                            \
        X(set_2_ids_function, setregid)                                                            \
        X(set_3_ids_function, setresuid)                                                           \
        X(set_3_ids_function, setresgid)

/*
 * Declares our_NAME, and libc_NAME for the function that it hides. Ours gets its symbol by a label,
 * as the headers rename some of these and define others inline.
 */
#define DECLARE_STAND_IN(type, name)                                                               \
        type our_##name __asm__(#name) __attribute__((visibility("default")));                     \
        static type *_Atomic libc_##name;

STAND_INS(DECLARE_STAND_IN)
char *our_strdup(const char *text) __asm__("strdup") __attribute__((visibility("default")));

#define DECLARE(name) extern const struct runtime preload_##name;
#define ROW(name) &preload_##name,

STOCK_RUNTIMES(DECLARE)

static const struct runtime *const runtimes[] = { STOCK_RUNTIMES(ROW) };

/*
 * All at once and early: dlsym() frees the program's dlerror(), waits for a dlopen() in another
 * thread, and must not be called in a signal handler.
 */
__attribute__((constructor)) static void set_up(void)
{
        runtimes_init(runtimes);
#define FIND(type, name)                                                                           \
        store_relaxed(&libc_##name, load_relaxed(&libc_##name) ?: (type *)libc_find_next(#name));
        STAND_INS(FIND)
}

/* Other libraries' constructors may run before ours. */
#define LIBC(name) (load_relaxed(&libc_##name) ?: (set_up(), load_relaxed(&libc_##name)))

/*
 * Each library's start-up code calls this hook, if anything defines it. It is the one moment
 * between a launcher's dlopen() and its dlsym(). To export either function instead would change
 * programs that have no such runtime.
 */
void on_library_start(void) __asm__("__gmon_start__") __attribute__((visibility("default")));

void on_library_start(void)
{
        runtimes_init(runtimes);
        libraries_on_start();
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
        libraries_watch();
        runtimes_switch_on(&program_command);
        stacks_run_main(call_main);

        /* As a jump, this keeps us out of the program's call stacks. */
        return call_main();
}

int our___libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                          void *loader_fini, void *stack_end)
{
        program_main = main;
        return LIBC(__libc_start_main)(enter_main, argc, argv, init, fini, loader_fini, stack_end);
}

static int open_as(open_function *libc_function, const char *path, int flags, va_list rest)
{
        mode_t mode = open_takes_mode(flags) ? va_arg(rest, mode_t) : 0;
        runtimes_notice(path);
        int fd = flags & O_CREAT ? divert(path) : NOT_DIVERTED;

        if (fd != NOT_DIVERTED)
                return fd;

        if ((flags & O_ACCMODE) == O_RDONLY || !perf_map_is_own(path))
                return libc_function(path, flags, mode);

        perf_map_before_open();
        fd = libc_function(path, flags, mode);
        if (fd >= 0) {
                map_audit_begin(path, fd);
                perf_map_follow(fd);
        }
        return fd;
}

int our_open(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(LIBC(open), path, flags, rest);
        va_end(rest);
        return fd;
}

int our_open64(const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = open_as(LIBC(open64), path, flags, rest);
        va_end(rest);
        return fd;
}

/* A map's path is absolute, so the directory does not matter. */
static int openat_as(openat_function *libc_function, int directory, const char *path, int flags,
                     va_list rest)
{
        if (perf_map_is_own(path))
                return open_as(LIBC(open64), path, flags, rest);

        mode_t mode = open_takes_mode(flags) ? va_arg(rest, mode_t) : 0;
        return libc_function(directory, path, flags, mode);
}

int our_openat(int directory, const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = openat_as(LIBC(openat), directory, path, flags, rest);
        va_end(rest);
        return fd;
}

int our_openat64(int directory, const char *path, int flags, ...)
{
        va_list rest;

        va_start(rest, flags);
        int fd = openat_as(LIBC(openat64), directory, path, flags, rest);
        va_end(rest);
        return fd;
}

static FILE *fopen_as(fopen_function *libc_function, const char *path, const char *mode)
{
        runtimes_notice(path);
        FILE *log = mode[0] == 'a' ? runtimes_open_log(path) : NULL;

        if (log)
                return log;
        if ((mode[0] == 'w' || mode[0] == 'a') && perf_map_is_own(path))
                return map_stream_open(path, mode);

        int fd = mode[0] == 'w' ? divert(path) : NOT_DIVERTED;

        if (fd == NOT_DIVERTED)
                return libc_function(path, mode);
        return fd < 0 ? NULL : our_fdopen(fd, mode);
}

FILE *our_fopen(const char *path, const char *mode)
{
        return fopen_as(LIBC(fopen), path, mode);
}

FILE *our_fopen64(const char *path, const char *mode)
{
        return fopen_as(LIBC(fopen64), path, mode);
}

static FILE *freopen_as(freopen_function *libc_function, const char *path, const char *mode,
                        FILE *stream)
{
        if (map_stream_descriptor(stream) >= 0)
                return map_stream_reopen(path, mode, stream);
        return libc_function(path, mode, stream);
}

FILE *our_freopen(const char *path, const char *mode, FILE *stream)
{
        return freopen_as(LIBC(freopen), path, mode, stream);
}

FILE *our_freopen64(const char *path, const char *mode, FILE *stream)
{
        return freopen_as(LIBC(freopen64), path, mode, stream);
}

FILE *our_fdopen(int fd, const char *mode)
{
        FILE *stream = spool_owns(fd)      ? divert_open_stream(fd)
                       : perf_map_owns(fd) ? map_stream_fdopen(fd, mode)
                                           : NULL;

        return stream ?: LIBC(fdopen)(fd, mode);
}

int our_setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
        if (divert_forbids_buffer(stream) && mode != _IONBF)
                return 0;
        if (map_stream_descriptor(stream) >= 0 && mode == _IOFBF)
                return 0;
        return LIBC(setvbuf)(stream, buffer, mode, size);
}

/* Erlang maps its marker by this. */
static int fileno_as(fileno_function *libc_function, FILE *stream)
{
        int fd = records_descriptor(stream);

        if (fd < 0)
                fd = map_stream_descriptor(stream);
        return fd >= 0 ? fd : libc_function(stream);
}

int our_fileno(FILE *stream)
{
        return fileno_as(LIBC(fileno), stream);
}

int our_fileno_unlocked(FILE *stream)
{
        return fileno_as(LIBC(fileno_unlocked), stream);
}

static void tend_connections(enum daemon_occasion occasion)
{
        daemon_tend(occasion);
        report_tend(occasion);
}

int our_mkdir(const char *path, mode_t mode)
{
        if (llvm_writer_can_spare(path))
                return 0;
        return LIBC(mkdir)(path, mode);
}

static void (*_Atomic other_adapter)(void);

void jitdump_preload_on_write(void (*tend)(void))
{
        store_relaxed(&other_adapter, tend);
}

static void look_in_passing(void)
{
        void (*tend)(void) = load_relaxed(&other_adapter);

        tend_connections(DAEMON_IN_PASSING);
        if (tend)
                tend();
}

/* Apart, so that our_write() has no local whose address is taken, and can end in a jump. */
static NOINLINE ssize_t write_dump(const void *data, size_t size)
{
        return records_write(&(struct iovec){ (void *)data, size }, 1);
}

static NOINLINE ssize_t write_map(int fd, const void *data, size_t size)
{
        return perf_map_write(fd, &(struct iovec){ (void *)data, size }, 1);
}

ssize_t our_write(int fd, const void *data, size_t size)
{
        if (spool_owns(fd))
                return write_dump(data, size);
        if (perf_map_owns(fd))
                return write_map(fd, data, size);
        look_in_passing();
        return LIBC(write)(fd, data, size);
}

ssize_t our_writev(int fd, const struct iovec *parts, int n_parts)
{
        ssize_t size = divert_record(fd, parts, n_parts);

        if (size > 0)
                return size;
        if (spool_owns(fd))
                return records_write(parts, n_parts);
        if (perf_map_owns(fd))
                return perf_map_write(fd, parts, n_parts);
        look_in_passing();
        return LIBC(writev)(fd, parts, n_parts);
}

__attribute__((destructor)) static void before_exit(void)
{
        tend_connections(DAEMON_LAST_CHANCE);
        perf_map_at_exit();
}

void our__exit(int status)
{
        before_exit();
        LIBC(_exit)(status);
}

void our__Exit(int status)
{
        before_exit();
        LIBC(_Exit)(status);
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
        create_function *create = LIBC(pthread_create);

        if (stacks_create_thread(create, thread, attributes, start, argument))
                return 0;
        return create(thread, attributes, start, argument);
}

int our_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
        int error = LIBC(pthread_getattr_np)(thread, attributes);

        if (error == 0)
                stacks_describe(thread, attributes);
        return error;
}

/* CPython calls these two by their large-file names on every architecture. */
int our_setrlimit64(int resource, const void *limit)
{
        int r = LIBC(setrlimit64)(resource, limit);

        stacks_follow_limits();
        return r;
}

int our_prlimit64(pid_t pid, int resource, const void *limit, void *ret_earlier)
{
        int r = LIBC(prlimit64)(pid, resource, limit, ret_earlier);

        stacks_follow_limits();
        return r;
}

/* Not for seteuid(), which a server may call for each request. */
static int after_setting_ids(int result)
{
        if (result == 0)
                tend_connections(DAEMON_NEW_CREDENTIALS);
        return result;
}

int our_setuid(id_t id)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setuid)(id));
}

int our_setgid(id_t id)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setgid)(id));
}

int our_setreuid(id_t real, id_t effective)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setreuid)(real, effective));
}

int our_setregid(id_t real, id_t effective)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setregid)(real, effective));
}

int our_setresuid(id_t real, id_t effective, id_t saved)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setresuid)(real, effective, saved));
}

int our_setresgid(id_t real, id_t effective, id_t saved)
{
        tend_connections(DAEMON_OLD_CREDENTIALS);
        return after_setting_ids(LIBC(setresgid)(real, effective, saved));
}
