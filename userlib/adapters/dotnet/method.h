/* SPDX-License-Identifier: MIT */
/* One body of a method, as the runtime's events describe it. */
#pragma once

#include "payload.h"

/* Where the code of each IL offset starts, in two arrays of 32 bits. */
struct il_map {
        uint64_t method_id;
        size_t count;
        struct payload il_offsets, starts;
};

struct method {
        uint64_t id;
        uintptr_t module;
        const void *address;
        uint32_t size;
        uint32_t token;
        uint32_t flags;
        struct utf16 type, name, signature;

        /* Not in the event. */
        struct utf16 assembly;
        struct il_map map; /* empty unless a rundown has it, and its module is never unloaded */
};

/* MethodLoadVerbose, MethodUnloadVerbose and MethodDCEndVerbose, of any version. */
bool method_parse(struct method *method, struct payload payload);

/* R2RGetEntryPoint, which gives no module, token or size. */
bool method_parse_entry_point(struct method *method, struct payload payload);

/* MethodDCEndILToNativeMap. Empty unless it is whole, and about the assembly's own IL. */
struct il_map method_parse_map(struct payload payload);

/* As in .NET's own jitdump: `void [Assembly] Type::Name(int32)[Tier]`. Free it; NULL is failure. */
char *method_name(const struct method *method);
