/* SPDX-License-Identifier: MIT */
/*
 * PyPy's log, which PYPYLOG switches on, tells where each loop and bridge lies. We read it from a
 * stream of ours. Unlike pypyjit.set_compile_hook(), that runs no Python, leaves the one hook to
 * the program, and covers a trace's entry and its guards' exits.
 */
#include <stdlib.h>
#include <string.h>

#include "code-memory.h"
#include "loaded.h"
#include "report.h"
#include "runtime.h"
#include "text.h"

#define VARIABLE "PYPYLOG"
#define NUMBERS_SECTION "jit-mem-looptoken-alloc"
#define ADDRESSES_SECTION "jit-backend-addr"

#define TEXT_MAX 8192
#define PLACES_MAX 32768
#define NAME_SIZE (TEXT_MAX + 64)

static FILE **pypy_log;

/* PyPy logs under its global lock, and does not release that while it assembles a trace. */
static struct {
        bool open;
        char text[TEXT_MAX];
        size_t length;
} section;

/* The numbers that were last given out to a bridge and its loop. The first is 0 once used. */
static size_t next_bridge, next_bridges_loop;

/*
 * By each loop's number, for the names of its bridges. PyPy does not tell when it frees one, so a
 * later loop takes the slot.
 */
static struct place {
        size_t loop;
        char *text;
} * places;

static void remember_place(size_t loop, const char *text)
{
        struct place *place = &places[loop % PLACES_MAX];

        free(place->text);
        *place = (struct place){ loop, strdup(text) };
}

/* Python code is at "FUNCTION;FILE:FIRST-LINE~#OFFSET OPCODE", which becomes "FUNCTION FILE:LINE".
 */
static void shorten_place(char *place)
{
        char *separator = strchr(place, ';'), *lines = strrchr(place, ':');
        int line = 0, end = 0;

        if (!separator || !lines || sscanf(lines, ":%*d-%n%*d%n~#", &line, &end) < 0 ||
            lines[end] != '~')
                return;
        *separator = ' ';
        lines[end] = '\0';
        memmove(lines + 1, lines + line, (size_t)(end - line) + 1);
}

static char *find_last(char *text, const char *part)
{
        char *last = NULL;

        while ((text = strstr(text, part)))
                last = text++;
        return last;
}

/* The number after this label, or 0. */
static unsigned long long read_number(const char *text, const char *label)
{
        const char *found = strstr(text, label);

        return found ? strtoull(found + strlen(label), NULL, 0) : 0;
}

static const char *read_address(const char *text, const char *label)
{
        return (char *)(uintptr_t)read_number(text, label);
}

static char *skip_prefix(char *text, const char *prefix)
{
        return begins_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/*
 * The slow paths of allocation, write barriers and guards are not logged. They are assembled first,
 * and so lie in the first block, before its lowest trace.
 */
static void report_helpers(const char *trace)
{
        static const char *begin, *end;

        if (!end)
                begin = code_memory_start(trace);
        else if (!begin || trace < begin || trace >= end)
                return;
        end = trace;
        if (begin)
                report_code("[helpers]", begin, (size_t)(end - begin));
}

/* A loop's text is "Loop NUMBER (PLACE". Returns whether this is one. */
static bool name_loop(char *text, char name[NAME_SIZE])
{
        char *rest = skip_prefix(text, "Loop ");
        long number = rest ? strtol(rest, &rest, 10) : 0;
        char *place = rest ? skip_prefix(rest, " (") : NULL;

        if (!place)
                return false;
        if (number < 0) {
                /* It stands in for a function that a trace calls before that is compiled. */
                snprintf(name, NAME_SIZE, "[call to the interpreter]");
        } else {
                shorten_place(place);
                remember_place((size_t)number, place);
                snprintf(name, NAME_SIZE, "%s [loop %ld]", place, number);
        }
        return true;
}

static void name_bridge(char name[NAME_SIZE])
{
        size_t loop = next_bridges_loop;
        const struct place *place = &places[loop % PLACES_MAX];

        if (next_bridge > 0 && place->loop == loop && place->text)
                snprintf(name, NAME_SIZE, "%s [loop %zu, bridge %zu]", place->text, loop,
                         next_bridge);
        else
                snprintf(name, NAME_SIZE, "[bridge]");
}

static void read_addresses(char *text)
{
        char name[NAME_SIZE], *addresses = find_last(text, " has address ");

        if (!addresses || addresses == text)
                return;
        addresses[-1] = '\0';

        bool is_loop = name_loop(text, name);
        if (!is_loop)
                name_bridge(name);
        next_bridge = 0;

        const char *table = read_address(addresses, "gc table: ");
        const char *entry = read_address(addresses, is_loop ? "function: " : "jump target: ");
        const char *end = read_address(addresses, "end: ");
        if (table && entry && entry < end) {
                report_helpers(table);
                report_code(name, entry, (size_t)(end - entry));
        }
}

static void read_section(char *text)
{
        if (skip_prefix(text, "allocating Bridge # ")) {
                next_bridge = read_number(text, "Bridge # ");
                next_bridges_loop = read_number(text, "Loop # ");
        } else {
                read_addresses(text);
        }
}

/* A section lies between "[TIME] {NAME" and "[TIME] NAME}". */
static bool is_mark(const char *line, size_t size, const char *one, const char *other)
{
        const char *space = line[0] == '[' ? memchr(line, ' ', size) : NULL;
        size_t rest = space ? (size_t)(line + size - space) : 0;

        return (rest == strlen(one) && memcmp(space, one, rest) == 0) ||
               (rest == strlen(other) && memcmp(space, other, rest) == 0);
}

/* A place can be of any length. It gives way to the addresses, which follow it. */
static void append(const char *data, size_t size)
{
        const size_t half = TEXT_MAX / 2, kept = TEXT_MAX / 8;

        for (size_t i = 0; i < size; i++) {
                if (section.length == TEXT_MAX - 1) {
                        memmove(section.text + half, section.text + section.length - kept, kept);
                        section.length = half + kept;
                }
                section.text[section.length++] = data[i];
        }
        section.text[section.length] = '\0';
}

/* The stream is buffered by lines, and PyPy prints each mark by a call of its own. */
static ssize_t write_log(void *cookie, const char *data, size_t size)
{
        UNNOTICED;

        if (is_mark(data, size, " {" NUMBERS_SECTION "\n", " {" ADDRESSES_SECTION "\n")) {
                section.open = true;
                section.text[section.length = 0] = '\0';
        } else if (!section.open) {
                /* What is in no section is printed whether or not there is a log. */
                fwrite(data, 1, size, stderr);
        } else if (is_mark(data, size, " " NUMBERS_SECTION "}\n", " " ADDRESSES_SECTION "}\n")) {
                section.open = false;
                read_section(section.text);
        } else {
                append(data, size);
        }
        return (ssize_t)size;
}

/*
 * PyPy asks as it starts, and in each forked child, where it has closed the stream. For the file
 * "-" it keeps the one that it finds.
 */
static char *get_variable(const char *name)
{
        char *value = getenv(name);

        if ((value && *value) || strcmp(name, VARIABLE) != 0 || *pypy_log)
                return value;

        *pypy_log = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_log });
        if (!*pypy_log)
                return value;
        setvbuf(*pypy_log, NULL, _IOLBF, 0);
        return (char *)NUMBERS_SECTION "," ADDRESSES_SECTION ":-";
}

static void switch_on(struct command *command)
{
        pypy_log = loaded_symbol("pypy_debug_file");
        places = calloc(PLACES_MAX, sizeof(*places));
        if (!pypy_log || !places || command_variable(VARIABLE) || !report_handle("pypy"))
                return;
        loaded_redirect_imports(NULL, "getenv", get_variable);
        code_memory_watch();
}

const struct runtime preload_pypy = {
        .symbol = "pypy_setup_home",
        .switch_on = switch_on,
};
