/* SPDX-License-Identifier: MIT */
#include "dotnet-imports.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "adapters/dotnet/dotnet.h"
#include "adapters/libc/libc.h"
#include "loaded.h"
#include "system.h"

struct text {
        char *buffer;
        size_t room;   /* without the NUL */
        size_t length; /* with what did not fit */
};

static void put(struct text *text, const char *part, size_t size)
{
        if (text->length < text->room)
                memcpy(text->buffer + text->length, part, MIN(size, text->room - text->length));
        text->length += size;
}

static void put_hex(struct text *text, uintptr_t value)
{
        char digits[2 * sizeof(value)], *end = digits + sizeof(digits), *start = end;

        do
                *--start = "0123456789abcdef"[value % 16];
        while (value /= 16);
        put(text, start, (size_t)(end - start));
}

/* False for all but a plain %s, %x or %p, for a null pointer, and for musl's %p, which is padded.
 */
static bool put_formatted(struct text *text, const char *format, va_list arguments)
{
        for (const char *it, *pointer;; format = it + 2) {
                it = strchrnul(format, '%');
                put(text, format, (size_t)(it - format));
                if (!*it)
                        return true;

                if (it[1] == 's' && (pointer = va_arg(arguments, const char *))) {
                        put(text, pointer, strlen(pointer));
                } else if (it[1] == 'x') {
                        put_hex(text, va_arg(arguments, unsigned));
                } else if (it[1] == 'p' && !LIBC_IS_MUSL && (pointer = va_arg(arguments, void *))) {
                        put(text, "0x", 2);
                        put_hex(text, (uintptr_t)pointer);
                } else {
                        return false;
                }
        }
}

int dotnet_vsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
{
        struct text text = { buffer, size - 1, 0 };
        va_list copy;

        va_copy(copy, arguments);
        bool done = size > 0 && put_formatted(&text, format, copy) && text.length <= INT_MAX;
        va_end(copy);

        if (!done)
                return vsnprintf(buffer, size, format, arguments);
        buffer[MIN(text.length, text.room)] = '\0';
        return (int)text.length;
}

static pid_t own_pid;

static void note_pid(void)
{
        own_pid = getpid();
}

/* It is System.Native that calls vfork(), and nothing of libcoreclr.so runs in that child. */
static pid_t noted_pid(void)
{
        return own_pid;
}

void dotnet_imports_replace(void)
{
        if (own_pid != 0 || pthread_atfork(NULL, NULL, note_pid) != 0)
                return;
        note_pid();
        loaded_redirect_imports(DOTNET_RUNTIME, "getpid", noted_pid);
        loaded_redirect_imports(DOTNET_RUNTIME, "vsnprintf", dotnet_vsnprintf);
}
