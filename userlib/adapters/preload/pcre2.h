/* SPDX-License-Identifier: MIT */
#pragma once

#include "loaded.h"

/* If it has PCRE2 compile patterns to machine code, that code is reported from now on. */
void pcre2_notice_object(const struct loaded_object *object);

/* For a struct runtime that calls PCRE2 through dlsym(). */
void *pcre2_stand_in(void *library, const char *name);
