"""Event times: ``log10 t = mid + sigma e``, where the error e has the median 0. The likelihood is that of t.

These families belong to `tls`. Their "mean" is `mid`, and their `sigma` is in log10 units.
"""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.sigmoids import GUMBEL_MEDIAN, SIGMOIDS, Sigmoid
from tlsmixed.families.censored.censoring import EXACT, LEFT, RIGHT, censor_as_observed, ends_of, flags_of
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.formula.response import INTERVAL
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

_LN10 = math.log(10)
#: Below this width in log10 t, an interval's density times its width is more exact than a difference.
_NARROW = 1e-7


class EventTime(Family):
    """Rows with one code in `assays` share their inspection times, by which simulated times are censored."""

    links = ("identity",)
    mean_limits = (-np.inf, np.inf)  # of log10 t
    parameters: tuple[Parameter, ...] = (Parameter("sigma", "log_sigma", LOG, spread=2),)
    accepts = ("cens",)
    #: The error's distribution.
    sigmoid: ClassVar[Sigmoid]

    def __init__(self, assays: Integers | None = None) -> None:
        self.assays = assays

    @abstractmethod
    def log_pdf(self, m: Functions, e: Numeric) -> Numeric:
        """The error's log density."""

    @abstractmethod
    def log_tails(self, m: Functions, e: Numeric) -> tuple[Numeric, Numeric]:
        """The log probabilities that the error is below e, and above it."""

    @abstractmethod
    def log_within(self, m: Functions, e: Numeric, half: Numeric) -> Numeric:
        """The log probability that the error is within `half` of e."""

    @abstractmethod
    def moment(self, s: Numeric) -> Numeric:
        """The expectation of ``exp(s e)``."""

    def check(self, design: Design) -> None:
        t, name = design.response.value, design.response.name
        design.reject(
            (t < 0) | ((t == 0) & (flags_of(design.response) != INTERVAL)),
            f"The event time {name!r} is not positive",
            lambda row: f"{t[row]:g}",
            "For an event before the first inspection, give that inspection's time with the flag -1. "
            "If the response is survival, name the exposure: `~ time(duration) + temp(temp)`, or for a T50 "
            "pass family='binomial'.",
        )

    def at_rows(self, rows: Integers) -> Family:
        return self if self.assays is None else type(self)(self.assays[rows])

    def censor(self, response: Observed, drawn: Floats) -> Observed:
        return censor_as_observed(response, drawn, self.assays)

    @np.errstate(all="ignore")
    def columns(self, response: Observed) -> dict[str, Floats]:
        """Each row's kind, its limit or its interval's centre in log10 t, and the interval's half-width."""
        lower, upper = ends_of(response)
        width = np.log1p((upper - lower) / lower) / _LN10
        kind = np.select([lower == 0, np.isinf(upper), width < _NARROW], [LEFT, RIGHT, EXACT], INTERVAL)
        half = np.where(np.isfinite(width), width / 2, 0.0)
        return {"kind": kind, "y": np.log10(np.where(lower > 0, lower, upper)) + half, "half": half}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        """Where y is not log10 t itself, ``log_growth`` is the log of its derivative in t."""
        e = (v["y"] - mean.value) / v["sigma"]
        below, above = self.log_tails(m, e)
        return m.cases(
            (v["kind"] <= LEFT, below),
            (v["kind"] <= EXACT, self.log_pdf(m, e) - m.log(v["sigma"]) + v.get("log_growth", 0)),
            (v["kind"] <= RIGHT, above),
            otherwise=self.log_within(m, e, v["half"] / v["sigma"]),
        )

    def log_constant(self, response: Observed) -> Floats:
        """The Jacobian from log10 t to an exact t, or the width of a narrow interval."""
        columns = self.columns(response)
        factor = np.where(columns["half"] > 0, 2 * columns["half"], 10 ** -columns["y"] / _LN10)
        return np.where(columns["kind"] == EXACT, np.log(factor), 0.0)

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return np.exp(_LN10 * mean) * self.moment(_LN10 * v["sigma"])

    @np.errstate(invalid="ignore")
    def variance(self, mean: Floats, v: Values) -> Floats:
        first, second = (self.moment(power * _LN10 * v["sigma"]) for power in (1, 2))
        return 100**mean * np.where(np.isinf(second), np.inf, second - first**2)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        shares = rng.uniform(1e-300, 1, np.broadcast(mean, v["sigma"]).shape)
        return 10 ** (mean + v["sigma"] * self.sigmoid.quantile(shares))

    @np.errstate(divide="ignore")
    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        below = self.sigmoid.dying(functions, (np.log10(np.maximum(y, 0)) - mean) / v["sigma"])
        return below, below


class LognormalTime(EventTime):
    name = "lognormal"
    sigmoid = SIGMOIDS["lognormal"]

    def log_pdf(self, m: Functions, e: Numeric) -> Numeric:
        return -(e**2 + math.log(2 * math.pi)) / 2

    def log_tails(self, m: Functions, e: Numeric) -> tuple[Numeric, Numeric]:
        return m.log_ndtr(e), m.log_ndtr(-e)

    def log_within(self, m: Functions, e: Numeric, half: Numeric) -> Numeric:
        # By symmetry the interval is put in the lower tail, where its ends' probabilities keep their digits.
        outer, inner = m.log_ndtr(-m.absolute(e) - half), m.log_ndtr(-m.absolute(e) + half)
        return inner + m.log1mexp(inner - outer)

    def moment(self, s: Numeric) -> Numeric:
        return np.exp(s * s / 2)


class LoglogisticTime(EventTime):
    name = "loglogistic"
    sigmoid = SIGMOIDS["loglogistic"]

    def log_pdf(self, m: Functions, e: Numeric) -> Numeric:
        return sum(self.log_tails(m, e))

    def log_tails(self, m: Functions, e: Numeric) -> tuple[Numeric, Numeric]:
        return -m.softplus(-e), -m.softplus(e)

    def log_within(self, m: Functions, e: Numeric, half: Numeric) -> Numeric:
        return m.log1mexp(2 * half) - m.softplus(-e - half) - m.softplus(e - half)

    def moment(self, s: Numeric) -> Numeric:
        return np.where(np.real(s) < 1, np.pi * s / np.sin(np.pi * s), np.inf)


class WeibullTime(EventTime):
    name = "weibull"
    sigmoid = SIGMOIDS["weibull1"]

    def log_pdf(self, m: Functions, e: Numeric) -> Numeric:
        return e + GUMBEL_MEDIAN - m.exp(e + GUMBEL_MEDIAN)

    def log_tails(self, m: Functions, e: Numeric) -> tuple[Numeric, Numeric]:
        return m.log_gumbel_below(e + GUMBEL_MEDIAN), -m.exp(e + GUMBEL_MEDIAN)

    def log_within(self, m: Functions, e: Numeric, half: Numeric) -> Numeric:
        # Survive to the start, then fail under the hazard that the interval adds.
        return self.log_tails(m, e - half)[1] + self.log_tails(m, e + half + m.log1mexp(2 * half))[0]

    def moment(self, s: Numeric) -> Numeric:
        from scipy.special import loggamma

        return np.exp(loggamma(1 + s) - s * GUMBEL_MEDIAN)


EVENT_TIMES: dict[str, type[EventTime]] = {
    "lognormal": LognormalTime,
    "loglogistic": LoglogisticTime,
    "weibull": WeibullTime,
}
