/* SPDX-License-Identifier: MIT */
/* The time log of .NET's JIT: a header, a row, and a name from the dump, with NULs between. */
#include <string.h>

#include "adapters/preload/dotnet-row.h"
#include "base/cleanup.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        CLEANUP(freep) char *header = calloc(size + 3, 1);
        struct dotnet_columns columns;
        struct dotnet_row row;

        assert(header);
        memcpy(header, data, size);

        const char *line = strchr(header, '\0') + 1, *name = strchr(line, '\0') + 1;

        dotnet_columns_parse(&columns, header);
        dotnet_row_parse(&row, &columns, line);
        if (dotnet_row_is_about(&row, name, row.code_size))
                assert(strstr(name, row.method));
        return 0;
}
