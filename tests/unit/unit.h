/* SPDX-License-Identifier: MIT */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

/* Seed it with srand48(). */
static inline uint64_t random_below(uint64_t bound)
{
        return (uint64_t)(drand48() * (double)bound);
}
