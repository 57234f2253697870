# SPDX-License-Identifier: MIT
"""Spends its time in a loop, its bridges, and the slow paths of the write barrier."""


class Cell:
    pass


def hot(rounds):
    cells, number = [Cell() for _ in range(50_000)], 0
    for step in range(rounds):
        number = (number * 31 + step) % 1009
        if step % 3 == 0:
            cells[step % len(cells)].value = (number, step)
    return number


print(hot(40_000_000))
