/* SPDX-License-Identifier: MIT */
/*
 * The agent's one job when the preload adapter has .NET load it at launch: to know the metadata
 * token of a method as .NET logs its code, which no file of .NET's has.
 */
#pragma once

#include "clr.h"

/* The profiler's callbacks. */
hresult tokens_initialize(struct clr_object *self, struct clr_object *runtime);
hresult tokens_note(struct clr_object *self, uintptr_t method);
hresult tokens_note_dynamic(struct clr_object *self);

/* Of the method that this thread has just compiled, or 0. Private to the preload adapter. */
__attribute__((visibility("default"))) uint32_t jitdump_dotnet_token(void);
