/* SPDX-License-Identifier: MIT */
/* What only its name tells of a frame. */
#pragma once

#include "unwind/space.h"

enum role {
        ROLE_NONE,
        ROLE_OUTERMOST,
        ROLE_INTERPRETER,       /* it stands for a function, whose name it lacks */
        ROLE_BEHIND_TRAMPOLINE, /* the same, unless JIT code has called it and has that name */
        ROLE_MUTE_INTERPRETER,  /* the same, in a runtime that has no way to tell those names */
        ROLE_CALLERS_OFF_STACK, /* the runtime keeps them in memory that is not copied */
};

enum role role_of(const struct site *site, uint64_t address);
