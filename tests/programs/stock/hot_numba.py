# SPDX-License-Identifier: MIT
import numba


@numba.njit
def hot(rounds):
    total = 0
    for step in range(rounds):
        total = (total * 31 + step) % 1009
    return total


print(hot(100_000_000))
