/* SPDX-License-Identifier: MIT */
/* An agent's own thread. */
#pragma once

#include <stdbool.h>

/* It is detached, and has all signals blocked, since those are the runtime's business. */
bool thread_start(void *(*run)(void *unused));
