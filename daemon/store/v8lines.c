/* SPDX-License-Identifier: MIT */
#include "store/v8lines.h"

#include "base/cleanup.h"

#define SPOILED_BYTES 16
#define RECORD_ALIGN 8
#define LOST_START "..."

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

/* The last `size` bytes of the script in "JS:*f SCRIPT:LINE:COLUMN", if it is that long. */
static const uint8_t *find_own_script(struct bytes name, size_t size)
{
        for (int i = 0; i < 2; i++) {
                const uint8_t *colon = memrchr(name.data, ':', name.size);

                name.size = colon ? (size_t)(colon - name.data) : 0;
        }
        return name.size > size && name.data[name.size - size - 1] == ' '
                       ? name.data + name.size - size
                       : NULL;
}

static void append_name(struct buffer *storage, struct bytes name, const struct function *function)
{
        size_t spoiled = min_u64(name.size, SPOILED_BYTES), kept = name.size - spoiled;
        const uint8_t *own = find_own_script(function->name, name.size);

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

void v8_mend_lines(struct foreign_item *item, struct buffer *storage)
{
        struct bytes rest = item->v8_lines, *lines = &item->function.lines, name;
        struct dump_line line;

        if (rest.size == 0)
                return;

        storage->size = 0;
        while (bytes_read(&rest, &line, sizeof(line)) && take_name(&rest, &item->function, &name)) {
                buffer_append(storage, &line, sizeof(line));
                append_name(storage, name, &item->function);
        }
        if (storage->failed || storage->size == 0 || rest.size >= RECORD_ALIGN)
                return;
        if (storage->size != lines->size || memcmp(storage->data, lines->data, lines->size) != 0)
                *lines = (struct bytes){ storage->data, storage->size };
}
