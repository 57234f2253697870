/* SPDX-License-Identifier: MIT */
#include "base/alloc.h"

static const struct rescue *innermost;

void rescue_begin(struct rescue *rescue, void (*run)(void *userdata), void *userdata)
{
        *rescue = (struct rescue){ run, userdata, innermost };
        innermost = rescue;
}

void rescue_end(const struct rescue *rescue)
{
        innermost = rescue->outer;
}

void exit_out_of_memory(void)
{
        log_error("out of memory");
        while (innermost) {
                const struct rescue *rescue = innermost;

                rescue_end(rescue);
                rescue->run(rescue->userdata);
        }
        exit(EXIT_FAILURE);
}
