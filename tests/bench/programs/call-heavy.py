# SPDX-License-Identifier: MIT
import sys


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


print(sum(fibonacci(20) for _ in range(int(sys.argv[1]))))
