/* SPDX-License-Identifier: MIT */
/*
 * The preload adapter has .NET load the agent at launch for what no file of .NET's has: the token
 * and the lines of the method that a thread has just compiled, and is about to log.
 */
#pragma once

#include "clr.h"

hresult launch_initialize(struct clr_info *runtime);

/* 0 for a dynamic method, or a compile that failed. */
hresult launch_note_compile(uintptr_t method);
