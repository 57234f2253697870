/* SPDX-License-Identifier: MIT */
#include "store/perfmap.h"

#include <ctype.h>
#include <sys/stat.h>
#include <time.h>

#define MARK_NS 0x4a6954 /* "JiT" */

/* With a byte order mark or without, every other byte of the first address is then zero. */
static bool is_wide(struct bytes text)
{
        const uint8_t *at = text.data;

        return bytes_skip_prefix(&text, "\xff\xfe") || bytes_skip_prefix(&text, "\xfe\xff") ||
               (text.size >= 4 && ((isxdigit(at[0]) && !at[1] && isalnum(at[2]) && !at[3]) ||
                                   (!at[0] && isxdigit(at[1]) && !at[2] && isalnum(at[3]))));
}

int perf_map_init(struct perf_map *map, struct bytes text)
{
        bool has_line_feed = text.size > 0 && memchr(text.data, '\n', text.size);

        *map = (struct perf_map){ text, text, .newline = has_line_feed ? '\n' : '\r' };
        return is_wide(text) ? -EILSEQ : 0;
}

static bool is_blank(uint8_t byte)
{
        return byte == ' ' || byte == '\t' || byte == '\r';
}

static void skip_blanks(struct bytes *text)
{
        while (text->size > 0 && is_blank(text->data[0]))
                bytes_skip(text, 1);
}

/* strtoull() would need a NUL after the file, and would take a sign. */
static bool take_number(struct bytes *text, uint64_t *ret_number)
{
        size_t n_digits = 0;

        if (!bytes_skip_prefix(text, "0x"))
                bytes_skip_prefix(text, "0X");

        *ret_number = 0;
        for (; n_digits < text->size && !is_blank(text->data[n_digits]); n_digits++) {
                int digit = tolower(text->data[n_digits]);

                if (!isxdigit(digit) || *ret_number >> 60)
                        return false;
                *ret_number = *ret_number << 4 | (digit <= '9' ? digit - '0' : digit - 'a' + 10);
        }
        bytes_skip(text, n_digits);
        skip_blanks(text);
        return n_digits > 0;
}

static const char *parse_line(struct bytes line, struct perf_map_entry *entry)
{
        uint64_t size;

        if (!take_number(&line, &entry->address))
                return "it does not begin with a hexadecimal address and a space";
        if (!take_number(&line, &size))
                return "no hexadecimal size follows the address";
        if (size <= UINT32_MAX && entry->address <= UINT64_MAX - size)
                entry->size = (uint32_t)size;
        if (line.size == 0)
                return "it has no name";
        if (line.size > PERF_MAP_NAME_MAX)
                return "the name is longer than 64 KiB";
        if (memchr(line.data, '\0', line.size))
                return "the name has a zero byte";
        if (size == 0)
                return "the size is 0";
        if (size > UINT32_MAX)
                return "the size is 4 GiB or more";
        if (entry->address > UINT64_MAX - size)
                return "it runs past the last address";

        entry->name = line;
        return NULL;
}

bool perf_map_take(struct perf_map *map, struct perf_map_entry *ret_entry)
{
        while (map->rest.size > 0) {
                const uint8_t *end = memchr(map->rest.data, map->newline, map->rest.size);
                struct bytes line = map->rest;

                if (end)
                        line.size = (size_t)(end - line.data);
                bytes_skip(&map->rest, line.size + (end != NULL));
                *ret_entry = (struct perf_map_entry){ .line = ++map->n_lines, .text = line };

                /* On any line, since maps get joined with cat. */
                bytes_skip_prefix(&line, "\xef\xbb\xbf");
                skip_blanks(&line);
                while (line.size > 0 && is_blank(line.data[line.size - 1]))
                        line.size--;
                if (line.size == 0 || line.data[0] == '#')
                        continue;

                ret_entry->mistake = parse_line(line, ret_entry);
                return true;
        }
        return false;
}

bool perf_map_recognize(struct bytes text)
{
        struct perf_map_entry entry;
        struct perf_map map;

        return perf_map_init(&map, text) == 0 && perf_map_take(&map, &entry) && !entry.mistake;
}

int perf_map_mark(int fd)
{
        const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { time(NULL), MARK_NS } };

        return futimens(fd, times) < 0 ? negative_errno() : 0;
}

bool perf_map_has_mark(uint32_t modified_ns)
{
        return modified_ns == MARK_NS;
}

bool perf_map_is_marked(const char *path)
{
        struct stat status;

        return lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
               perf_map_has_mark((uint32_t)status.st_mtim.tv_nsec);
}
