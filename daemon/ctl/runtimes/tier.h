/* SPDX-License-Identifier: MIT */
#pragma once

#include "base/bytes.h"

/* The tier that .NET or V8 marks in a function's name, or "". */
const char *tier_of_name(struct bytes name);
