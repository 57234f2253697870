/* SPDX-License-Identifier: MIT */
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"

#define SECONDS_MAX 1e10

static bool is_control(uint32_t code_point)
{
        return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
               /* Line separators, and the overrides that reorder the rest of a line. */
               (code_point >= 0x2028 && code_point <= 0x202e) ||
               (code_point >= 0x2066 && code_point <= 0x2069);
}

/* The length of the harmless character at `text`, or 0. mbrtowc() would depend on the locale. */
static size_t safe_length(const uint8_t *text, size_t size)
{
        static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };

        if (text[0] < 0x80)
                return !is_control(text[0]);
        if (text[0] < 0xc0 || text[0] >= 0xf8)
                return 0;

        size_t length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
        uint32_t code_point = text[0] & (0x7fU >> length);

        if (length > size)
                return 0;
        for (size_t i = 1; i < length; i++) {
                if ((text[i] & 0xc0) != 0x80)
                        return 0;
                code_point = code_point << 6 | (text[i] & 0x3f);
        }

        bool surrogate = code_point >= 0xd800 && code_point < 0xe000;
        bool valid = code_point >= smallest[length] && code_point <= 0x10ffff && !surrogate;

        return valid && !is_control(code_point) ? length : 0;
}

/* Whether all eight bytes lie from 0x20 to 0x7e. A carry or borrow comes only from one that does
 * not. */
static bool is_plain_word(const uint8_t *text)
{
        const uint64_t ones = UINT64_MAX / 0xff;
        uint64_t word;

        memcpy(&word, text, sizeof(word));
        return ((word | (word + ones) | (word - 0x20 * ones)) & 0x80 * ones) == 0;
}

static bool is_plain(const uint8_t *text, size_t size)
{
        if (size < sizeof(uint64_t))
                return false;

        size_t last = size - sizeof(uint64_t);
        for (size_t i = 0; i < last; i += sizeof(uint64_t))
                if (!is_plain_word(text + i))
                        return false;
        return is_plain_word(text + last);
}

void text_append_escaped(struct buffer *buffer, const char *text, size_t size)
{
        static const char digits[] = "0123456789abcdef";
        const uint8_t *bytes = (const uint8_t *)text;
        size_t copied = 0;

        for (size_t i = is_plain(bytes, size) ? size : 0; i < size;) {
                size_t length = safe_length(bytes + i, size - i);

                if (length > 0) {
                        i += length;
                        continue;
                }

                /* With snprintf(), one large record would hold the daemon up for seconds. */
                char escape[] = { '\\', 'x', digits[bytes[i] >> 4], digits[bytes[i] & 0xf] };

                buffer_append(buffer, text + copied, i - copied);
                buffer_append(buffer, escape, sizeof(escape));
                copied = ++i;
        }
        buffer_append(buffer, text + copied, size - copied);
}

void text_append_shell_word(struct buffer *buffer, const char *word)
{
        static const char plain[] =
                "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:";

        if (*word && word[strspn(word, plain)] == '\0') {
                buffer_append(buffer, word, strlen(word));
                return;
        }

        buffer_append(buffer, "'", 1);
        for (; *word; word++) {
                if (*word == '\'')
                        buffer_append(buffer, "'\\'", 3);
                buffer_append(buffer, word, 1);
        }
        buffer_append(buffer, "'", 1);
}

char *text_shell_word(const char *word)
{
        CLEANUP(buffer_deinit) struct buffer quoted = { 0 };

        text_append_shell_word(&quoted, word);
        return quoted.failed ? NULL : strndup((const char *)quoted.data, quoted.size);
}

char *text_escape(const char *text)
{
        struct buffer buffer = { 0 };

        text_append_escaped(&buffer, text, strlen(text));
        buffer_append(&buffer, "", 1);
        if (buffer.failed)
                buffer_deinit(&buffer);
        return (char *)buffer.data;
}

char *text_format(const char *format, ...)
{
        va_list arguments;
        char *text;

        va_start(arguments, format);
        int r = vasprintf(&text, format, arguments);
        va_end(arguments);
        return r < 0 ? NULL : text;
}

char *text_print(char *text, size_t size, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, size, format, arguments);
        va_end(arguments);
        return text;
}

bool text_has_prefix(const char *text, const char *prefix)
{
        return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

int text_parse_count(const char *text, uint64_t *ret_count)
{
        char *end;

        errno = 0;
        uint64_t count = strtoull(text, &end, 10);
        if (*text < '0' || *text > '9' || end[strspn(end, " ")] != '\0')
                return -EINVAL;
        if (errno == ERANGE)
                return -ERANGE;
        *ret_count = count;
        return 0;
}

bool text_take_seconds(const char **text, uint64_t *ret_ns)
{
        char *end;
        double seconds = strtod(*text, &end);

        *text = end + strspn(end, " ");
        if (!(seconds >= 0 && seconds < SECONDS_MAX))
                return false;
        *ret_ns = (uint64_t)((long double)seconds * NS_PER_S + 0.5L);
        return true;
}
