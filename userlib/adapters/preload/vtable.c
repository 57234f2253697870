/* SPDX-License-Identifier: MIT */
#include "vtable.h"

#include <sys/mman.h>

#include "loaded.h"
#include "segments.h"

#define SLOTS_MAX 64

int vtable_find_slot(const char *vtable, const char *method)
{
        void **slots = loaded_symbol(vtable), *function = loaded_symbol(method);
        struct segments segments;

        segments_read(slots, &segments);
        for (int i = 0; slots && function && i < SLOTS_MAX; i++)
                if (segments_protection(&segments, slots + i) & PROT_READ && slots[i] == function)
                        return i;
        return -1;
}

void *vtable_override(const char *vtable, int slot, void *replacement)
{
        void **slots = loaded_symbol(vtable);
        struct segments segments;

        if (!slots || slot < 0)
                return NULL;

        segments_read(slots, &segments);
        void *original = slots[slot];

        return segments_store_pointer(&segments, slots + slot, replacement) ? original : NULL;
}
