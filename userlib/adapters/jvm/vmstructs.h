/* SPDX-License-Identifier: MIT */
/* The tables in which HotSpot describes its own data to debuggers: gHotSpotVMStructs and its kin.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An integer, a pointer or an embedded structure. */
struct vm_field {
        bool found;
        bool is_signed;
        size_t size;
        uintptr_t offset; /* of a static field, its address */
};

/* `library` is a handle of libjvm.so. A name is "Type::_field"; of several, the first that exists.
 */
struct vm_field vmstructs_field(void *library, const char *names);

/* 0 if there is no such type. */
size_t vmstructs_size(void *library, const char *type);

bool vmstructs_constant_is(void *library, const char *name, int32_t value);

/* `object` is 0 for a static field. */
intptr_t vm_field_read(const struct vm_field *field, uintptr_t object);
