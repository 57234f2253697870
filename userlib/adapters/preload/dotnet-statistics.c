/* SPDX-License-Identifier: MIT */
#include "dotnet-statistics.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "daemon.h"
#include "dotnet-agent.h"
#include "dotnet-jit.h"
#include "dotnet-row.h"
#include "system.h"

#define LOG_SETTING "JitTimeLogCsv"
#define LOG_VARIABLE "DOTNET_" LOG_SETTING

/* No file can have this path, so nothing is left if the JIT ever opens it past us. */
#define NOWHERE "/dev/null/jitdump-statistics"

static const char *_Atomic awaited_path;

static struct {
        struct descriptor users_file;
        struct dotnet_columns columns;
        bool has_header;
        char *line;
        size_t length;
} jit_log;

static _Thread_local struct dotnet_row latest_row;

void dotnet_statistics_switch_on(const char *users_log, bool single_file)
{
        /* .NET has copied its environment by the time that it opens the dump, and the loan ends. */
        if (!users_log && single_file)
                command_lend_variable(LOG_VARIABLE, NOWHERE);
        else if (!users_log && daemon_may_serve())
                dotnet_jit_set(LOG_SETTING, NOWHERE);
        awaited_path = users_log ? strdup(users_log) : NOWHERE;
}

const char *dotnet_statistics_unread_variable(void)
{
        return awaited_path ? LOG_VARIABLE : NULL;
}

/* As the JIT would: it gives a header only to an empty file, and ignores errors. */
static void copy_line_to_user(void)
{
        int fd = descriptor_get(&jit_log.users_file);

        if (fd >= 0 && (jit_log.has_header || lseek(fd, 0, SEEK_END) == 0))
                dprintf(fd, "%s", jit_log.line);
}

static void finish_line(void)
{
        copy_line_to_user();
        if (jit_log.has_header)
                dotnet_row_parse(&latest_row, &jit_log.columns, jit_log.line);
        else
                dotnet_columns_parse(&jit_log.columns, jit_log.line);
        jit_log.has_header = true;
        jit_log.length = 0;
}

/* The JIT flushes after each line. A newline before that is part of a name. */
static ssize_t on_write(void *cookie, const char *data, size_t size)
{
        UNNOTICED;
        char *grown = realloc(jit_log.line, jit_log.length + size + 1);

        if (!grown) {
                jit_log.length = 0;
                return 0;
        }
        jit_log.line = grown;
        memcpy(grown + jit_log.length, data, size);
        jit_log.length += size;
        grown[jit_log.length] = '\0';

        if (size > 0 && data[size - 1] == '\n')
                finish_line();
        return (ssize_t)size;
}

/* The JIT seeks only to learn whether the header is still to be written. */
static int on_seek(void *cookie, off_t *offset, int whence)
{
        *offset = jit_log.has_header;
        return 0;
}

FILE *dotnet_statistics_open_log(const char *path)
{
        const char *awaited = awaited_path;

        if (!awaited || strcmp(path, awaited) != 0 || !atomic_exchange(&awaited_path, NULL))
                return NULL;

        UNNOTICED;
        if (strcmp(path, NOWHERE) != 0)
                descriptor_adopt(&jit_log.users_file,
                                 open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
        return fopencookie(NULL, "w",
                           (cookie_io_functions_t){ .write = on_write, .seek = on_seek });
}

bool dotnet_statistics_take(const char *name, uint64_t code_size, struct wire_statistics *ret)
{
        bool matches = dotnet_row_is_about(&latest_row, name, code_size);

        *ret = latest_row.statistics;
        ret->method_index = dotnet_agent_token();
        latest_row.valid = false;
        return matches;
}
