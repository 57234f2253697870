/* SPDX-License-Identifier: MIT */
/*
 * V8 refuses cached code and snapshots that were made under other flags, by a hash of those that
 * differ from their defaults. So a flag is changed here together with its default.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define V8_GET_VERSION "_ZN2v82V810GetVersionEv"
#define V8_GET_ISOLATE "_ZN2v87Isolate10GetCurrentEv"

enum v8_flag {
        V8_COMPACT_CODE_SPACE,
        V8_FREEZE_FLAGS_AFTER_INIT,
        V8_INTERPRETED_FRAMES_NATIVE_STACK,
        V8_JITLESS,
        V8_LOG,
        V8_PERF_PROF,
        V8_PERF_PROF_UNWINDING_INFO,
        V8_WASM_WRITE_PROTECT_CODE_MEMORY,
        V8_WRITE_PROTECT_CODE_MEMORY,
        N_V8_FLAGS,
};

bool v8_flag_is_on(enum v8_flag which);

/*
 * Whether such an mprotect() shows that V8 has read its flags. It then freezes them, unless one of
 * them says not to.
 */
bool v8_flags_are_settled_by(const void *start, size_t size, int protection);

/* Returns whether it changed the flag, which a V8 may also lack. What it implies is not set. */
bool v8_flag_set(enum v8_flag which, bool value);

/* Lets a flag change unseen from now on, and returns it. NULL if it is frozen or was given. */
bool *v8_flag_hide(enum v8_flag which);
