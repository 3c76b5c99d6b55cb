"""The shapes of a survival curve. Each falls from 1 to 0, and is one half at x = 0."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tlsmixed.curves import numeric
from tlsmixed.curves.numeric import Functions, Term

_GUMBEL_MEDIAN = math.log(math.log(2))


class Sigmoid(NamedTuple):
    """`surviving(m, x)` is the shape and `dying(m, x)` one minus it. `quantile(p)` inverts `surviving`."""

    surviving: Callable[[Functions, Term], Term]
    dying: Callable[[Functions, Term], Term]
    quantile: Callable[[Term], Term]


def _gumbel_below(m: Functions, x: Term) -> Term:
    return -m.expm1(-m.exp(x + _GUMBEL_MEDIAN))


SIGMOIDS = {
    "loglogistic": Sigmoid(lambda m, x: m.expit(-x), lambda m, x: m.expit(x), lambda p: -numeric.logit(p)),
    "lognormal": Sigmoid(lambda m, x: m.ndtr(-x), lambda m, x: m.ndtr(x), lambda p: -numeric.ndtri(p)),
    "weibull1": Sigmoid(
        lambda m, x: m.gumbel_survival(x + _GUMBEL_MEDIAN),
        _gumbel_below,
        lambda p: numeric.log(-numeric.log(p)) - _GUMBEL_MEDIAN,
    ),
    "weibull2": Sigmoid(
        lambda m, x: 1 - m.gumbel_survival(_GUMBEL_MEDIAN - x),
        lambda m, x: m.gumbel_survival(_GUMBEL_MEDIAN - x),
        lambda p: _GUMBEL_MEDIAN - numeric.log(-numeric.log1p(-p)),
    ),
}
