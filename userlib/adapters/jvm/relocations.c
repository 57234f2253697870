/* SPDX-License-Identifier: MIT */
#include "relocations.h"

#include <stdbool.h>

/* It comes before an entry that has data, and holds that data or the number of its halfwords. */
#define DATA_PREFIX 15

#define CALL_OPCODE 0xe8

static bool is_wanted(unsigned type)
{
        return (type >= HOTSPOT_OOP && type <= HOTSPOT_STATIC_STUB) || type == HOTSPOT_METADATA ||
               type == HOTSPOT_POST_CALL_NOP || type == HOTSPOT_ENTRY_GUARD;
}

size_t relocations_read(struct relocations table, const uint8_t *code, size_t size,
                        struct hotspot_relocation *ret_entries, size_t room)
{
        unsigned type_shift = 16 - table.type_bits, has_length = 1U << (type_shift - 1);
        uintptr_t offset = (uintptr_t)table.origin - (uintptr_t)code;
        size_t count = 0;

        for (size_t i = 0; i < (size_t)(table.end - table.start) && count < room; i++) {
                unsigned entry = table.start[i], type = entry >> type_shift;

                if (type == DATA_PREFIX) {
                        i += entry & has_length ? entry & (has_length - 1) : 0;
                        continue;
                }
                offset += entry & ((1U << table.offset_bits) - 1);
                /* The constants lie before the code. */
                if (!is_wanted(type) || offset >= size || offset >= HOTSPOT_OFFSET_LIMIT)
                        continue;
                if (type >= HOTSPOT_VIRTUAL_CALL && type <= HOTSPOT_STATIC_CALL &&
                    code[offset] != CALL_OPCODE)
                        return 0;
                ret_entries[count++] = (struct hotspot_relocation){ offset, type };
        }
        return count;
}
