/* SPDX-License-Identifier: MIT */
#include "libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "adapters/libc/libc.h"
#include "loaded.h"
#include "runtimes.h"
#include "system.h"

/* dlsym() goes by its caller's address, so the last call must be a jump at any -O level. */
#ifdef __clang__
#define JUMPING
#define JUMP __attribute__((musttail))
#else
#define JUMPING __attribute__((optimize("O2")))
#define JUMP
#endif

static atomic_bool hook_works;

static void *find_symbol(void *library, const char *name);

/* Without the hook, a library shows only when something is looked up in it. */
static NOINLINE void follow(void *library)
{
        UNNOTICED;
        static void *_Atomic latest;
        struct link_map *map;

        if (library == RTLD_DEFAULT || library == RTLD_NEXT ||
            atomic_exchange(&latest, library) == library ||
            dlinfo(library, RTLD_DI_LINKMAP, &map) < 0)
                return;
        loaded_redirect_imports(basename(map->l_name), "dlsym", find_symbol);
        loaded_visit(runtimes_notice_running_object);
        runtimes_notice_library();
}

JUMPING static void *find_symbol(void *library, const char *name)
{
        if (!hook_works)
                follow(library);

        void *stand_in = runtimes_stand_in(library, name);
        if (stand_in)
                return stand_in;
        JUMP return dlsym(library, name);
}

void libraries_watch_lookups(const char *library)
{
        UNNOTICED;

        loaded_redirect_imports(library, "dlsym", find_symbol);
}

void libraries_on_start(void)
{
        /* There, only a stray library that was built for glibc calls the hook. */
        if (LIBC_IS_MUSL)
                return;

        /*
         * A library that needs no libc may start before it. A dlopen() would then start libc with
         * no arguments and no environment, for good. Our own start comes later, and catches up.
         */
        if (!hook_works && !environ)
                return;
        hook_works = true;

        loaded_visit_new(runtimes_notice_object);
        if (runtimes_notice_library())
                libraries_watch_lookups(NULL);
        runtimes_watch_libraries();
}

/* Our own start-up code has called the hook, unless -pg has taken it or the C library is musl. */
void libraries_watch(void)
{
        if (hook_works)
                return;
        loaded_visit(runtimes_notice_object);
        runtimes_watch_libraries();
        libraries_watch_lookups(NULL);
}
