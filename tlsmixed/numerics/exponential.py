"""The exponential in plain arithmetic. A loop that calls the C library's cannot run in vector registers."""

import math

import numpy as np

from tlsmixed.numerics.jit import compiled

#: The greatest size of an argument.
WIDEST = 700.0
_ROUNDER = 1.5 * 2.0**52  # a sum with it is a whole number, which its last bits hold
_LN2, _LN2_REST = 0.6931471803691238, 1.9082149292705877e-10  # small multiples of the first are exact
_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@compiled
def exp(y: float) -> float:
    """``2^n exp(r)`` for the whole n that leaves the least r (Cody and Waite 1980), to within rounding."""
    rounded = y * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r, series = y - n * _LN2 - n * _LN2_REST, 0.0
    for coefficient in _SERIES:
        series = series * r + coefficient
    return series * float(np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))
