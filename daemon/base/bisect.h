/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* How many elements meet a condition on the index `at`. Those that do must come first. */
#define BISECT(at, count, condition)                                                               \
        ({                                                                                         \
                size_t low_ = 0, high_ = (count);                                                  \
                while (low_ < high_) {                                                             \
                        size_t at = low_ + (high_ - low_) / 2;                                     \
                        if (condition)                                                             \
                                low_ = (at) + 1;                                                   \
                        else                                                                       \
                                high_ = (at);                                                      \
                }                                                                                  \
                low_;                                                                              \
        })
