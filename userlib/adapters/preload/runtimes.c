/* SPDX-License-Identifier: MIT */
#include "runtimes.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon.h"
#include "dotnet.h"
#include "llvm.h"
#include "loaded.h"
#include "system.h"

#define PYTHON_WITH_JITDUMP 0x030D0000UL

/* V8 opens a log for each isolate along with the dump. */
static bool v8_log_is_stray;

static void switch_on_node(struct command *command)
{
        /* V8's own, since a script's --profile or --log-level is among the same words. */
        static const char *const logging[] = {
                "--prof",
                "--prof[-_]cpp",
                "--log",
                "--log[-_]all",
                "--log[-_]code*",
                "--log[-_]deopt",
                "--log[-_]feedback*",
                "--log[-_]ic",
                "--log[-_]maps*",
                "--log[-_]source*",
                "--log[-_]*[-_]events",
        };
        const char *others = command_variable("NODE_OPTIONS");
        char *options;

        v8_log_is_stray = daemon_is_there();
        for (size_t i = 0; i < N_ELEMENTS(logging); i++)
                v8_log_is_stray &= !command_has(command, logging[i]);

        if (asprintf(&options, "--perf-prof %s", others ?: "") < 0)
                return;
        command_lend_variable("NODE_OPTIONS", options);
        free(options);
}

static bool python_wants_map(const struct command *command)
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

/* By an argument, as os.environ is filled before a variable could be taken back. */
static void switch_on_python(struct command *command)
{
        const unsigned long *version = loaded_symbol("Py_Version");
        const char *jit = command_variable("PYTHON_JIT");

        /* The dump would displace a perf map, or CPython's own JIT. */
        if (version && *version >= PYTHON_WITH_JITDUMP && command_is(command, "python*") &&
            (!jit || strcmp(jit, "0") == 0) && !command_variable("PYTHON_PERF_JIT_SUPPORT") &&
            !python_wants_map(command))
                command_insert(command, "-X", "perf_jit");
}

/* An emulator without the JIT, and so without this symbol, refuses the flag. */
static void switch_on_erlang(struct command *command)
{
        if (loaded_symbol("__jit_debug_descriptor"))
                command_insert(command, "-JPperf", "dump");
}

/* LLVM is last, as other runtimes may have it in them. */
static const struct runtime runtimes[] = {
        {
                .name = "dotnet",
                .symbol = "DotNetRuntimeInfo",
                .library = "libhostfxr.so",
                .cue_suffix = ".runtimeconfig.json",
                .switch_on = dotnet_switch_on,
                .write_record = dotnet_write_record,
                .survives_errors = true,
        },
        {
                .name = "node",
                .symbol = "node_module_register",
                .switch_on = switch_on_node,
                .never_flushes = true,
                .survives_errors = true,
        },
        {
                .name = "python",
                .symbol = "Py_Version",
                .switch_on = switch_on_python,
                .never_flushes = true,
                .survives_errors = true,
        },
        {
                .name = "erlang",
                .symbol = "enif_alloc",
                .switch_on = switch_on_erlang,
                .survives_errors = true,
        },
        {
                .name = "llvm",
                .symbol = "LLVMCreatePerfJITEventListener",
                .switch_on = llvm_switch_on,
                .tidy = llvm_tidy,
        },
};

static _Atomic bool switched_on[N_ELEMENTS(runtimes)];

static void switch_on_once(size_t index, struct command *command)
{
        UNNOTICED;

        if (!atomic_exchange(&switched_on[index], true))
                runtimes[index].switch_on(command);
}

void runtimes_switch_on(struct command *command)
{
        UNNOTICED;

        for (size_t i = 0; i < N_ELEMENTS(runtimes) && command->argc > 0; i++)
                if (loaded_symbol(runtimes[i].symbol))
                        switch_on_once(i, command);
}

static bool ends_with(const char *text, const char *suffix)
{
        size_t length = strlen(text), suffix_length = strlen(suffix);

        return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

void runtimes_notice(const char *path)
{
        for (size_t i = 0; i < N_ELEMENTS(runtimes) && path; i++)
                if (runtimes[i].library && ends_with(path, runtimes[i].cue_suffix) &&
                    loaded_has_library(runtimes[i].library))
                        switch_on_once(i, NULL);
}

const struct runtime *runtimes_identify(void)
{
        for (size_t i = 0; i < N_ELEMENTS(runtimes); i++)
                if ((runtimes[i].library && loaded_has_library(runtimes[i].library)) ||
                    loaded_symbol(runtimes[i].symbol))
                        return &runtimes[i];
        return NULL;
}

bool runtimes_is_stray_log(const char *path)
{
        return v8_log_is_stray && path && fnmatch("isolate-0x*-v8.log", path, 0) == 0;
}
