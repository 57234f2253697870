/* SPDX-License-Identifier: MIT */
#include <sys/mman.h>

#include "adapters/runtimes.h"
#include "daemon.h"
#include "loaded.h"
#include "runtime.h"
#include "stacks.h"

#define FIRST_VERSION_WITH_JITDUMP (3UL << 24 | PYTHON_FIRST_MINOR_WITH_JITDUMP << 16)
#define TRAMPOLINE_ARENA_SIZE (64 << 10)

static int (*is_finalizing)(void);
static void *(*get_thread_state)(void);
static void (*read_stack_bounds)(void *thread_state);

/* From 3.14 on, CPython raises RecursionError by the bounds that it has read for the stack. */
static void on_stack_shrunk(void)
{
        void *state = read_stack_bounds && get_thread_state ? get_thread_state() : NULL;

        if (state)
                read_stack_bounds(state);
}

/*
 * CPython 3.13.11 and earlier unmap the trampolines as they end. A daemon thread that wakes after
 * that would crash, since pthread_exit() unwinds its stack.
 */
static int unmap_all_but_trampolines(void *address, size_t size)
{
        return size == TRAMPOLINE_ARENA_SIZE && is_finalizing() ? 0 : munmap(address, size);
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
        const unsigned long *version = loaded_symbol("Py_Version");

        if (!variable_is_on(CALL_STACKS_VARIABLE) || *version < FIRST_VERSION_WITH_JITDUMP ||
            !command_is(command, PATTERNS("python*")))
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
        is_finalizing = loaded_symbol("Py_IsFinalizing");
        if (is_finalizing)
                loaded_redirect_imports(loaded_library_at(is_finalizing), "munmap",
                                        unmap_all_but_trampolines);
        stacks_deepen(on_stack_shrunk);
}

const struct runtime preload_python = {
        .symbol = "Py_Version",
        .switch_on = switch_on,
        .never_flushes = true,
};
