/* SPDX-License-Identifier: MIT */
/*
 * V8 refuses cached code and snapshots that were made under other flags, by a hash of those that
 * differ from their defaults. So a flag is changed here together with its default.
 */
#pragma once

#include <stdbool.h>

/* By their names, with underscores. A flag that this V8 lacks is off, and cannot be changed. */
bool v8_flag_is_on(const char *name);

/* Returns whether that changed it. What the flag implies is not set. */
bool v8_flag_set(const char *name, bool value);

/* Lets a flag that is at its default change unseen from now on. Returns it; any other as NULL. */
bool *v8_flag_hide(const char *name);
