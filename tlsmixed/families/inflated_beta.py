"""Proportions with exact zeros and ones, whose mean is still p.

``P0 = 1 - expit(logit p - c0)`` and ``P1 = expit(logit p - c1)``, with ``c0 < 0 < c1``. In between lies a
beta with the mean ``(p - P1) / (1 - P0 - P1)``. The cutpoints arrive as ``exp(c0)`` and ``exp(-c1)``, so a
cutpoint without data is switched off by the value 0.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Link, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import DataError
from tlsmixed.families.beta import BetaFamily, beta_log_density
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric


class InflatedBeta(BetaFamily):
    name = "inflated_beta"
    parameters = (
        *BetaFamily.parameters,
        Parameter("c0", "log_minus_c0", Link("log", span=-1), scale="exp", closed=True),
        Parameter("c1", "log_c1", LOG, scale="exp_negative", closed=True),
    )

    def check(self, design: Design) -> None:
        super().check(design)
        y = design.response.value
        if not ((y > 0) & (y < 1)).any():
            raise DataError(f"{design.response.name!r} holds only zeros and ones. Use family='binomial'.")

    def absent(self, response: Observed) -> dict[str, float]:
        ends = {"c0": (0, -np.inf), "c1": (1, np.inf)}
        return {name: off for name, (end, off) in ends.items() if not (response.value == end).any()}

    def inner_mean(self, p: Numeric, q: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        """The mean of the beta between 0 and 1, and one minus it."""
        up, down = (1 - v["c1"]) * (p + q * v["c0"]), (1 - v["c0"]) * (q + p * v["c1"])
        total = 1 - v["c0"] * v["c1"]
        return up / total, down / total

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        p, q = mean.value, mean.complement
        not_zero, not_one = m.log(p + q * v["c0"]), m.log(q + p * v["c1"])
        inside = mean.log + mean.log_complement + m.log(1 - v["c0"] * v["c1"]) - not_zero - not_one
        return m.cases(
            (v["y"] <= 0, mean.log_complement + m.log(v["c0"]) - not_zero),
            (v["y"] >= 1, mean.log + m.log(v["c1"]) - not_one),
            otherwise=inside + beta_log_density(m, *self.inner_mean(p, q, v), v),
        )

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        zeros, ones = (np.count_nonzero(response.value == end) + 0.5 for end in (0, 1))
        odds = np.clip(mean / (1 - mean), 0.02, 50)
        return super().start(response, mean) | {
            "c0": np.log(min(zeros / np.sum(1 / odds), 0.5)),
            "c1": -np.log(min(ones / np.sum(odds), 0.5)),
        }

    def pieces(self, mean: Numeric, v: Values) -> tuple[Numeric, Numeric, Numeric]:
        """P(y = 0), P(y = 1) and the mean of the beta between them."""
        p, q = mean, 1 - mean
        zero, one = q * v["c0"] / (p + q * v["c0"] + 1e-300), p * v["c1"] / (q + p * v["c1"] + 1e-300)
        return zero, one, self.inner_mean(p, q, v)[0]

    def variance(self, mean: Floats, v: Values) -> Floats:
        zero, one, inner = self.pieces(mean, v)
        square = one + (1 - zero - one) * (super().variance(inner, v) + inner**2)
        return square - self.expectation(mean, v) ** 2

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        zero, one, inner = self.pieces(mean, v)
        uniform = rng.random(np.shape(inner))
        return np.where(uniform < zero, 0.0, np.where(uniform >= 1 - one, 1.0, super().sample(rng, inner, v)))

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        zero, one, inner = self.pieces(mean, v)
        inside = zero + (1 - zero - one) * super().cdf(y, inner, v)[0]
        return np.where(y <= 0, 0.0, inside), np.where(y >= 1, 1.0, inside)


FAMILY = InflatedBeta()
