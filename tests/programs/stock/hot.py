# SPDX-License-Identifier: MIT
def hot(number):
    return (number * 31 + 7) % 1009


def run():
    number = 0
    for _ in range(6_000_000):
        number = hot(number)
    return number


print(run())
