/* SPDX-License-Identifier: MIT */
#include "perfdata/fault.h"

#include <stdarg.h>
#include <stdio.h>

int fault_set(struct fault *fault, int error, const char *format, ...)
{
        va_list arguments;

        errno = -error;
        va_start(arguments, format);
        vsnprintf(fault->text, sizeof(fault->text), format, arguments);
        va_end(arguments);
        return error;
}
