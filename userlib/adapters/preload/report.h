/* SPDX-License-Identifier: MIT */
/* For a runtime that writes no dump, and whose hook gives us each function: libjitdump's handle. */
#pragma once

#include "jitdump.h"

/* The process's one handle, or NULL if it may not connect. The first caller names the runtime. */
struct jitdump *report_handle(const char *runtime);
