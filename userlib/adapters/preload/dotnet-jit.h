/* SPDX-License-Identifier: MIT */
/*
 * Gives .NET's JIT a setting that is in no variable. The JIT starts at the first compile, and a
 * precompiled program would see a variable until then.
 */
#pragma once

/* Both are ASCII, and must last. It has no effect on a JIT that is built into the program. */
void dotnet_jit_set(const char *name, const char *value);

/* Watches the library that will look the JIT up, if that is there and we have a setting. */
void dotnet_jit_watch(void);

/* What dlsym() is to return in place of the JIT's entry point, or NULL. */
void *dotnet_jit_stand_in(void *library, const char *name);
