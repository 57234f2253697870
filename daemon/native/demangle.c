/* SPDX-License-Identifier: MIT */
#include "native/demangle.h"

#include <string.h>

/* From libiberty, whose demangle.h each distribution installs elsewhere, if at all. */
#define DMGL_AUTO (1 << 8)
char *cplus_demangle(const char *mangled, int options);

char *demangle(const char *name)
{
        return cplus_demangle(name, DMGL_AUTO) ?: strdup(name);
}
