"""The distribution functions of counts, at a cost that does not grow with them.

A count is at most k when its probability lies below a beta variable with the shapes k + 1 and n - k. Where
all shapes are large, Barndorff-Nielsen's ``r* = r + log(u / r) / r`` gives that event's normal score to about
four decimals. Here r is the signed root of the deviance of the shapes, as a table, and u is a score.
"""

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats

#: The least shape that counts as large.
LARGE = 48.0
_CERTAIN = 9.0  # a score beyond which a probability is 0 or 1
_NEAR_ZERO = 1e-4  # a score below which r* is lost to rounding


def _r_star(score: Floats, unit: Floats, *cells: Floats) -> Floats:
    """Each cell exceeds its expectation by `score` times `unit`. A negative one falls as short."""
    score = np.copysign(np.maximum(np.abs(score), _NEAR_ZERO), score)
    shares = (np.minimum(score * unit / cell, 1 - 1e-16) for cell in cells)
    half = sum(np.abs(cell) * (-np.log1p(-share) - share) for cell, share in zip(cells, shares, strict=True))
    root = np.copysign(np.sqrt(2 * half), score)
    return root + np.log(score / root) / root


@np.errstate(all="ignore")
def beta_above(c: Floats, d: Floats | float, p: Floats) -> Floats:
    """The probability that a beta variable with the shapes c and d exceeds p. With d = 0 it is 1."""
    unit, is_large = np.sqrt(c * d / (c + d)), np.minimum(c, d) >= LARGE
    score = (c - (c + d) * p) / unit
    above = np.where(d > 0, score > 0, 1.0)
    c, d, p, unit = np.broadcast_arrays(c, d, p, unit)
    at = np.nonzero(is_large & ~(np.abs(score) > _CERTAIN))
    above[at] = special.ndtr(_r_star(score[at], unit[at], c[at], -d[at]))
    if not is_large.all():
        at = np.nonzero(~is_large & (d > 0))
        above[at] = 1 - special.betainc(c[at], d[at], p[at])
    return above


@np.errstate(all="ignore")
def beta_above_beta(c: Floats, d: Floats, a: Floats, b: Floats) -> Floats:
    """The probability that a beta variable with the large shapes c and d exceeds one with the shapes a and b.

    If a or b is small, the error of r* is nearly that for the second variable alone, which is known.
    """
    total = a + b + c + d
    p, own, other = (a + c) / total, np.sqrt(c * d / (c + d)), np.sqrt(a * b / (a + b))
    excess, unit = (c * b - a * d) / total, own * other / np.sqrt(total * p * (1 - p))
    score = _r_star(excess / unit, unit, c, -d, -a, b)
    at = np.minimum(a, b) < LARGE
    exact = special.ndtri(np.clip(special.betainc(a[at], b[at], p[at]), 1e-300, 1 - 1e-16))
    score[at] += exact - _r_star(excess[at] / other[at], other[at], -a[at], b[at])
    return special.ndtr(score)
