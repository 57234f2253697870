/* SPDX-License-Identifier: MIT */
#include "store/v8lines.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define SPOILED_BYTES 16
#define RECORD_ALIGN 8
#define LOST_START "..."

struct entry {
        struct dump_line line;
        struct bytes file;
};

enum v8_tier v8_find_tier(struct bytes name)
{
        /* Before V8 11 the tag was not "JS:". An "o" marks code for on-stack replacement. */
        static const char *const tags[] = { "JS:",       "JS:o",    "LazyCompile:",
                                            "Function:", "Script:", "Eval:" };
        static const char marks[] = { V8_IGNITION, V8_SPARKPLUG, V8_MAGLEV, V8_TURBOFAN };

        for (size_t i = 0; i < N_ELEMENTS(tags); i++) {
                size_t length = strlen(tags[i]);

                if (name.size > length && memcmp(name.data, tags[i], length) == 0 &&
                    memchr(marks, name.data[length], sizeof(marks)))
                        return name.data[length];
        }
        return V8_NO_TIER;
}

static bool is_padding(struct bytes bytes)
{
        static const uint8_t zeros[RECORD_ALIGN];

        return bytes.size < RECORD_ALIGN && memcmp(bytes.data, zeros, bytes.size) == 0;
}

static bool begins_entry(struct bytes bytes, const struct function *function)
{
        struct dump_line line;

        return bytes_read(&bytes, &line, sizeof(line)) &&
               line.address - function->lines_base <= function->code.size;
}

/* Takes a name up to the NUL that another entry follows, or the record's end. */
static bool take_name(struct bytes *rest, const struct function *function, struct bytes *ret_name)
{
        const uint8_t *start = rest->data;

        for (struct bytes part; bytes_take_string(rest, &part);) {
                *ret_name = (struct bytes){ start, (size_t)(part.data - start) + part.size };
                if (is_padding(*rest) || begins_entry(*rest, function))
                        return true;
                if (ret_name->size >= SPOILED_BYTES)
                        break;
        }
        return false;
}

static bool take_entry(struct bytes *rest, const struct function *function, struct entry *ret_entry)
{
        return bytes_read(rest, &ret_entry->line, sizeof(ret_entry->line)) &&
               take_name(rest, function, &ret_entry->file);
}

static bool is_repeat_mark(struct bytes file)
{
        return file.size == 1 && file.data[0] == 0xff;
}

/* A pointer has a zero byte, but a shorter name may end before that. */
static bool is_surely_unspoiled(struct bytes file)
{
        return file.size >= sizeof(uint64_t) && !memchr(file.data, '\0', file.size);
}

bool v8_names_inlined_scripts(const struct foreign_item *item)
{
        struct bytes rest = item->v8_lines;
        struct entry first, entry;

        if (v8_find_tier(item->function.name) != V8_TURBOFAN ||
            !take_entry(&rest, &item->function, &first) || !is_surely_unspoiled(first.file))
                return false;
        while (take_entry(&rest, &item->function, &entry))
                if (is_surely_unspoiled(entry.file) && !bytes_equal(entry.file, first.file))
                        return true;
        return false;
}

/* The last `size` bytes of the script in "JS:*f SCRIPT:LINE:COLUMN". V8 10 gives no column. */
static const uint8_t *find_own_script(struct bytes name, size_t size)
{
        for (int i = 0; i < 2; i++) {
                const uint8_t *colon = memrchr(name.data, ':', name.size);

                name.size = colon ? (size_t)(colon - name.data) : 0;
                if (name.size > size && name.data[name.size - size - 1] == ' ')
                        return name.data + name.size - size;
        }
        return NULL;
}

static void append_entry(struct buffer *storage, const struct entry *entry,
                         const struct function *function)
{
        struct bytes name = entry->file;
        size_t spoiled = min_u64(name.size, SPOILED_BYTES), kept = name.size - spoiled;
        const uint8_t *own = find_own_script(function->name, name.size);

        buffer_append(storage, &entry->line, sizeof(entry->line));
        if (!memchr(name.data, '\0', spoiled)) {
                buffer_append(storage, name.data, name.size);
        } else if (own && memcmp(own + spoiled, name.data + spoiled, kept) == 0) {
                buffer_append(storage, own, name.size);
        } else {
                /* The function's name does not show its script. */
                buffer_append(storage, LOST_START, strlen(LOST_START));
                buffer_append(storage, name.data + spoiled, kept);
        }
        buffer_append(storage, "", 1);
}

static void append_no_line(struct buffer *storage, uint64_t address)
{
        buffer_append(storage, &(struct dump_line){ .address = address }, sizeof(struct dump_line));
        buffer_append(storage, "", 1);
}

static bool has_suffix(struct bytes name, const char *suffix)
{
        size_t size = strlen(suffix);

        return name.size >= size && memcmp(name.data + name.size - size, suffix, size) == 0;
}

static bool is_transpiled(struct bytes file)
{
        static const char *const suffixes[] = { ".ts", ".mts", ".cts", ".tsx", ".jsx" };

        for (size_t i = 0; i < N_ELEMENTS(suffixes); i++)
                if (has_suffix(file, suffixes[i]))
                        return true;
        return false;
}

/* Offsets do not matter to a function that is all on one line. */
static void keep_only_line(const struct foreign_item *item, struct buffer *storage)
{
        struct bytes rest = item->v8_lines;
        struct entry first, entry;

        if (!take_entry(&rest, &item->function, &first) || is_transpiled(first.file))
                return;
        while (!is_padding(rest))
                if (!take_entry(&rest, &item->function, &entry) ||
                    entry.line.line != first.line.line)
                        return;
        first.line = (struct dump_line){ item->function.lines_base, first.line.line, 0 };
        append_entry(storage, &first, &item->function);
}

/* Takes ":" and a number off the end. */
static bool cut_number(struct bytes *name)
{
        size_t size = name->size;

        while (size > 0 && isdigit(name->data[size - 1]))
                size--;
        if (size == 0 || size == name->size || name->data[size - 1] != ':')
                return false;
        name->size = size - 1;
        return true;
}

/* Whether this is the place that the function's name ends with. V8 10 gives no column. */
static bool is_own_start(const struct dump_line *line, struct bytes name)
{
        char place[sizeof(":4294967295:4294967295")];
        struct bytes script = name;

        cut_number(&script);
        if (cut_number(&script))
                snprintf(place, sizeof(place), ":%" PRIu32 ":%" PRIu32, line->line,
                         line->discriminator);
        else
                snprintf(place, sizeof(place), ":%" PRIu32, line->line);
        return has_suffix(name, place);
}

/* With `files_count`, the entries' files are right, or one entry late. */
static void keep_sure_lines(const struct foreign_item *item, bool files_count,
                            struct buffer *storage)
{
        struct bytes rest = item->v8_lines;
        struct entry entry, next = { 0 };
        bool more = take_entry(&rest, &item->function, &entry), kept = true;
        bool in_own_script = more && is_own_start(&entry.line, item->function.name) &&
                             !is_transpiled(entry.file);
        size_t n_sure = 0;

        for (; more; entry = next) {
                more = take_entry(&rest, &item->function, &next);

                bool sure = in_own_script ||
                            (files_count && more && !is_repeat_mark(entry.file) &&
                             bytes_equal(entry.file, next.file) && !is_transpiled(entry.file));
                if (sure)
                        append_entry(storage, &entry, &item->function);
                else if (kept)
                        append_no_line(storage, entry.line.address);
                kept = sure;
                n_sure += sure;
                in_own_script = in_own_script && more && is_repeat_mark(next.file);
        }

        /* The last entry must not stand for those that could not be read. */
        if (n_sure == 0 || (kept && !is_padding(rest)))
                storage->size = 0;
}

void v8_mend_lines(struct foreign_item *item, struct buffer *storage)
{
        enum v8_tier tier =
                item->v8_lines.size > 0 ? v8_find_tier(item->function.name) : V8_NO_TIER;
        struct bytes *lines = &item->function.lines;

        /* WebAssembly's lines come from a source map, by other code. */
        if (tier == V8_NO_TIER)
                return;

        storage->size = 0;
        if (tier == V8_TURBOFAN)
                keep_sure_lines(item, item->v8_names_inlined || v8_names_inlined_scripts(item),
                                storage);
        else if (tier != V8_MAGLEV)
                keep_only_line(item, storage);

        if (storage->failed || storage->size == 0)
                *lines = (struct bytes){ 0 };
        else if (storage->size != lines->size ||
                 memcmp(storage->data, lines->data, lines->size) != 0)
                *lines = (struct bytes){ storage->data, storage->size };
}
