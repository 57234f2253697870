/* SPDX-License-Identifier: MIT */
#pragma once

#include <dlfcn.h>
#include <string.h>

#include "libc.h"

/*
 * The function that an adapter's own of this name hides. From 1.2.4 on, musl has no large-file
 * names, and its loader binds them to the plain ones.
 */
static inline void *libc_find_next(const char *name)
{
        const char *suffix = LIBC_IS_MUSL ? strstr(name, "64") : NULL;
        char plain[32] = "";

        return dlsym(RTLD_NEXT, suffix ? memcpy(plain, name, (size_t)(suffix - name)) : name);
}
