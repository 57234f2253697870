/* SPDX-License-Identifier: MIT */
#include "ctl/runtimes/recognize.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/proc.h"
#include "base/text.h"
#include "store/statedir.h"

#define RUN "jitdumpctl run --"
#define FIRST_PYTHON_WITH_JITDUMP 13
#define PHP_PROVISO                                                                                \
        "its JIT must be on (opcache.jit, opcache.jit_buffer_size, opcache.enable_cli), which "    \
        "jitdumpctl leaves to you"

static const struct {
        const char *name;
        const char *title;
        const char *files; /* an extended pattern, for the program or the library that it is in */
} runtimes[] = {
        [RUNTIME_JVM] = { "jvm", "a JVM", "libjvm.so" },
        [RUNTIME_DOTNET] = { "dotnet", ".NET", "libcoreclr.so" },
        [RUNTIME_NODE] = { "node", "Node", "@(node|nodejs|libnode.so*)" },
        [RUNTIME_ERLANG] = { "erlang", "Erlang", "beam?(.*).smp" },
        [RUNTIME_PHP] = { "php", "PHP",
                          "@(php?(-cgi|-fpm)*([0-9.])|libphp*([0-9.])so|opcache.so)" },
        [RUNTIME_LLVM] = { "llvm", "LLVM's lli", "lli?(-+([0-9]))" },
        [RUNTIME_PYTHON] = { "python", "CPython", "?(lib)python[23].+([0-9])*([dmt])?(.so*)" },
        [RUNTIME_LUAJIT] = { "luajit", "LuaJIT", "@(luajit?(-[0-9]*)|libluajit-*.so*)" },
};

/* The path in a line of /proc/PID/maps, if that maps a file as code. */
static char *find_code_path(char *line)
{
        char permissions[5];

        if (sscanf(line, "%*s %4s", permissions) != 1 || !strchr(permissions, 'x'))
                return NULL;
        return proc_mapping_path(line);
}

static enum runtime_kind match_file(const char *name)
{
        for (enum runtime_kind kind = RUNTIME_JVM; kind < N_ELEMENTS(runtimes); kind++)
                if (fnmatch(runtimes[kind].files, name, FNM_EXTMATCH) == 0)
                        return kind;
        return RUNTIME_UNKNOWN;
}

static const char *find_obstacle(enum runtime_kind kind, const char *file)
{
        if (kind == RUNTIME_LUAJIT)
                return "it has no way to report its code";
        if (kind != RUNTIME_PYTHON)
                return NULL;

        const char *version = strstr(file, "python") + strlen("python");
        if (version[0] == '2' || strtol(version + 2, NULL, 10) < FIRST_PYTHON_WITH_JITDUMP)
                return "it reports its functions only from version 3.13 on";
        return NULL;
}

static void consider_file(const char *name, struct recognition *recognition)
{
        enum runtime_kind kind = match_file(name);

        if (kind == RUNTIME_UNKNOWN ||
            (recognition->kind != RUNTIME_UNKNOWN && recognition->kind <= kind))
                return;
        recognition->kind = kind;
        recognition->name = runtimes[kind].name;
        recognition->title = runtimes[kind].title;
        recognition->proviso = kind == RUNTIME_PHP ? PHP_PROVISO : NULL;
        recognition->obstacle = find_obstacle(kind, name);
}

static bool is_dump_of(const char *name, pid_t pid)
{
        char dump[32];

        snprintf(dump, sizeof(dump), STATEDIR_DUMP_FORMAT, (unsigned)pid);
        return strcmp(name, dump) == 0;
}

/* A process keeps its capture's dump mapped after that capture has ended. */
static bool is_in_capture_of(const char *path, pid_t pid)
{
        char copy[PATH_MAX];

        snprintf(copy, sizeof(copy), "%s", path);
        *(strrchr(copy, '/') ?: copy) = '\0';
        return statedir_id_pid(basename(copy)) == (uint32_t)pid;
}

int recognize_process(pid_t pid, struct recognition *ret_recognition)
{
        CLEANUP(fclosep) FILE *maps = proc_fopen(pid, "maps");
        CLEANUP(freep) char *line = NULL;
        struct recognition found = { 0 };
        struct proc_status status;
        size_t size = 0;

        if (!maps)
                return errno == ENOENT ? -ESRCH : negative_errno();

        int r = proc_read_status(pid, &status);
        if (r < 0)
                return r;

        while (getline(&line, &size, maps) > 0) {
                const char *path = find_code_path(line), *name = path ? basename(path) : "";

                consider_file(name, &found);
                if (path && (is_dump_of(name, pid) || is_dump_of(name, status.inner_pid)))
                        found.maps_own_dump |= !is_in_capture_of(path, pid);
        }
        if (ferror(maps))
                return negative_errno();

        found.attachable = found.kind == RUNTIME_JVM || found.kind == RUNTIME_DOTNET;
        *ret_recognition = found;
        return 0;
}

void recognize_command(const char *command, struct recognition *ret_recognition)
{
        const char *file = command ?: "";

        /* These two are launchers, which load the runtime. */
        if (strcmp(file, "java") == 0)
                file = runtimes[RUNTIME_JVM].files;
        else if (strcmp(file, "dotnet") == 0)
                file = runtimes[RUNTIME_DOTNET].files;

        *ret_recognition = (struct recognition){ 0 };
        consider_file(file, ret_recognition);
}

/*
 * Node and PHP let a program write a title over its arguments, and Erlang's emulator is started by
 * a launcher whose own arguments are gone.
 */
static bool can_be_repeated(enum runtime_kind kind, const char *first_word)
{
        const char *name = basename(first_word);

        if (kind == RUNTIME_UNKNOWN || kind == RUNTIME_ERLANG)
                return false;
        return (kind != RUNTIME_NODE && kind != RUNTIME_PHP) || match_file(name) == kind;
}

char *recognize_remedy(pid_t pid, const struct recognition *recognition)
{
        if (recognition->obstacle)
                return NULL;
        if (recognition->attachable)
                return text_format("jitdumpctl attach %d", pid);

        CLEANUP(fclosep) FILE *file = proc_fopen(pid, "cmdline");
        CLEANUP(buffer_deinit) struct buffer command = { 0 };
        CLEANUP(freep) char *word = NULL;
        size_t size = 0;

        if (!file || getdelim(&word, &size, '\0', file) <= 0 ||
            !can_be_repeated(recognition->kind, word))
                return strdup(RUN " COMMAND");

        do {
                buffer_append(&command, " ", 1);
                text_append_shell_word(&command, word);
        } while (getdelim(&word, &size, '\0', file) > 0);
        return command.failed ? NULL : text_format(RUN "%.*s", (int)command.size, command.data);
}
