/* SPDX-License-Identifier: MIT */
/* The lines of the time log of .NET's JIT. Its columns differ between versions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "wire.h"

/* Every thread of every process has a row, so it keeps only the start of a long name. */
#define DOTNET_ROW_PART_SIZE 96

enum dotnet_column {
        DOTNET_IL_BYTES,
        DOTNET_BASIC_BLOCKS,
        DOTNET_CODE_BYTES,
        DOTNET_CYCLES,
        DOTNET_COLUMN_COUNT,
};

struct dotnet_columns {
        size_t count; /* 0 if one that we need is missing */
        size_t positions[DOTNET_COLUMN_COUNT];
};

struct dotnet_row {
        bool valid;
        char type[DOTNET_ROW_PART_SIZE], method[DOTNET_ROW_PART_SIZE]; /* without type arguments */
        uint64_t code_size;
        struct wire_statistics statistics;
};

void dotnet_columns_parse(struct dotnet_columns *columns, const char *header);
void dotnet_row_parse(struct dotnet_row *row, const struct dotnet_columns *columns,
                      const char *line);

/* `name` is the dump's. */
bool dotnet_row_is_about(const struct dotnet_row *row, const char *name, uint64_t code_size);
