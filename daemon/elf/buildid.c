/* SPDX-License-Identifier: MIT */
#include "elf/buildid.h"

#include <stdio.h>

#include "base/macro.h"

struct build_id build_id_from_bytes(const uint8_t *bytes, size_t size)
{
        struct build_id id = { "" };

        for (size_t i = 0; i < min_u64(size, BUILD_ID_SIZE); i++)
                snprintf(id.text + 2 * i, 3, "%02x", bytes[i]);
        return id;
}

bool build_id_matches(const struct build_id *recorded, const struct build_id *actual)
{
        size_t length = strlen(actual->text);

        return length > 0 && strncmp(recorded->text, actual->text, length) == 0 &&
               length + strspn(recorded->text + length, "0") == strlen(recorded->text);
}
