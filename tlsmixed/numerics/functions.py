"""The functions that a curve's expression may use, on arrays.

An expression takes its functions from an argument `m`. Given this module it is evaluated; given
`engine.kernels.symbolic` it is differentiated and compiled. Everything here is analytic in a complex
argument, because the gradients of targets and predictions are taken by a complex step.
"""

from typing import Any

import numpy as np
from numpy import cos, equal, exp, expm1, log, log10, sin, sqrt, tanh

from tlsmixed.numerics.complex_step import extend

__all__ = [
    "above_zero", "absolute", "cases", "cos", "equal", "exp", "expit", "expm1", "gumbel_survival", "log",
    "log1p", "log10", "logit", "ndtr", "ndtri", "sin", "softplus", "sqrt", "tanh", "wright_omega",
]  # fmt: skip

#: An array, a number or a symbolic expression.
Numeric = Any
#: This module, or its symbolic twin.
Functions = Any

#: How far below zero rounding can leave a probability that is exactly zero.
ROUNDING = 1e-14
#: Stands for a mean of zero, so that a log density and its derivatives stay finite.
TINY = 1e-30
_MANY_VALUES = 1000


def expit(x: Numeric) -> Numeric:
    return extend(x, _real_expit, lambda at, value: value * _real_expit(-at))


def _real_expit(x: Numeric) -> Numeric:
    """scipy's is the quicker for a few values. For many, numpy's exponential runs in vector registers."""
    from scipy import special

    if np.size(x) < _MANY_VALUES:
        return special.expit(x)
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-np.asarray(x, float)))


def logit(p: Numeric) -> Numeric:
    return log(p) - log1p(-p)


def log1p(x: Numeric) -> Numeric:
    return extend(x, np.log1p, lambda at, _: 1 / (1 + at))


def softplus(x: Numeric) -> Numeric:
    return extend(x, lambda at: np.logaddexp(0, at), lambda _, value: -expm1(-value))


def wright_omega(x: Numeric) -> Numeric:
    """The w for which ``w + log w = x``."""
    from scipy import special

    return extend(x, special.wrightomega, lambda _, value: value / (1 + value))


def ndtr(x: Numeric) -> Numeric:
    from scipy import special

    return extend(x, special.ndtr, lambda at, _: exp(-at * at / 2) / sqrt(2 * np.pi))


def ndtri(p: Numeric) -> Numeric:
    from scipy import special

    return extend(p, special.ndtri, lambda _, value: exp(value * value / 2) * sqrt(2 * np.pi))


def gumbel_survival(x: Numeric) -> Numeric:
    return exp(-exp(np.where(np.real(x) < 7, x, 7.0)))


def absolute(x: Numeric) -> Numeric:
    return x * np.sign(np.real(x))


def above_zero(x: Numeric) -> Numeric:
    """x, with `TINY` for a zero or for what only rounding has made negative."""
    return x - np.where(np.real(x) > -ROUNDING, np.minimum(np.real(x), 0), 0) + TINY


def cases(*branches: tuple[Numeric, Numeric], otherwise: Numeric) -> Numeric:
    """The value of the first (condition, value) pair that holds. It must be the outermost call."""
    for condition, value in reversed(branches):
        otherwise = np.where(condition, value, otherwise)
    return otherwise
