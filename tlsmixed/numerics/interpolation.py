"""A costly smooth function of very many numbers, from its values at a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev

from tlsmixed.arrays import Floats

#: The number of values from which an interpolant is tried.
MANY_VALUES = 1_000
_DEGREES = (8, 32)
_PRECISION = 1e-11


def interpolated(function: Callable[[Floats], Floats], values: Floats) -> Floats:
    """An elementwise function. For many values it is Chebyshev's interpolant, if that has settled."""
    if np.size(values) < MANY_VALUES:
        return function(values)
    ends = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    if ends[0] == ends[1]:
        return np.where(np.isnan(values), np.nan, function(ends[0]))
    for degree in _DEGREES if np.isfinite(ends).all() else ():
        series = Chebyshev.interpolate(function, degree, ends)
        if np.abs(series.coef[-2:]).max() < (least := _PRECISION * abs(series.coef[0])):
            return series.trim(least / 10)(values)
    return function(values)
