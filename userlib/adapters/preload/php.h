/* SPDX-License-Identifier: MIT */
#pragma once

#include "loaded.h"

/* If opcache is in it, has its JIT report to us. That must be before PHP starts opcache. */
void php_notice_object(const struct loaded_object *object);
