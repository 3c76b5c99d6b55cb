"""Families that give zero with some probability, and otherwise a draw from a `base` family."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOGIT, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import DataError
from tlsmixed.families.family import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric


class ExtraZeros(Family):
    """The family's mean is that of `base`. `share` names the probability of an extra zero."""

    base: ClassVar[Family]
    share: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "base"):
            cls.links, cls.mean_limits = cls.base.links, cls.base.mean_limits
            cls.parameters = (*cls.base.parameters, Parameter(cls.share, cls.share, LOGIT, closed=True))

    def check(self, design: Design) -> None:
        check_amounts(design, f"The {self.name} family")

    def informs_mean(self, response: Observed) -> Flags:
        return response.value > 0

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        rows = self.informs_mean(response)
        own = self.base.start(Observed(response.name, response.value[rows]), mean[rows])
        return own | {self.share: float(np.clip(1 - rows.mean(), 0.02, 0.98))}

    def rough_mean(self, response: Observed) -> Floats:
        return self.base.rough_mean(_without_zeros(response))

    def expectation(self, mean: Numeric, v: Values) -> Numeric:
        return (1 - v[self.share]) * self.base.expectation(mean, v)

    def variance(self, mean: Floats, v: Values) -> Floats:
        share = v[self.share]
        return (1 - share) * (self.base.variance(mean, v) + share * self.base.expectation(mean, v) ** 2)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        drawn = self.base.sample(rng, mean, v)
        return np.where(rng.random(np.shape(drawn)) < v[self.share], 0.0, drawn)

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        share = v[self.share]
        below, through = (share + (1 - share) * each for each in self.base.cdf(y, mean, v))
        return np.where(y > 0, below, 0.0), through

    def masses(self, mean: Floats, v: Values) -> Iterator[Floats]:
        share, kept = v[self.share], 1 - v[self.share]
        for k, mass in enumerate(self.base.masses(mean, v)):
            yield kept * mass if k else kept * mass + share

    def quick_cdf(self, y: Floats, mean: Floats, v: Values) -> Floats:
        return v[self.share] + (1 - v[self.share]) * self.base.quick_cdf(y, mean, v)


class ZeroInflated(ExtraZeros):
    """Counts, whose zeros may also come from `base`."""

    share = "zi"
    counted = True

    def check(self, design: Design) -> None:
        self.base.check(design)
        super().check(design)

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        zero = m.exp(self.base.log_density(m, mean, {**v, "y": 0}))
        return m.cases(
            (v["y"] > 0, m.log(1 - v["zi"]) + self.base.log_density(m, mean, v)),
            otherwise=m.log(v["zi"] + (1 - v["zi"]) * zero),
        )

    def log_constant(self, response: Observed) -> Floats | float:
        return self.base.log_constant(response)


class Hurdle(ExtraZeros):
    """Amounts, which `base` gives whenever they are positive."""

    share = "hu"

    def columns(self, response: Observed) -> dict[str, Floats]:
        return self.base.columns(_without_zeros(response)) | {"y": response.value}

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        positive = m.log(1 - v["hu"]) + self.base.log_density(m, mean, v)
        return m.cases((v["y"] > 0, positive), otherwise=m.log(v["hu"]))

    def log_constant(self, response: Observed) -> Floats | float:
        return np.where(response.value > 0, self.base.log_constant(_without_zeros(response)), 0.0)


class CountHurdle(Hurdle):
    """Counts, which a zero-truncated `base` gives whenever they are not zero."""

    counted = True

    def check(self, design: Design) -> None:
        self.base.check(design)
        super().check(design)


def check_amounts(design: Design, family: str) -> None:
    """Refuse a response that is ever negative, or always zero."""
    y, name = design.response.value, design.response.name
    remedy = f"{family} takes zeros and positive amounts. For negative values use family='gaussian'."
    design.reject(y < 0, f"{name!r} is negative", lambda row: f"{y[row]:g}", remedy)
    if not y.any():
        raise DataError(f"{name!r} is 0 in every row. Nothing is left to model.")


def _without_zeros(response: Observed) -> Observed:
    """The response with a typical positive value standing in for each zero."""
    y = response.value
    return replace(response, value=np.where(y > 0, y, np.median(y[y > 0]) if y.any() else 1.0))
