/* SPDX-License-Identifier: MIT */
#include "native/demangle.h"

#include <string.h>

/* Else libiberty declares its own. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

char *demangle(const char *name)
{
        return cplus_demangle(name, DMGL_AUTO) ?: strdup(name);
}
