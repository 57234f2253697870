/* SPDX-License-Identifier: MIT */
#include "stacks.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#include "memory-limit.h"
#include "system.h"

#define MIB (UINT64_C(1) << 20)

/* Four million of CPython's calls. The address space has room for 30,000 such threads. */
#define DEEP_SIZE_MAX (sizeof(void *) == 8 ? 4096 * MIB : 64 * MIB)
#define GUARD_SIZE MIB

/* Under a limit on address space, the stacks must leave most of it to the program. */
#define SHARE_OF_LIMIT 64
#define THREADS_UNDER_LIMIT 7

/* An endless recursion fills its stack, and must end before the cgroup's OOM killer comes. */
#define SHARE_OF_CGROUP 4

static _Atomic size_t deep_size; /* of a new thread */
static _Atomic bool is_limited;
static void (*on_main_shrunk)(void); /* NULL unless deep stacks are asked for */

/* Under a limit, a thread with a deep stack holds one of these until it ends. */
static struct seat {
        _Atomic bool taken;
        void *(*start)(void *);
        void *argument;
} seats[THREADS_UNDER_LIMIT];
static pthread_key_t seat_key;

/* A higher RLIMIT_STACK would show, pass to children, and come too late for the memory's layout. */
static struct {
        pthread_t thread;
        char *base;
        size_t size;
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

static void share_out(uint64_t limit)
{
        if (limit != UINT64_MAX)
                is_limited = true;
        deep_size = (size_t)(smaller(deep_size, limit / SHARE_OF_LIMIT) / MIB * MIB);
}

static uint64_t limit_on_mappings(void)
{
        return smaller(limit_of(RLIMIT_AS), limit_of(RLIMIT_DATA));
}

static void leave_seat(void *seat)
{
        ((struct seat *)seat)->taken = false;
}

/* Only the thread that forked lives on in a child. */
static void free_others_seats(void)
{
        for (struct seat *seat = seats; seat < seats + N_ELEMENTS(seats); seat++)
                if (seat != pthread_getspecific(seat_key))
                        leave_seat(seat);
}

void stacks_deepen(void (*on_shrunk)(void))
{
        /* The kernel refuses a thread's stack that is larger than the memory. */
        uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

        if (pthread_key_create(&seat_key, leave_seat) != 0)
                return;
        pthread_atfork(NULL, NULL, free_others_seats);
        on_main_shrunk = on_shrunk;
        deep_size = (size_t)smaller(
                DEEP_SIZE_MAX, smaller(memory / 2, memory_limit_of_cgroup() / SHARE_OF_CGROUP));
        share_out(smaller(limit_on_mappings(), is_overcommit_off() ? memory : UINT64_MAX));
        if (deep_size <= limit_of(RLIMIT_STACK))
                return;

        char *guard = mmap(NULL, GUARD_SIZE + deep_size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (guard == MAP_FAILED)
                return;
        mprotect(guard, GUARD_SIZE, PROT_NONE);
        main_stack.thread = pthread_self();
        main_stack.base = guard + GUARD_SIZE;
        main_stack.size = deep_size;
}

/* Only the main thread knows how much of its stack is in use. */
static void shrink_main(size_t size)
{
        char *top = main_stack.base + main_stack.size;
        uintptr_t used = (uintptr_t)top - (uintptr_t)__builtin_frame_address(0);

        if (size >= main_stack.size || used > size / 2 ||
            mprotect(top - size - GUARD_SIZE, GUARD_SIZE, PROT_NONE) < 0)
                return;
        munmap(main_stack.base - GUARD_SIZE, main_stack.size - size);
        main_stack.base = top - size;
        main_stack.size = size;
        on_main_shrunk();
}

void stacks_follow_limits(void)
{
        if (!on_main_shrunk)
                return;

        UNNOTICED;
        share_out(limit_on_mappings());
        if (main_stack.base && pthread_equal(pthread_self(), main_stack.thread)) {
                uint64_t usual = smaller(limit_of(RLIMIT_STACK), main_stack.size) + MIB - 1;

                shrink_main(deep_size > usual ? deep_size : (size_t)(usual / MIB * MIB));
        }
}

/* Nothing has called this, and unwinders are told so, as by _start. */
static void run_and_exit(void)
{
#if defined(__x86_64__) && defined(__GCC_HAVE_DWARF2_CFI_ASM)
        __asm__ volatile(".cfi_undefined rip" ::: "memory");
#endif
        exit(main_stack.function());
}

void stacks_run_main(int (*function)(void))
{
        static ucontext_t context;

        if (!main_stack.base)
                return;
        main_stack.function = function;
        getcontext(&context);
        context.uc_stack = (stack_t){ .ss_sp = main_stack.base, .ss_size = main_stack.size };
        makecontext(&context, run_and_exit, 0);
        setcontext(&context);
}

void stacks_describe(pthread_t thread, pthread_attr_t *attributes)
{
        if (main_stack.base && pthread_equal(thread, main_stack.thread))
                pthread_attr_setstack(attributes, main_stack.base, main_stack.size);
}

/* Where none is set, glibc gives one that ends at address 0. */
static bool has_own_stack(const pthread_attr_t *attributes)
{
        void *base;
        size_t size;

        return pthread_attr_getstack(attributes, &base, &size) == 0 && (uintptr_t)base + size != 0;
}

/* The copy is not to be destroyed. */
static bool deepen_attributes(const pthread_attr_t *given, pthread_attr_t *ret_deep)
{
        size_t size, wanted = deep_size;

        if (wanted == 0 || (given && has_own_stack(given)))
                return false;
        if (given)
                *ret_deep = *given;
        else
                pthread_attr_init(ret_deep);
        pthread_attr_getstacksize(ret_deep, &size);
        return size < wanted && pthread_attr_setstacksize(ret_deep, wanted) == 0;
}

static void *start_seated(void *argument)
{
        struct seat *seat = argument;

        pthread_setspecific(seat_key, seat);
        return seat->start(seat->argument);
}

bool stacks_create_thread(create_function *create, pthread_t *thread, const pthread_attr_t *given,
                          void *(*start)(void *), void *argument)
{
        pthread_attr_t deep;

        if (!deepen_attributes(given, &deep))
                return false;
        if (!is_limited)
                return create(thread, &deep, start, argument) == 0;

        for (struct seat *seat = seats; seat < seats + N_ELEMENTS(seats); seat++) {
                if (atomic_exchange(&seat->taken, true))
                        continue;
                seat->start = start;
                seat->argument = argument;
                if (create(thread, &deep, start_seated, seat) == 0)
                        return true;
                leave_seat(seat);
                break;
        }
        return false;
}
