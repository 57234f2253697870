/* SPDX-License-Identifier: MIT */
/* Scope cleanup: a function returns at its first failure, and what it holds is released. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines `destructor##p` for CLEANUP(), on a pointer of this type that may be NULL. */
#define DEFINE_CLEANUP(type, destructor)                                                           \
        static inline void destructor##p(type *pointer)                                            \
        {                                                                                          \
                if (*pointer)                                                                      \
                        destructor(*pointer);                                                      \
        }

/* Takes a pointer out of its scope's care. */
#define STEAL(pointer)                                                                             \
        ({                                                                                         \
                __typeof__(pointer) stolen_ = (pointer);                                           \
                (pointer) = NULL;                                                                  \
                stolen_;                                                                           \
        })

static inline int steal_fd(int *fd)
{
        int stolen = *fd;

        *fd = -1;
        return stolen;
}

static inline void closep(int *fd)
{
        if (*fd >= 0)
                close(steal_fd(fd));
}

static inline void freep(void *pointer)
{
        free(*(void **)pointer);
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)
