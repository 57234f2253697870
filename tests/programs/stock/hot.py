# SPDX-License-Identifier: MIT
def hot(number):
    for step in range(50):
        number = (number * 31 + step) % 1009
    return number


def run():
    number = 0
    for _ in range(200_000):
        number = hot(number)
    return number


print(run())
