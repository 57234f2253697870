/* SPDX-License-Identifier: MIT */
/* What the adapters call, and glibc 2.17 or musl 1.1.20 lacks. No adapter exports these. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "system.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

pid_t gettid(void)
{
        return (pid_t)syscall(SYS_gettid);
}

int memfd_create(const char *name, unsigned flags)
{
        return (int)syscall(SYS_memfd_create, name, flags);
}

void *reallocarray(void *array, size_t count, size_t size)
{
        if (!__builtin_mul_overflow(count, size, &size))
                return realloc(array, size);
        errno = ENOMEM;
        return NULL;
}

/* If the time of day is set meanwhile, the wait is that much shorter or longer. */
int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
        uint64_t end = (uint64_t)deadline->tv_sec * NS_PER_S + (uint64_t)deadline->tv_nsec -
                       clock_ns(clock) + clock_ns(CLOCK_REALTIME);

        return sem_timedwait(
                semaphore, &(struct timespec){ (time_t)(end / NS_PER_S), (long)(end % NS_PER_S) });
}

#ifdef __GLIBC__

/*
 * Callers get these under their large-file names. The plain ones are glibc's own, from 2.33 on, and
 * are preferred since a seccomp filter may allow only the system calls that glibc picks.
 */
__attribute__((weak)) int libc_fstat(int, struct stat *) __asm__("fstat");
__attribute__((weak)) int libc_stat(const char *, struct stat *) __asm__("stat");

int fstat(int fd, struct stat *ret_status)
{
        return libc_fstat ? libc_fstat(fd, ret_status) : (int)syscall(SYS_fstat, fd, ret_status);
}

int stat(const char *path, struct stat *ret_status)
{
        return libc_stat ? libc_stat(path, ret_status)
                         : (int)syscall(SYS_newfstatat, AT_FDCWD, path, ret_status, 0);
}

/* The same for fcntl(), whose large-file name came in 2.28. */
int libc_fcntl(int, int, ...) __asm__("fcntl");

int fcntl(int fd, int command, ...)
{
        va_list rest;

        va_start(rest, command);
        void *argument = va_arg(rest, void *);
        va_end(rest);
        return libc_fcntl(fd, command, argument);
}

/* Only `arena`, and that only up to 4 GiB. */
struct mallinfo2 mallinfo2(void)
{
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
        return (struct mallinfo2){ .arena = (unsigned)mallinfo().arena };
}

#else

char *secure_getenv(const char *name)
{
        return getauxval(AT_SECURE) ? NULL : getenv(name);
}

#endif

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
