/* SPDX-License-Identifier: MIT */
/* How the preload adapter lends the program's writes to another adapter that has no thread. */
#pragma once

#define ON_WRITE_SYMBOL "jitdump_preload_on_write"

/* From now on, `tend` is called before each of them. */
__attribute__((visibility("default"))) void jitdump_preload_on_write(void (*tend)(void));
