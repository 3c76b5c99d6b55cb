"""The distribution functions of counts, at a cost that does not grow with them.

A count is at most k when its probability lies below a beta variable with the shapes k + 1 and n - k. Where
all shapes are large, Barndorff-Nielsen's ``r* = r + log(u / r) / r`` gives that event's normal score to about
four decimals. Here r is the signed root of the deviance of the shapes, as a table, and u is a score.
Where one is small, the beta's power series is short. The compiled functions run in the lanes of `arithmetic`.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.numerics.elementary import WIDTH
from tlsmixed.numerics.jit import compiled, compiled_arithmetic

#: The least shape that counts as large.
LARGE = 48.0
_CERTAIN = 9.0  # a score beyond which a probability is 0 or 1
_NEAR_ZERO = 1e-4  # a score below which r* is lost to rounding
_CANCELLING = 1e6  # a shape whose log gamma has only eight decimals
_NEGLIGIBLE, _PRECISION = 1e-18, 1e-11  # a probability, and a share of one

_LOOP = """
from tlsmixed.numerics.large_counts import {name}
def kernel(given, out):
    for i in range(given.shape[1]):
        out[0, i] = {name}({arguments})
"""


@cache
def _kernel(name: str, count: int) -> Callable[..., None]:
    arguments = ", ".join(f"given[{k}, i]" for k in range(count))
    return compiled_arithmetic(_LOOP.format(name=name, arguments=arguments))


def _elementwise(function: Callable[..., float], *arguments: Floats | float) -> Floats:
    """One of this module's compiled functions, at arrays that broadcast."""
    together = np.broadcast(*arguments)
    given = np.empty((len(arguments), max(together.size, WIDTH)))
    given[:, together.size :] = np.nan
    for row, each in zip(given, arguments, strict=True):
        row[: together.size].reshape(together.shape)[...] = each
    _kernel(function.__name__, len(given))(given, out := np.empty((1, given.shape[1])))
    return out[0, : together.size].reshape(together.shape)


@compiled
def _half_deviance(excess: float, cell: float) -> float:
    """That of a cell which exceeds its expectation by so much. A negative one falls as short."""
    share = min(excess / cell, 1 - 1e-16)
    series = share * share * (1 / 2 + share * (1 / 3 + share * (1 / 4 + share * (1 / 5 + share / 6))))
    return abs(cell) * (series if abs(share) < 3e-3 else -math.log(1 - share) - share)


@compiled
def _r_star(score: float, unit: float, c: float, d: float, a: float, b: float) -> float:
    """The cells c and b exceed their expectations by `score` times `unit`. If a is 0, c and d are all."""
    score = math.copysign(max(abs(score), _NEAR_ZERO), score)
    half = _half_deviance(score * unit, c) + _half_deviance(score * unit, -d)
    if a > 0:
        half = half + _half_deviance(score * unit, -a) + _half_deviance(score * unit, b)
    root = math.copysign(math.sqrt(2 * half), score)
    return root + math.log(score / root) / root


@compiled
def _beta_below(a: float, b: float, x: float, log_beta: float) -> float:
    """The incomplete beta function if a shape is small, by its series about the nearer end (DLMF 8.17.8)."""
    is_mirrored = x > 0.5
    a, b, x = (b, a, 1 - x) if is_mirrored else (a, b, x)
    rest = 1 - x
    log_rest = -x if rest == 1 else math.log(rest) * x / (1 - rest)  # which undoes the rounding of `rest`
    term = math.exp(a * math.log(x) + b * log_rest - log_beta - math.log(a))
    is_past = term < _NEGLIGIBLE and (a + b) * x > a
    total, term = (1.0, 0.0) if is_past else (term, term)
    while term > _PRECISION * total + _PRECISION * _NEGLIGIBLE:
        term, a = term * ((a + b) * x / (a + 1)), a + 1
        total = total + term
    return 1 - total if is_mirrored else total


@compiled
def _beta_above(c: float, d: float, p: float, log_beta: float) -> float:
    unit, above = math.sqrt(c * d / (c + d)), 1.0
    score = (c - (c + d) * p) / unit
    if min(c, d) >= LARGE:
        above = 1.0 if score > 0 else 0.0
        if not abs(score) > _CERTAIN:
            above = math.erfc(-_r_star(score, unit, c, d, 0.0, 0.0) / math.sqrt(2)) / 2
    elif d > 0:
        above = 1 - _beta_below(c, d, p, log_beta)
    return above


@compiled
def _score_between(c: float, d: float, a: float, b: float) -> float:
    """r* for two beta variables. If a or b is small, that for the second alone is taken off."""
    total = a + b + c + d
    p, own, other = (a + c) / total, math.sqrt(c * d / (c + d)), math.sqrt(a * b / (a + b))
    excess, unit = (c * b - a * d) / total, own * other / math.sqrt(total * p * (1 - p))
    score = _r_star(excess / unit, unit, c, d, a, b)
    if min(a, b) < LARGE:
        score = score - _r_star(excess / other, other, b, a, 0.0, 0.0)
    return score


def _log_beta(a: Floats, b: Floats | float) -> Floats:
    """scipy's is three times as slow as the plain sum, which serves until its terms cancel."""
    if np.max(a + b, initial=0) > _CANCELLING:
        return special.betaln(a, b)
    return special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)


@np.errstate(all="ignore")
def beta_above(c: Floats, d: Floats | float, p: Floats) -> Floats:
    """The probability that a beta variable with the shapes c and d exceeds p. With d = 0 it is 1."""
    log_beta = 0.0 if np.minimum(c, d).min(initial=LARGE) >= LARGE else _log_beta(c, d)
    return _elementwise(_beta_above, c, d, p, log_beta)


@np.errstate(all="ignore")
def beta_above_beta(c: Floats, d: Floats, a: Floats, b: Floats) -> Floats:
    """The probability that a beta variable with the large shapes c and d exceeds one with the shapes a and b.

    If a or b is small, the error of r* is nearly that for the second variable alone, which is known.
    """
    score, is_small = _elementwise(_score_between, c, d, a, b), np.minimum(a, b) < LARGE
    if is_small.any():
        # A large pair's series may be long, and is not needed.
        p = np.where(is_small, (a + c) / (a + b + c + d), np.nan)
        exact = _elementwise(_beta_below, a, b, p, _log_beta(a, b))
        score += np.where(is_small, special.ndtri(np.clip(exact, 1e-300, 1 - 1e-16)), 0.0)
    return special.ndtr(score)
