/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

/* Whether this is native code of .NET's runtime. */
bool dotnet_holds(const void *code);
