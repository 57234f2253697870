/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>

/* Whether the JVM's library is there and has yet to make a JVM. Its callers then come to us. */
bool jvm_notice_library(void);

/* What dlsym() is to return in place of a function of the JVM or of an agent, or NULL. */
void *jvm_stand_in(void *library, const char *name);
