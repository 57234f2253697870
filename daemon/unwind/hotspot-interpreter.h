/* SPDX-License-Identifier: MIT */
/*
 * The frames of HotSpot's interpreter. They keep rbp, but while a method is entered or left it is
 * an older frame's, and following it would skip the compiled frames in between.
 */
#pragma once

#include "unwind/hotspot-code.h"

enum unwound hotspot_step_interpreter(const struct space *space, const struct site *site,
                                      struct cursor *cursor, struct shown *shown);
