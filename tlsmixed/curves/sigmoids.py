"""The shapes of a survival curve. Each falls from 1 to 0, and is one half at x = 0."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

GUMBEL_MEDIAN = math.log(math.log(2))
_LOG_CAP = 42.0


class Sigmoid(NamedTuple):
    """`surviving(m, x)` is the shape and `dying(m, x)` one minus it. `quantile(p)` inverts `surviving`.

    `variance` is that of the distribution whose distribution function is `dying`.
    """

    surviving: Callable[[Functions, Numeric], Numeric]
    dying: Callable[[Functions, Numeric], Numeric]
    quantile: Callable[[Numeric], Numeric]
    variance: float


def _gumbel_below(m: Functions, x: Numeric) -> Numeric:
    """1 - exp(-exp(x)), accurate in its lower tail. The inner exponential is capped against overflow."""
    return -m.expm1(-math.exp(_LOG_CAP) * m.expit(x - _LOG_CAP))


SIGMOIDS = {
    "loglogistic": Sigmoid(
        lambda m, x: m.expit(-x), lambda m, x: m.expit(x), lambda p: -functions.logit(p), math.pi**2 / 3
    ),
    "lognormal": Sigmoid(lambda m, x: m.ndtr(-x), lambda m, x: m.ndtr(x), lambda p: -functions.ndtri(p), 1.0),
    "weibull1": Sigmoid(
        lambda m, x: m.gumbel_survival(x + GUMBEL_MEDIAN),
        lambda m, x: _gumbel_below(m, x + GUMBEL_MEDIAN),
        lambda p: functions.log(-functions.log(p)) - GUMBEL_MEDIAN,
        math.pi**2 / 6,
    ),
    "weibull2": Sigmoid(
        lambda m, x: _gumbel_below(m, GUMBEL_MEDIAN - x),
        lambda m, x: m.gumbel_survival(GUMBEL_MEDIAN - x),
        lambda p: GUMBEL_MEDIAN - functions.log(-functions.log1p(-p)),
        math.pi**2 / 6,
    ),
}
