/* SPDX-License-Identifier: MIT */
#include "v8-flags.h"

#include <pthread.h>
#include <stdint.h>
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

static const char *const names[N_V8_FLAGS] = {
        [V8_COMPACT_CODE_SPACE] = "compact_code_space",
        [V8_FREEZE_FLAGS_AFTER_INIT] = "freeze_flags_after_init",
        [V8_INTERPRETED_FRAMES_NATIVE_STACK] = "interpreted_frames_native_stack",
        [V8_JITLESS] = "jitless",
        [V8_LOG] = "log",
        [V8_PERF_PROF] = "perf_prof",
        [V8_PERF_PROF_UNWINDING_INFO] = "perf_prof_unwinding_info",
        [V8_WASM_WRITE_PROTECT_CODE_MEMORY] = "wasm_write_protect_code_memory",
        [V8_WRITE_PROTECT_CODE_MEMORY] = "write_protect_code_memory",
};

static struct flag *flags[N_V8_FLAGS];

static bool is_flag(const struct segments *v8, const struct flag *flag)
{
        return flag->type == TYPE_BOOL && flag->value &&
               segments_protection(v8, flag->value) & PROT_WRITE &&
               segments_protection(v8, flag->default_value) & PROT_READ &&
               segments_protection(v8, flag->name) & PROT_READ &&
               segments_protection(v8, flag) & PROT_WRITE;
}

static void note_flag(struct flag *flag)
{
        for (size_t i = 0; i < N_V8_FLAGS; i++)
                if (!flags[i] && strcmp(flag->name, names[i]) == 0)
                        flags[i] = flag;
}

/* The table is not exported. Nothing but an entry of the expected layout passes for one. */
static void scan_for_flags(void)
{
        const void *exported = loaded_symbol(V8_GET_VERSION);
        struct segments v8;

        if (exported)
                segments_read(exported, &v8);
        else
                segments_read_program(&v8);
        for (const struct segment *it = v8.items; it < v8.items + v8.count; it++) {
                size_t at = -(size_t)it->start % _Alignof(struct flag);

                if (!(it->protection & PROT_WRITE))
                        continue;
                for (; at + sizeof(struct flag) <= it->size; at += _Alignof(struct flag)) {
                        struct flag *flag = (void *)(it->start + at);

                        if (is_flag(&v8, flag))
                                note_flag(flag);
                }
        }
}

static struct flag *find_flag(enum v8_flag which)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;

        pthread_once(&once, scan_for_flags);
        return flags[which];
}

bool v8_flag_is_on(enum v8_flag which)
{
        const struct flag *flag = find_flag(which);

        return flag && *flag->value;
}

/* V8 has then made their memory read-only. */
static bool flags_are_frozen(void)
{
        return v8_flag_is_on(V8_FREEZE_FLAGS_AFTER_INIT);
}

bool v8_flags_are_settled_by(const void *start, size_t size, int protection)
{
        const struct flag *freeze = find_flag(V8_FREEZE_FLAGS_AFTER_INIT);

        return freeze && (!*freeze->value || (protection == PROT_READ &&
                                              (uintptr_t)freeze->value - (uintptr_t)start < size));
}

bool v8_flag_set(enum v8_flag which, bool value)
{
        static const bool defaults[] = { false, true };
        struct flag *flag = find_flag(which);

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

bool *v8_flag_hide(enum v8_flag which)
{
        struct flag *flag = find_flag(which);

        if (!flag || *flag->value != *flag->default_value || flags_are_frozen())
                return NULL;
        flag->default_value = flag->value;
        return flag->value;
}
