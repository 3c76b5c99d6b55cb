"""Measurements with outliers: Student's t about the mean, with the scale ``sigma`` and ``nu`` df.

With ``r = 1 / nu`` and ``q = ((y - mu) / sigma)^2``, the log density is

    log Gamma((nu + 1) / 2) - log Gamma(nu / 2) - log(nu pi) / 2 - log sigma - (1 + r) log(1 + r q) / (2 r)

so ``r = 0`` is exactly the normal. nu stays above 2, where the variance is finite.
"""

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.links import LOG, Link, Mean
from tlsmixed.curves.parameter import Parameter
from tlsmixed.families.censored.measurements import Censorable
from tlsmixed.formula import Design, Observed
from tlsmixed.numerics.functions import Functions, Numeric


class StudentTFamily(Censorable):
    name = "student_t"
    limiting_cases = ("gaussian",)
    links = ("identity", "log")
    mean_limits = (-np.inf, np.inf)
    is_unbounded = True
    parameters = (
        Parameter("sigma", "log_sigma", LOG, spread=2),
        Parameter("nu", "log_nu", Link("log", shift=2), scale="reciprocal", closed=True, limit="normal"),
    )

    def check(self, design: Design) -> None:
        """Any finite number is a possible response."""

    def log_density(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        r, q = v["nu"], self.deviation(m, mean, v) ** 2
        return m.log_student_constant(r) - m.log(v["sigma"]) - (1 + r) * q * m.log1p_ratio(r * q) / 2

    def deviation(self, m: Functions, mean: Mean, v: Values) -> Numeric:
        return (v["y"] - mean.value) / v["sigma"]

    def log_tails(self, m: Functions, e: Numeric, v: Values) -> tuple[Numeric, Numeric]:
        return m.log_student_tail(v["nu"], e, -1.0), m.log_student_tail(v["nu"], e, 1.0)

    def log_constant(self, response: Observed) -> float:
        return -np.log(2 * np.pi) / 2

    def start(self, response: Observed, mean: Floats) -> dict[str, float]:
        gaps = np.abs(response.value - mean)
        return {"sigma": float(1.4 * np.median(gaps) or gaps.mean()), "nu": 8.0}

    def other_starts(self, response: Observed, first: Values) -> list[dict[str, float]]:
        """A small sample can have two maxima: one nearly normal, and one narrow with heavy tails."""
        is_small = len(response.value) <= 200
        return [{"sigma": first["sigma"] / 2, "nu": 2.05}] if is_small and "sigma" in first else []

    def variance(self, mean: Floats, v: Values) -> Floats:
        return v["sigma"] ** 2 / np.maximum(1 - 2 * v["nu"], 1e-3) + np.zeros_like(mean)

    def sample(self, rng: np.random.Generator, mean: Floats, v: Values) -> Floats:
        return mean + v["sigma"] * rng.standard_t(_degrees_of_freedom(v), np.shape(mean))

    def cdf(self, y: Floats, mean: Floats, v: Values) -> tuple[Floats, Floats]:
        from scipy.special import stdtr

        below = stdtr(_degrees_of_freedom(v), (y - mean) / v["sigma"])
        return below, below


def _degrees_of_freedom(v: Values) -> Floats:
    return 1 / np.maximum(v["nu"], 1e-15)


FAMILY = StudentTFamily()
