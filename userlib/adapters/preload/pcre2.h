/* SPDX-License-Identifier: MIT */
#pragma once

/* For a struct runtime that calls PCRE2 through dlsym(). */
void *pcre2_stand_in(void *library, const char *name);
