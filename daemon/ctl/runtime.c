/* SPDX-License-Identifier: MIT */
#include "ctl/runtime.h"

#include <stddef.h>

#include "base/macro.h"

int runtime_prepare_all(const struct runtime_wishes *wishes)
{
        static int (*const preparers[])(const struct runtime_wishes *) = {
                runtime_prepare_jvm,
        };
        int r = 0;

        for (size_t i = 0; i < N_ELEMENTS(preparers) && r == 0; i++)
                r = preparers[i](wishes);
        return r;
}
