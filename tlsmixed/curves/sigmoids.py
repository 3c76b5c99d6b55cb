"""The shapes of a survival curve. Each falls from 1 to 0, and is one half at x = 0."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

GUMBEL_MEDIAN = math.log(math.log(2))
_LOG_CAP = 42.0


class Sigmoid(NamedTuple):
    """`surviving(m, x)` is the shape and `dying(m, x)` one minus it. `quantile(p)` inverts `surviving`.

    `variance` and `density` are those of the distribution whose distribution function is `dying`.
    """

    surviving: Callable[[Functions, Numeric], Numeric]
    dying: Callable[[Functions, Numeric], Numeric]
    quantile: Callable[[Numeric], Numeric]
    variance: float
    density: Callable[[Floats], Floats]


def _gumbel_below(m: Functions, x: Numeric) -> Numeric:
    """1 - exp(-exp(x)), accurate in its lower tail. The inner exponential is capped against overflow."""
    return -m.expm1(-math.exp(_LOG_CAP) * m.expit(x - _LOG_CAP))


def _logistic_density(x: Floats) -> Floats:
    tail = np.exp(-np.abs(x))
    return tail / (1 + tail) ** 2


def _gumbel_density(x: Floats) -> Floats:
    return np.exp(x - np.exp(np.minimum(x, _LOG_CAP)))


SIGMOIDS = {
    "loglogistic": Sigmoid(
        lambda m, x: m.expit(-x),
        lambda m, x: m.expit(x),
        lambda p: -functions.logit(p),
        math.pi**2 / 3,
        _logistic_density,
    ),
    "lognormal": Sigmoid(
        lambda m, x: m.ndtr(-x),
        lambda m, x: m.ndtr(x),
        lambda p: -functions.ndtri(p),
        1.0,
        lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    ),
    "weibull1": Sigmoid(
        lambda m, x: m.gumbel_survival(x + GUMBEL_MEDIAN),
        lambda m, x: _gumbel_below(m, x + GUMBEL_MEDIAN),
        lambda p: functions.log(-functions.log(p)) - GUMBEL_MEDIAN,
        math.pi**2 / 6,
        lambda x: _gumbel_density(x + GUMBEL_MEDIAN),
    ),
    "weibull2": Sigmoid(
        lambda m, x: _gumbel_below(m, GUMBEL_MEDIAN - x),
        lambda m, x: m.gumbel_survival(GUMBEL_MEDIAN - x),
        lambda p: GUMBEL_MEDIAN - functions.log(-functions.log1p(-p)),
        math.pi**2 / 6,
        lambda x: _gumbel_density(GUMBEL_MEDIAN - x),
    ),
}
