/* SPDX-License-Identifier: MIT */
/* Finds the caller of any frame but a JVM's: by its role, its table or its instructions. */
#pragma once

#include "unwind/space.h"

/* It is nameless if it is an interpreter's, and lacks the name of the function that it runs. */
enum unwound frame_step(const struct space *space, const struct site *site, struct cursor *cursor,
                        struct shown *shown);
