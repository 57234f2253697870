/* SPDX-License-Identifier: MIT */
#include "v8-flags.h"

#include <string.h>
#include <sys/mman.h>

#include "loaded.h"
#include "segments.h"

#define TYPE_BOOL 0

/* How v8::internal::Flag begins. */
struct flag {
        int type;
        const char *name;
        bool *value;
        const bool *default_value;
};

static bool is_flag(const struct segments *v8, const struct flag *flag, const char *name)
{
        return flag->type == TYPE_BOOL && flag->value &&
               segments_protection(v8, flag->value) & PROT_WRITE &&
               segments_protection(v8, flag->default_value) & PROT_READ &&
               segments_protection(v8, flag->name) & PROT_READ && strcmp(flag->name, name) == 0;
}

/* The table is not exported. Nothing but an entry of the expected layout passes for one. */
static struct flag *find_flag(const char *name)
{
        struct segments v8;

        segments_read(loaded_symbol(V8_GET_VERSION), &v8);
        for (const struct segment *it = v8.items; it < v8.items + v8.count; it++) {
                size_t at = -(size_t)it->start % _Alignof(struct flag);

                if (!(it->protection & PROT_WRITE))
                        continue;
                for (; at + sizeof(struct flag) <= it->size; at += _Alignof(struct flag)) {
                        struct flag *flag = (void *)(it->start + at);

                        if (is_flag(&v8, flag, name) && segments_protection(&v8, flag) & PROT_WRITE)
                                return flag;
                }
        }
        return NULL;
}

/* V8 has then made their memory read-only. */
static bool flags_are_frozen(void)
{
        static const struct flag *flag;

        flag = flag ?: find_flag("freeze_flags_after_init");
        return flag && *flag->value;
}

bool v8_flag_set(const char *name, bool value)
{
        static const bool defaults[] = { false, true };
        struct flag *flag = find_flag(name);

        if (!flag || *flag->value == value)
                return false;

        bool new_default = !*flag->default_value;
        if (!flags_are_frozen())
                *flag->value = value;
        else if (!segments_write(flag->value, &value, sizeof(value), PROT_READ))
                return false;
        flag->default_value = &defaults[new_default];
        return true;
}

bool *v8_flag_hide(const char *name)
{
        struct flag *flag = find_flag(name);

        if (!flag || *flag->value != *flag->default_value || flags_are_frozen())
                return NULL;
        flag->default_value = flag->value;
        return flag->value;
}
