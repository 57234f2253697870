/* SPDX-License-Identifier: MIT */
/* Comes before each source file of an adapter, to even out the C libraries' headers. */
#pragma once

#include <features.h>

#ifdef __GLIBC__

/* From 2.38 on, these would turn strtol() and sscanf() into new symbols, which also read "0b". */
#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0

#else

#include <errno.h>
#include <libgen.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>

/* musl has only the basename() of POSIX, which writes to its argument. */
static inline char *gnu_basename(const char *path)
{
        const char *slash = strrchr(path, '/');

        return (char *)(slash ? slash + 1 : path);
}
#define basename gnu_basename

#define TEMP_FAILURE_RETRY(call)                                                                   \
        ({                                                                                         \
                long result_;                                                                      \
                while ((result_ = (long)(call)) == -1 && errno == EINTR)                           \
                        ;                                                                          \
                result_;                                                                           \
        })

/* A pattern that needs it matches nothing. */
#define FNM_EXTMATCH 0

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline);

struct mallinfo2 {
        size_t arena;
};

static inline struct mallinfo2 mallinfo2(void)
{
        return (struct mallinfo2){ 0 };
}

/* musl declares these but lacks them, so no path that runs there may call them. */
#pragma weak getcontext
#pragma weak makecontext
#pragma weak setcontext

#endif
