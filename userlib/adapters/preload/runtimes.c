/* SPDX-License-Identifier: MIT */
#include "runtimes.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon.h"
#include "dotnet.h"
#include "system.h"

#define DOTNET_STUBS_ONE_BY_ONE 2UL
#define DOTNET_NO_STUBS 4UL
#define PYTHON_WITH_JITDUMP 0x030D0000UL

static const void *find_symbol(const char *name)
{
        const void *symbol = dlsym(RTLD_DEFAULT, name);

        /* The program is not to find our failure there. */
        dlerror();
        return symbol;
}

static const char *dotnet_setting(const char *name, const char *legacy_name)
{
        return command_variable(name) ?: command_variable(legacy_name);
}

static void switch_on_dotnet(struct command *command)
{
        const char *files = dotnet_setting("DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled");
        const char *stubs =
                dotnet_setting("DOTNET_PerfMapStubGranularity", "COMPlus_PerfMapStubGranularity");
        unsigned long granularity = stubs ? strtoul(stubs, NULL, 16) : 0;
        char value[24];

        if (files && strcmp(files, "0") == 0)
                return;
        /* 1 is both files, 2 the dump, and 3 the perf map. */
        if (!files || strcmp(files, "3") == 0)
                command_set_variable("DOTNET_PerfMapEnabled", files ? "1" : "2");

        /* .NET 10 tears its dump, and gives it up, at the first whole block of stubs. */
        snprintf(value, sizeof(value), "%lx", granularity | DOTNET_STUBS_ONE_BY_ONE);
        if (!(granularity & (DOTNET_STUBS_ONE_BY_ONE | DOTNET_NO_STUBS)))
                command_set_variable("DOTNET_PerfMapStubGranularity", value);
}

/* V8 opens a log for each isolate along with the dump. */
static bool v8_log_is_stray;

static void switch_on_node(struct command *command)
{
        v8_log_is_stray = !command_has(command, "--prof*") && !command_has(command, "--log*");
        command_prepend_word("NODE_OPTIONS", "--perf-prof");
}

static void switch_on_python(struct command *command)
{
        const unsigned long *version = find_symbol("Py_Version");
        const char *jit = command_variable("PYTHON_JIT");

        /* The dump would displace a perf map, or CPython's own JIT. */
        if (!version || *version < PYTHON_WITH_JITDUMP || (jit && strcmp(jit, "0") != 0) ||
            command_variable("PYTHON_PERF_JIT_SUPPORT") || command_variable("PYTHONPERFSUPPORT") ||
            command_has(command, "-Xperf") || command_has_pair(command, "-X", "perf"))
                return;
        command_set_variable("PYTHON_PERF_JIT_SUPPORT", "1");
}

/* An emulator without the JIT, and so without this symbol, refuses the flag. */
static void switch_on_erlang(struct command *command)
{
        if (find_symbol("__jit_debug_descriptor"))
                command_insert(command, (const char *[]){ "-JPperf", "dump", NULL });
}

static char llvm_directory[PATH_MAX];

/* Of lli's engines only MCJIT writes a dump. Other programs of LLVM's have no common switch. */
static void switch_on_llvm(struct command *command)
{
        const char *program = basename(command->argv[0]);

        if (strcmp(program, "lli") != 0 && fnmatch("lli-[0-9]*", program, 0) != 0)
                return;
        if (!command_has(command, "-*jit-kind*"))
                command_insert(command, (const char *[]){ "--jit-kind=mcjit", NULL });

        /* LLVM makes this, and three levels below it, before it opens the dump. */
        snprintf(llvm_directory, sizeof(llvm_directory), "%s/jitdump-%d",
                 command_variable("TMPDIR") ?: "/tmp", getpid());
        if (command_variable("JITDUMPDIR") || !command_set_variable("JITDUMPDIR", llvm_directory))
                llvm_directory[0] = '\0';
}

static void tidy_llvm(const char *path)
{
        size_t own = strlen(llvm_directory);
        bool is_ours = own > 0 && strncmp(path, llvm_directory, own) == 0;
        char directory[PATH_MAX];

        snprintf(directory, sizeof(directory), "%s", path);
        for (char *slash; (slash = strrchr(directory, '/'));) {
                *slash = '\0';
                if (is_ours ? strlen(directory) < own
                            : fnmatch("llvm-IR-jit-*", basename(directory), 0) != 0)
                        break;
                rmdir(directory);
        }
        if (is_ours)
                unsetenv("JITDUMPDIR");
}

/* LLVM is last, as other runtimes may have it in them. */
static const struct runtime runtimes[] = {
        { "dotnet", "DotNetRuntimeInfo", "libcoreclr.so", switch_on_dotnet, NULL, false,
          dotnet_write_record },
        { "node", "node_module_register", NULL, switch_on_node, NULL, true, NULL },
        { "python", "Py_Version", NULL, switch_on_python, NULL, true, NULL },
        { "erlang", "enif_alloc", NULL, switch_on_erlang, NULL, false, NULL },
        { "llvm", "LLVMCreatePerfJITEventListener", NULL, switch_on_llvm, tidy_llvm, false, NULL },
};

#define N_RUNTIMES (sizeof(runtimes) / sizeof(*runtimes))

void runtimes_switch_on(struct command *command)
{
        UNNOTICED;

        for (size_t i = 0; i < N_RUNTIMES && command->argc > 0; i++)
                if (runtimes[i].library || find_symbol(runtimes[i].symbol))
                        runtimes[i].switch_on(command);
}

static bool is_loaded(const char *library)
{
        void *handle = library ? dlopen(library, RTLD_LAZY | RTLD_NOLOAD) : NULL;

        if (handle)
                dlclose(handle);
        return handle != NULL;
}

const struct runtime *runtimes_identify(void)
{
        for (size_t i = 0; i < N_RUNTIMES; i++)
                if (is_loaded(runtimes[i].library) || find_symbol(runtimes[i].symbol))
                        return &runtimes[i];
        return NULL;
}

bool runtimes_is_stray_log(const char *path)
{
        return v8_log_is_stray && path && fnmatch("isolate-0x*-v8.log", path, 0) == 0 &&
               daemon_is_listening();
}
