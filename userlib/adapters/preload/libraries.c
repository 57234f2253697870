/* SPDX-License-Identifier: MIT */
#include "libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "dotnet-jit.h"
#include "jvm.h"
#include "loaded.h"
#include "pcre2.h"
#include "php.h"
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
__attribute__((noinline)) static void follow(void *library)
{
        UNNOTICED;
        static void *_Atomic latest;
        struct link_map *map;

        if (library == RTLD_DEFAULT || library == RTLD_NEXT ||
            atomic_exchange(&latest, library) == library ||
            dlinfo(library, RTLD_DI_LINKMAP, &map) < 0)
                return;
        loaded_redirect_imports(basename(map->l_name), "dlsym", find_symbol);
        loaded_visit(php_notice_object);
        runtimes_notice_library();
}

JUMPING static void *find_symbol(void *library, const char *name)
{
        if (!hook_works)
                follow(library);

        void *stand_in = jvm_stand_in(library, name) ?: dotnet_jit_stand_in(library, name) ?: runtimes_stand_in(library, name);
        if (stand_in)
                return stand_in;
        JUMP return dlsym(library, name);
}

void libraries_watch_lookups(const char *library)
{
        UNNOTICED;

        loaded_redirect_imports(library, "dlsym", find_symbol);
}

static void notice_object(const struct loaded_object *object)
{
        UNNOTICED;

        php_notice_object(object);
        pcre2_notice_object(object);
}

/*
 * Each library's start-up code calls this hook, if anything defines it. It is the one moment
 * between a launcher's dlopen() and its dlsym(). To export either function instead would change
 * programs that have no such runtime.
 */
void on_library_start(void) __asm__("__gmon_start__") __attribute__((visibility("default")));

void on_library_start(void)
{
        /*
         * A library that needs no libc may start before it. A dlopen() would then start libc with
         * no arguments and no environment, for good. Our own start comes later, and catches up.
         */
        if (!hook_works && !environ)
                return;
        hook_works = true;

        const char *jit_loader = dotnet_jit_loader();
        if (jit_loader)
                libraries_watch_lookups(jit_loader);
        loaded_visit_new(notice_object);
        if (runtimes_notice_library())
                libraries_watch_lookups(NULL);
        if (jvm_notice_library())
                libraries_watch_lookups(NULL);
}

/* Our own start-up code has called the hook, unless -pg has taken it or the C library is musl. */
void libraries_watch(void)
{
        if (hook_works)
                return;
        loaded_visit(notice_object);
        jvm_notice_library();
        libraries_watch_lookups(NULL);
}
