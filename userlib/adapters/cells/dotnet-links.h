/* SPDX-License-Identifier: MIT */
/*
 * Where .NET's calls lead. A method calls another through a cell, in the data of that one's
 * precode. The cell belongs to one method for good, but points to its code only once that has run.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "wire.h"

struct dotnet_links {
        struct wire_link *entries; /* to be freed */
        size_t count;
};

struct dotnet_code {
        uint64_t address;
        size_t size;          /* 0 for precompiled code, which uses no such cells */
        const uint8_t *bytes; /* at that address, if they cannot fault; else NULL */
        uint64_t method;      /* its MethodDesc, or 0 if that is not known */
        bool is_dynamic;      /* it is reached through a delegate, so no cell waits for it */
};

/*
 * For a method that is being reported: where its own cells lead, and those of earlier methods that
 * had led nowhere. Any thread may call it, and no address can fault.
 */
struct dotnet_links dotnet_links_find(struct dotnet_code code);
