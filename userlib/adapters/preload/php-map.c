/* SPDX-License-Identifier: MIT */
/*
 * PHP fills its JIT buffer upwards: the stubs, then all else. When opcache restarts, it silently
 * begins again after the stubs. Forked workers share the buffer, and inherit this stream. They
 * compile, and so write to it, under one lock.
 */
#include "php-map.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "report.h"
#include "text.h"

#define STUB_PREFIX "JIT$$"
#define CODE_ALIGNMENT 16
#define BUFFER_SIZE_MAX (1UL << 31) /* the reach of a jump */

/* In shared memory, as the buffer itself is. */
static struct buffer {
        const char *begin, *stubs_end, *end, *highest_end;
        _Atomic uint64_t restarts;
} * buffer;

/* As of this process's last load. */
static _Atomic uint64_t restarts_seen;

static char line[JITDUMP_NAME_MAX];
static size_t line_length;

/* After a restart, another worker may have put its code where ours was. */
static bool is_current(const struct jitdump_code *code)
{
        const char *address = code->address;

        return buffer->restarts == restarts_seen || address < buffer->stubs_end ||
               address >= buffer->highest_end;
}

static void load(const char *name, const char *begin, const char *end)
{
        report_code(name, begin, (size_t)(end - begin));
}

/*
 * From PHP 8.4 the map lacks the groups of exits that precede some traces on x86, and after a
 * restart they would keep an old name. Each exit is a short push and a short jump.
 */
static void load_exits_before(const char *next)
{
        const char *exits = buffer->end + (-(uintptr_t)buffer->end & (CODE_ALIGNMENT - 1));

        if (exits < next && exits[0] == '\x6a' && exits[2] == '\xeb')
                load(STUB_PREFIX "trace_exits", exits, next);
}

static void take_function(const char *name, const char *begin, const char *end)
{
        if (begin < buffer->end) {
                /* Before 8.4, what looked like the last stubs may have been a trace's exits. */
                if (begin < buffer->stubs_end)
                        buffer->stubs_end = begin;
                buffer->end = buffer->stubs_end;
                buffer->restarts++;
        } else if (buffer->end == buffer->stubs_end && begins_with(name, STUB_PREFIX)) {
                buffer->stubs_end = end;
        }
        if (end > buffer->highest_end)
                buffer->highest_end = end;

        if (restarts_seen != buffer->restarts)
                report_forget(buffer->stubs_end, (size_t)(buffer->highest_end - buffer->stubs_end));
        restarts_seen = buffer->restarts;

        load_exits_before(begin);
        load(name, begin, end);
        buffer->end = end;
}

/* A web server that reloads PHP gets a new buffer, while its old workers keep the old one. */
static void begin_buffer(const char *begin)
{
        struct buffer *old = buffer, *fresh = mmap(NULL, sizeof(*fresh), PROT_READ | PROT_WRITE,
                                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

        report_set_filter(NULL);
        if (old) {
                report_forget(old->begin, (size_t)(old->highest_end - old->begin));
                munmap(old, sizeof(*old));
        }
        buffer = fresh != MAP_FAILED ? fresh : NULL;
        if (!buffer)
                return;
        buffer->begin = buffer->stubs_end = buffer->end = buffer->highest_end = begin;
        restarts_seen = 0;
        report_set_filter(is_current);
}

static bool is_first_stub(const char *name)
{
        static char first[64];

        if (!first[0])
                snprintf(first, sizeof(first), "%s", name);
        return strcmp(first, name) == 0;
}

/* A script's path may have a newline, and what follows that is no function. */
static void take_line(void)
{
        char *rest;
        const char *begin = (char *)strtoul(line, &rest, 16);
        size_t size = strtoul(rest, &rest, 16);

        if (*rest++ != ' ' || size == 0 || size > BUFFER_SIZE_MAX)
                return;
        if (is_first_stub(rest))
                begin_buffer(begin);
        if (buffer && (uintptr_t)begin - (uintptr_t)buffer->begin < BUFFER_SIZE_MAX)
                take_function(rest, begin, begin + size);
}

static ssize_t on_write(void *users_file, const char *data, size_t size)
{
        UNNOTICED;

        if (users_file)
                fwrite(data, 1, size, users_file);
        for (size_t i = 0; i < size; i++) {
                if (data[i] == '\n') {
                        line[line_length] = '\0';
                        line_length = 0;
                        take_line();
                } else if (line_length < sizeof(line) - 1) {
                        line[line_length++] = data[i];
                }
        }
        return (ssize_t)size;
}

FILE *php_map_open(const char *users_path)
{
        UNNOTICED;
        FILE *users_file = users_path ? fopen(users_path, "w") : NULL;

        if (users_file)
                setlinebuf(users_file);
        report_handle("php");
        return fopencookie(users_file, "w", (cookie_io_functions_t){ .write = on_write })
                       ?: users_file;
}
