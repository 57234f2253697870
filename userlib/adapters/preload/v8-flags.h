/* SPDX-License-Identifier: MIT */
/*
 * V8 refuses cached code and snapshots that were made under other flags, by a hash of those that
 * differ from their defaults. So a flag is changed here together with its default.
 */
#pragma once

#include <stdbool.h>

#define V8_GET_VERSION "_ZN2v82V810GetVersionEv"

/*
 * Flags go by their names, with underscores. This returns whether it changed the flag, which a V8
 * may also lack. What the flag implies is not set.
 */
bool v8_flag_set(const char *name, bool value);

/* Lets a flag change unseen from now on, and returns it. NULL if it is frozen or was given. */
bool *v8_flag_hide(const char *name);
