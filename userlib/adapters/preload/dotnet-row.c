/* SPDX-License-Identifier: MIT */
#include "dotnet-row.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "adapters/dotnet/dotnet.h"

/* Elsewhere the JIT's cycles are not ticks of the counter. */
#if defined(__x86_64__) || defined(__i386__)
#define CYCLES_KNOWN (1U << WIRE_COMPILE_CYCLES)
#else
#define CYCLES_KNOWN 0U
#endif

/* The JIT's type for dynamic methods and IL stubs. The dump has several. */
#define NO_TYPE "(dynamicClass)"

/* A title may have one too, as .NET 8's "Compute edge weights (1, false)". */
static size_t count_separators(const char *start, const char *end)
{
        size_t count = 0;

        for (bool quoted = false; start < end; start++) {
                quoted ^= *start == '"';
                count += *start == ',' && !quoted;
        }
        return count;
}

void dotnet_columns_parse(struct dotnet_columns *columns, const char *header)
{
        static const char *const titles[DOTNET_COLUMN_COUNT] = {
                [DOTNET_IL_BYTES] = ",\"IL Bytes\"",
                [DOTNET_BASIC_BLOCKS] = ",\"Basic Blocks\"",
                [DOTNET_CODE_BYTES] = ",\"Executable Code Bytes\"",
                [DOTNET_CYCLES] = ",\"Total Cycles\"",
        };

        *columns = (struct dotnet_columns){ 0 };
        for (size_t i = 0; i < DOTNET_COLUMN_COUNT; i++) {
                const char *title = strstr(header, titles[i]);

                if (!title)
                        return;
                columns->positions[i] = count_separators(header, title) + 1;
        }
        columns->count = count_separators(header, strchr(header, '\0')) + 1;
}

/* From the right, as the JIT escapes nothing in the name. Returns the comma after that, or NULL. */
static const char *parse_values(const struct dotnet_columns *columns, const char *line,
                                uint64_t values[DOTNET_COLUMN_COUNT])
{
        const char *comma = strchr(line, '\0');

        for (size_t position = columns->count - 1; position > 0; position--) {
                comma = memrchr(line, ',', (size_t)(comma - line));
                if (!comma)
                        return NULL;
                for (size_t i = 0; i < DOTNET_COLUMN_COUNT; i++) {
                        if (columns->positions[i] != position)
                                continue;
                        if (!isdigit((unsigned char)comma[1]))
                                return NULL;
                        values[i] = strtoull(comma + 1, NULL, 10);
                }
        }
        return comma;
}

static void copy_part(char part[DOTNET_ROW_PART_SIZE], const char *text, const char *ends)
{
        size_t length = strcspn(text, ends);

        if (length >= DOTNET_ROW_PART_SIZE)
                length = DOTNET_ROW_PART_SIZE - 1;
        memcpy(part, text, length);
        part[length] = '\0';
}

/* The name is as in "Table`1[int]:Add[long](int,long):this". */
void dotnet_row_parse(struct dotnet_row *row, const struct dotnet_columns *columns,
                      const char *line)
{
        uint64_t values[DOTNET_COLUMN_COUNT] = { 0 };
        const char *end = columns->count > 0 ? parse_values(columns, line, values) : NULL;
        const char *colon = end ? memchr(line, ':', (size_t)(end - line)) : NULL;

        *row = (struct dotnet_row){ 0 };
        if (!colon || line[0] != '"' || end[-1] != '"')
                return;

        row->valid = true;
        copy_part(row->type, line + 1, "[:");
        copy_part(row->method, colon + 1, "[(");
        row->code_size = values[DOTNET_CODE_BYTES];
        row->statistics = (struct wire_statistics){
                .known = 1U << WIRE_IL_BYTES | 1U << WIRE_BASIC_BLOCKS | CYCLES_KNOWN,
                .values[WIRE_IL_BYTES] = values[DOTNET_IL_BYTES],
                .values[WIRE_BASIC_BLOCKS] = values[DOTNET_BASIC_BLOCKS],
                .values[WIRE_COMPILE_CYCLES] = CYCLES_KNOWN ? values[DOTNET_CYCLES] : 0,
        };
}

/* Whether `part` stands between `before` and one of `ends`, or would if it were whole. */
static bool has_part(const char *name, const char *before, const char *part, const char *ends)
{
        size_t length = strlen(part);

        while ((name = strstr(name, before))) {
                name += strlen(before);
                if (strncmp(name, part, length) == 0 &&
                    (length == DOTNET_ROW_PART_SIZE - 1 || strchr(ends, name[length])))
                        return true;
        }
        return false;
}

/* The dump spells types in another way: "void [App] Table`1[System.Int32]::Add(!0,!!0)[Tier]". */
bool dotnet_row_is_about(const struct dotnet_row *row, const char *name, uint64_t code_size)
{
        return row->valid && row->code_size == code_size &&
               !strstr(name, "[" DOTNET_PRECOMPILED "]") &&
               has_part(name, "::", row->method, "[(") &&
               (strcmp(row->type, NO_TYPE) == 0 || has_part(name, "] ", row->type, "[:"));
}
