/* SPDX-License-Identifier: MIT */
#include "map-lines.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/perf-map.h"
#include "system.h"

#define BLANKS " \t\r"
#define GLUE_MAX 128
#define SMALLEST_PAGE 4096

/* Of a longer line, only the range counts. Pages that no line reaches take no memory. */
#define LINE_MAX_SIZE (JITDUMP_NAME_MAX + 256)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct jitdump_code last; /* it owns its name */

/* As a prepare handler, taking the lock might come after report.c has taken its own. */
static void in_child(void)
{
        if (pthread_mutex_trylock(&mutex) != 0)
                last = (struct jitdump_code){ 0 };
        mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void watch_forks(void)
{
        pthread_atfork(NULL, NULL, in_child);
}

void map_lines_begin(struct map_lines *lines, const char *glue)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;

        pthread_once(&once, watch_forks);
        pthread_mutex_lock(&mutex);
        *lines = (struct map_lines){ lines->partial, .flushed = report_now(), .glue = glue };
        pthread_mutex_unlock(&mutex);
}

/* With or without 0x. strtoull() alone would take a sign. */
static bool take_number(char **text, uint64_t *ret_number)
{
        *text += strspn(*text, BLANKS);
        if (!isxdigit((unsigned char)**text))
                return false;
        errno = 0;
        *ret_number = strtoull(*text, text, 16);
        return errno == 0 && (!**text || strchr(BLANKS, **text));
}

char *map_line_take_range(char *text, uint64_t *ret_address, uint64_t *ret_size)
{
        if (!take_number(&text, ret_address) || !take_number(&text, ret_size) ||
            *ret_address == 0 || *ret_size == 0 || *ret_size > UINT32_MAX ||
            *ret_address > UINTPTR_MAX - *ret_size)
                return NULL;
        return text;
}

/* Changes the line. NULL if there is no name that a capture could have. */
static const char *find_name(char *rest, char *end)
{
        rest += strspn(rest, BLANKS);
        if (memchr(rest, '\0', (size_t)(end - rest)))
                return NULL;
        while (end > rest && strchr(BLANKS, end[-1]))
                *--end = '\0';
        return end > rest && (size_t)(end - rest) <= JITDUMP_NAME_MAX ? rest : NULL;
}

/* Between the last line, or the start of a new page, and the next. */
static void mend_seam(struct jitdump_code next, const char *glue)
{
        uintptr_t address = (uintptr_t)next.address, last_address = (uintptr_t)last.address;
        uintptr_t last_end = last_address + last.code_size;
        uintptr_t page = address - address % SMALLEST_PAGE;
        struct jitdump_code code = next;

        if (last.name && perf_map_cuts_short(address, last_address, last.code_size)) {
                code.name = last.name;
                code.address = last.address;
        } else if (glue && address > last_end && address - last_end <= GLUE_MAX) {
                code.name = glue;
                code.address = (void *)last_end;
        } else if (glue && page > last_end && address > page && address - page <= GLUE_MAX) {
                code.name = glue;
                code.address = (void *)page;
        } else {
                return;
        }
        code.code_size = address - (uintptr_t)code.address;
        report_load(&code);
}

static void forget_last(void)
{
        free((void *)last.name);
        last.name = NULL;
}

void map_lines_interrupt(void)
{
        pthread_mutex_lock(&mutex);
        forget_last();
        pthread_mutex_unlock(&mutex);
}

static void report_line(struct map_lines *lines, struct stamp now)
{
        char *end = lines->partial + lines->size;
        uint64_t address, size;

        *end = '\0';
        char *text = map_line_take_range(lines->partial, &address, &size);
        if (!text)
                return;

        const char *name = lines->size < LINE_MAX_SIZE ? find_name(text, end) : NULL;
        struct jitdump_code code = { .size = sizeof(code),
                                     .name = name,
                                     .address = (void *)(uintptr_t)address,
                                     .code_size = size,
                                     .flags = JITDUMP_CODE_MAY_FAULT,
                                     .clock = now.clock,
                                     .timestamp = now.time };

        if (last.name || !lines->has_line)
                mend_seam(code, lines->glue);
        lines->has_line = true;
        forget_last();

        if (lines->buffered)
                report_doubt(code.address, size, lines->flushed, lines->flushed);
        if (!name || size > JITDUMP_FUNCTION_MAX) {
                report_unload(code.address, size);
                return;
        }
        report_load(&code);
        last = code;
        last.name = strdup(name);
}

void map_lines_take(struct map_lines *lines, const char *data, size_t size)
{
        pthread_mutex_lock(&mutex);

        /* One time for all, so that a line which a later one replaces has no instant. */
        struct stamp now = report_now();
        const char *end = data + size, *newline = memchr(data, '\n', size);

        lines->buffered |= newline && newline + 1 < end;
        lines->partial = lines->partial ?: malloc(LINE_MAX_SIZE + 1);
        while (lines->partial && data < end) {
                newline = memchr(data, '\n', (size_t)(end - data));

                size_t length = (size_t)((newline ?: end) - data);
                size_t room = LINE_MAX_SIZE - lines->size, taken = length < room ? length : room;

                memcpy(lines->partial + lines->size, data, taken);
                lines->size += taken;
                data = newline ? newline + 1 : end;
                if (newline) {
                        report_line(lines, now);
                        lines->size = 0;
                }
        }
        /* Not `now`: of a gap and a load at one time, the load may come last. */
        lines->flushed = report_now();
        pthread_mutex_unlock(&mutex);
}
