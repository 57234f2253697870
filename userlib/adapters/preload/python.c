/* SPDX-License-Identifier: MIT */
#include <stdlib.h>
#include <sys/mman.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "loaded.h"
#include "runtime.h"
#include "stacks.h"

#define RELEASE(major, minor, micro) ((major) << 16 | (minor) << 8 | (micro))
#define ARENA_SIZE (64 << 10)

static void *(*get_thread_state)(void);
static void (*read_stack_bounds)(void *thread_state);

/* From 3.14 on, CPython raises RecursionError by the bounds that it has read for the stack. */
static void on_stack_shrunk(void)
{
        void *state = read_stack_bounds && get_thread_state ? get_thread_state() : NULL;

        if (state)
                read_stack_bounds(state);
}

/* Of trampolines. */
static struct arena {
        void *address;
        struct arena *next;
} * _Atomic arenas;

static int protect(void *address, size_t size, int protection)
{
        bool is_arena = size == ARENA_SIZE && protection == (PROT_READ | PROT_EXEC);
        struct arena *arena = is_arena ? malloc(sizeof(*arena)) : NULL;

        if (arena) {
                *arena = (struct arena){ address, arenas };
                while (!atomic_compare_exchange_weak(&arenas, &arena->next, arena))
                        continue;
        }
        return mprotect(address, size, protection);
}

/*
 * Several releases unmap trampolines that are still on a stack, and so crash: that of a forked
 * child, or of a daemon thread that wakes as the process ends.
 */
static int unmap(void *address, size_t size)
{
        for (const struct arena *it = size == ARENA_SIZE ? arenas : NULL; it; it = it->next)
                if (it->address == address)
                        return 0;
        return munmap(address, size);
}

static void keep_trampolines_mapped(void)
{
        const char *library = loaded_library_at(loaded_symbol("Py_Main"));

        loaded_redirect_imports(library, "mprotect", protect);
        loaded_redirect_imports(library, "munmap", unmap);
}

/* In these, a forked child loses count of its trampolines, and then follows a null pointer. */
static bool crashes_after_fork(unsigned long release)
{
        return release == RELEASE(3, 13, 12) || release == RELEASE(3, 14, 3);
}

static bool wants_map(const struct command *command)
{
        for (int i = 1; i < command->argc; i++) {
                const char *word = command->argv[i];
                const char *letter =
                        word[0] == '-' && word[1] != '-' ? strpbrk(word, "XWcm") : NULL;

                /* What follows is the script's. */
                if (word[0] != '-' || !word[1] || (letter && strchr("cm", *letter)))
                        break;
                if (!letter)
                        continue;

                const char *value = letter[1] ? letter + 1 : command->argv[++i];
                if (*letter == 'X' && value && strcmp(value, "perf") == 0)
                        return true;
        }
        return command_variable("PYTHONPERFSUPPORT") != NULL;
}

/*
 * The trampolines serve only call stacks, and make each Python call a C call, which takes time and
 * stack. An argument asks for them, as os.environ is filled before a variable could be taken back.
 */
static void switch_on(struct command *command)
{
        unsigned long release = *(const unsigned long *)loaded_symbol("Py_Version") >> 8;

        if (!variable_is_on(CALL_STACKS_VARIABLE) ||
            release < RELEASE(3, PYTHON_FIRST_MINOR_WITH_JITDUMP, 0) ||
            crashes_after_fork(release) || !command_is(command, PATTERNS("python*")))
                return;

        /* musl cannot move the main thread to a deeper stack. */
        if (LIBC_IS_MUSL)
                return;

        /* The dump would displace a perf map, or CPython's own JIT. */
        if (variable_is_on("PYTHON_JIT") || command_variable("PYTHON_PERF_JIT_SUPPORT") ||
            wants_map(command) || !daemon_may_serve())
                return;

        if (!command_has(command, "-X", PATTERNS("perf_jit")))
                daemon_claim_dump();
        command_insert(command, "-X", "perf_jit");
        get_thread_state = loaded_symbol("PyGILState_GetThisThreadState");
        read_stack_bounds = loaded_symbol("_Py_InitializeRecursionLimits");
        keep_trampolines_mapped();
        stacks_deepen(on_stack_shrunk);
}

const struct runtime preload_python = {
        .symbol = "Py_Version",
        .switch_on = switch_on,
        .never_flushes = true,
};
