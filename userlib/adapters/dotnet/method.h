/* SPDX-License-Identifier: MIT */
/* One body of a method, as the runtime's events describe it. */
#pragma once

#include "payload.h"

struct method {
        uint64_t id;
        uintptr_t module;
        const void *address;
        uint32_t size;
        uint32_t token;
        uint32_t flags;
        struct utf16 type, name, signature;
        struct utf16 assembly; /* not in the event */
};

/* MethodLoadVerbose, MethodUnloadVerbose and MethodDCEndVerbose, of any version. */
bool method_parse(struct method *method, struct payload payload);

/* R2RGetEntryPoint, which gives no module, token or size. */
bool method_parse_entry_point(struct method *method, struct payload payload);

/* As in .NET's own jitdump: `void [Assembly] Type::Name(int32)[Tier]`. Free it; NULL is failure. */
char *method_name(const struct method *method);
