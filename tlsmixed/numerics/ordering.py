"""Sort rows by their group, in linear time."""

import numpy as np

from tlsmixed.arrays import Integers
from tlsmixed.numerics.jit import compiled


@compiled
def group_order(codes: Integers, count: int) -> tuple[Integers, Integers]:
    """A stable order that sorts codes in 0 .. count - 1, and where each code starts in it."""
    starts = np.zeros(count + 2, np.intp)
    for code in codes:
        starts[code + 2] += 1
    for code in range(count):
        starts[code + 2] += starts[code + 1]
    order = np.empty(len(codes), np.intp)
    for position in range(len(codes)):
        order[starts[codes[position] + 1]] = position
        starts[codes[position] + 1] += 1
    return order, starts[:-1]
