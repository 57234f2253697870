/* SPDX-License-Identifier: MIT */
/* A sample's stack as a list of locations, from its call chain or from its copy of the stack. */
#pragma once

#include "ctl/samples/locate.h"
#include "unwind/unwind.h"

/* Zeroed but for the locator, it is ready. */
struct stack_reader {
        struct locator *locator;
        struct chain *chain; /* set it to have copies unwound */
        struct buffer locations;
};

/* Returns the number of the stack. Only that of a deferred chain can be empty. */
uint32_t stack_read(struct stack_reader *reader, const struct process *process,
                    const struct event *sample);

/* A sample's part in the kernel, and the rest that came later. */
uint32_t stack_join(struct stack_reader *reader, uint32_t inner, uint32_t outer);
