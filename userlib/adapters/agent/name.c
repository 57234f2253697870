/* SPDX-License-Identifier: MIT */
#include "name.h"

#include <stdlib.h>

#include "jitdump.h"

bool name_begin(struct name *name)
{
        *name = (struct name){ 0 };
        name->out = open_memstream(&name->text, &name->length);
        return name->out;
}

char *name_end(struct name *name)
{
        bool failed = ferror(name->out);

        if (fclose(name->out) != 0 || failed || !name->text) {
                free(name->text);
                return NULL;
        }
        if (name->length > JITDUMP_NAME_MAX) {
                size_t end = JITDUMP_NAME_MAX;

                while ((name->text[end] & 0xc0) == 0x80)
                        end--;
                name->text[end] = '\0';
        }
        return name->text;
}

/* Not iconv(): it loads modules, which a container may lack, under locks of the runtime. */
bool name_put_utf16(FILE *out, char16_t unit, char16_t next)
{
        static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
        bool pair = (unit & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00;
        char32_t c = unit;

        if (pair)
                c = 0x10000 + ((c & 0x3ff) << 10 | (next & 0x3ff));
        else if ((c & 0xf800) == 0xd800)
                c = REPLACEMENT_CHARACTER;

        int more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
        fputc((int)(leads[more] | c >> 6 * more), out);
        while (more-- > 0)
                fputc((int)(0x80 | (c >> 6 * more & 0x3f)), out);
        return pair;
}
