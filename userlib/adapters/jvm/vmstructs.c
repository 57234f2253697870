/* SPDX-License-Identifier: MIT */
#include "vmstructs.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Even the layout of a table's rows is exported, as in gHotSpotVMTypeEntrySizeOffset. */
static bool read_export(void *library, const char *table, const char *suffix, uintptr_t *ret)
{
        char name[64];

        snprintf(name, sizeof(name), "gHotSpotVM%s%s", table, suffix);
        const uintptr_t *value = dlsym(library, name);
        if (value)
                *ret = *value;
        return value;
}

static bool read_cell(void *library, const char *table, uintptr_t row, const char *column,
                      void *ret, size_t size)
{
        uintptr_t offset;

        if (!row || !read_export(library, table, column, &offset))
                return false;
        memcpy(ret, (const void *)(row + offset), size);
        return true;
}

static const char *text_at(uintptr_t address)
{
        return *(const char *const *)address;
}

/* The row that has `key` in `column`, and `field` as its field's name unless that is NULL; or 0. */
static uintptr_t find_row(void *library, const char *table, const char *column, const char *key,
                          const char *field)
{
        uintptr_t row, stride, key_offset, field_offset = 0;

        if (!read_export(library, table, "s", &row) || !row ||
            !read_export(library, table, "EntryArrayStride", &stride) || stride == 0 ||
            !read_export(library, table, column, &key_offset) ||
            (field && !read_export(library, table, "EntryFieldNameOffset", &field_offset)))
                return 0;

        for (; text_at(row + key_offset); row += stride)
                if (strcmp(text_at(row + key_offset), key) == 0 &&
                    (!field || strcmp(text_at(row + field_offset) ?: "", field) == 0))
                        return row;
        return 0;
}

static uintptr_t find_type(void *library, const char *type)
{
        return find_row(library, "Type", "EntryTypeNameOffset", type, NULL);
}

size_t vmstructs_size(void *library, const char *type)
{
        size_t size = 0;

        read_cell(library, "Type", find_type(library, type), "EntrySizeOffset", &size,
                  sizeof(size));
        return size;
}

bool vmstructs_constant_is(void *library, const char *name, int32_t value)
{
        uintptr_t row = find_row(library, "IntConstant", "EntryNameOffset", name, NULL);
        int32_t found;

        return read_cell(library, "IntConstant", row, "EntryValueOffset", &found, sizeof(found)) &&
               found == value;
}

/* Fields change their width between releases. The table of types lacks some that fields have. */
static size_t type_size(void *library, const char *type)
{
        if (strchr(type, '*'))
                return sizeof(void *);
        if (strcmp(type, "volatile signed char") == 0)
                return 1;
        if (strcmp(type, "int16_t") == 0)
                return 2;
        return vmstructs_size(library, type);
}

struct vm_field vmstructs_field(void *library, const char *names)
{
        struct vm_field field = { 0 };
        const char *type;
        int32_t is_static;
        uintptr_t row = 0;
        char name[64];

        for (int length; !row && sscanf(names, "%63s%n", name, &length) == 1; names += length) {
                char *colon = strrchr(name, ':');

                colon[-1] = '\0';
                row = find_row(library, "Struct", "EntryTypeNameOffset", name, colon + 1);
        }
        if (!read_cell(library, "Struct", row, "EntryTypeStringOffset", &type, sizeof(type)) ||
            !read_cell(library, "Struct", row, "EntryIsStaticOffset", &is_static,
                       sizeof(is_static)) ||
            !read_cell(library, "Struct", row,
                       is_static ? "EntryAddressOffset" : "EntryOffsetOffset", &field.offset,
                       sizeof(field.offset)) ||
            !type)
                return field;

        field.size = type_size(library, type);
        field.is_signed = type[0] != 'u';
        field.found = field.size > 0;
        return field;
}

/* In one access, as the JVM may be changing it. */
intptr_t vm_field_read(const struct vm_field *field, uintptr_t object)
{
        const volatile void *at = (const void *)(object + field->offset);

        switch (field->size) {
        case 1:
                return *(const volatile uint8_t *)at;
        case 2:
                return field->is_signed ? *(const volatile int16_t *)at
                                        : *(const volatile uint16_t *)at;
        case 4:
                return *(const volatile int32_t *)at;
        default:
                return *(const volatile intptr_t *)at;
        }
}
