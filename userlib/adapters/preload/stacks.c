/* SPDX-License-Identifier: MIT */
#include "stacks.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)

/* Four million of CPython's calls. The address space has room for 30,000 such threads. */
#define DEEP_SIZE_MAX (sizeof(void *) == 8 ? 4096 * MIB : 64 * MIB)
#define GUARD_SIZE MIB

/* Under a limit on address space, the stacks must leave most of it to the program. */
#define SHARE_OF_LIMIT 64
#define THREADS_UNDER_LIMIT 7

static size_t deep_size; /* 0 unless they are asked for */
static _Atomic int64_t n_threads_left = INT64_MAX;

/* A higher RLIMIT_STACK would show, pass to children, and come too late for the memory's layout. */
static struct {
        pthread_t thread;
        char *base;
        int (*function)(void);
} main_stack;

static uint64_t smaller(uint64_t a, uint64_t b)
{
        return a < b ? a : b;
}

static uint64_t limit_of(int resource)
{
        struct rlimit limit;

        getrlimit(resource, &limit);
        return limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

/* Then address space that is never used counts against the whole machine. */
static bool is_overcommit_off(void)
{
        int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
        char mode;

        if (fd < 0)
                return false;

        bool off = read(fd, &mode, 1) == 1 && mode == '2';
        close(fd);
        return off;
}

void stacks_deepen(void)
{
        /* The kernel refuses a thread's stack that is larger than the memory. */
        uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
        uint64_t limit = smaller(smaller(limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA)),
                                 is_overcommit_off() ? memory : UINT64_MAX);
        uint64_t share = limit / SHARE_OF_LIMIT;

        if (limit != UINT64_MAX)
                n_threads_left = THREADS_UNDER_LIMIT;
        deep_size = (size_t)(smaller(DEEP_SIZE_MAX, smaller(memory / 2, share)) / MIB * MIB);
        if (deep_size <= limit_of(RLIMIT_STACK))
                return;

        char *guard = mmap(NULL, GUARD_SIZE + deep_size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (guard == MAP_FAILED)
                return;
        mprotect(guard, GUARD_SIZE, PROT_NONE);
        main_stack.thread = pthread_self();
        main_stack.base = guard + GUARD_SIZE;
}

static void run_and_exit(void)
{
        exit(main_stack.function());
}

void stacks_run_main(int (*function)(void))
{
        static ucontext_t context;

        if (!main_stack.base)
                return;
        main_stack.function = function;
        getcontext(&context);
        context.uc_stack = (stack_t){ .ss_sp = main_stack.base, .ss_size = deep_size };
        makecontext(&context, run_and_exit, 0);
        setcontext(&context);
}

void stacks_describe(pthread_t thread, pthread_attr_t *attributes)
{
        if (main_stack.base && pthread_equal(thread, main_stack.thread))
                pthread_attr_setstack(attributes, main_stack.base, deep_size);
}

/* Where none is set, glibc gives one that ends at address 0. */
static bool has_own_stack(const pthread_attr_t *attributes)
{
        void *base;
        size_t size;

        return pthread_attr_getstack(attributes, &base, &size) == 0 && (uintptr_t)base + size != 0;
}

bool stacks_deepen_thread(const pthread_attr_t *given, pthread_attr_t *ret_deep)
{
        size_t size;

        if (deep_size == 0 || (given && has_own_stack(given)))
                return false;
        if (given)
                *ret_deep = *given;
        else
                pthread_attr_init(ret_deep);
        pthread_attr_getstacksize(ret_deep, &size);
        return size < deep_size && n_threads_left-- > 0 &&
               pthread_attr_setstacksize(ret_deep, deep_size) == 0;
}
