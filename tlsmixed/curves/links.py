"""Links: the maps between a parameter's natural scale and its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

Expression = Callable[[Functions, Numeric], Numeric]


class _Form(NamedTuple):
    inverse: Expression
    forward: Callable[[Numeric], Numeric]
    limits: tuple[float, float]
    #: For a distribution function F: log F and log(1 - F), in forms that hold far into the tails.
    logs: tuple[Expression, Expression] | None = None


_FORMS = {
    "identity": _Form(lambda m, eta: eta, lambda value: value, (-np.inf, np.inf)),
    "log": _Form(lambda m, eta: m.exp(eta), np.log, (0.0, np.inf)),
    "inverse": _Form(lambda m, eta: 1 / eta, lambda value: 1 / value, (0.0, np.inf)),
    "sqrt": _Form(lambda m, eta: eta**2, np.sqrt, (0.0, np.inf)),
    "atanh": _Form(lambda m, eta: m.tanh(eta), np.arctanh, (-1.0, 1.0)),
    "logit": _Form(
        lambda m, eta: m.expit(eta),
        functions.logit,
        (0.0, 1.0),
        (lambda m, eta: -m.softplus(-eta), lambda m, eta: -m.softplus(eta)),
    ),
    "probit": _Form(
        lambda m, eta: m.ndtr(eta),
        functions.ndtri,
        (0.0, 1.0),
        (lambda m, eta: m.log_ndtr(eta), lambda m, eta: m.log_ndtr(-eta)),
    ),
    "cloglog": _Form(
        lambda m, eta: -m.expm1(-m.exp(eta)),
        lambda p: np.log(-functions.log1p(-p)),
        (0.0, 1.0),
        (lambda m, eta: m.log_gumbel_below(eta), lambda m, eta: -m.finite_exp(eta)),
    ),
}


class Mean(NamedTuple):
    """A family's mean, as symbolic expressions that stay accurate near 0 and 1."""

    value: Numeric
    complement: Numeric
    log: Numeric
    log_complement: Numeric


@dataclass(frozen=True)
class Link:
    """The natural value is ``shift + span * F(eta)``, where F is the inverse of the named link."""

    name: str
    shift: Numeric = 0
    span: Numeric = 1

    def inverse(self, eta: Numeric, m: Functions = functions) -> Numeric:
        value = _FORMS[self.name].inverse(m, eta)
        return value if (self.shift, self.span) == (0, 1) else self.shift + self.span * value

    def forward(self, value: Numeric) -> Numeric:
        is_plain = (self.shift, self.span) == (0, 1)
        return _FORMS[self.name].forward(value if is_plain else (value - self.shift) / self.span)

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = sorted(self.shift + self.span * limit for limit in _FORMS[self.name].limits)
        return lower, upper

    def mean(self, m: Functions, eta: Numeric, complement: Numeric) -> Mean:
        """The mean at `eta`. Under the identity link, `complement` is the curve's own form of 1 - eta."""
        value, logs = self.inverse(eta, m), _FORMS[self.name].logs
        if logs is None:
            rest = complement if self.name == "identity" else 1 - value
            return Mean(value, rest, m.log(value), m.log(rest))
        log, log_rest = (expression(m, eta) for expression in logs)
        if self.name == "cloglog":
            return Mean(-m.expm1(log_rest), m.exp(log_rest), log, log_rest)
        return Mean(value, self.inverse(-eta, m), log, log_rest)


IDENTITY, LOG, LOGIT = Link("identity"), Link("log"), Link("logit")


def between(lower: float, upper: float) -> Link:
    """The logit link onto an interval."""
    return Link("logit", lower, upper - lower)
