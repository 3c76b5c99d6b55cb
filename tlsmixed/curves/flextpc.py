"""The flexTPC thermal performance curve (Cruz-Loya, Mordecai and Savage).

    x = (T - Tmin) / (Tmax - Tmin),    r = rmax (x / alpha)^a ((1 - x) / (1 - alpha))^b,    0 < x < 1

with ``a = alpha s``, ``b = (1 - alpha) s`` and ``s = alpha (1 - alpha) / beta^2``. It is 0 elsewhere.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.limit_starts import grid_starts
from tlsmixed.curves.links import LOG, LOGIT
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import TINY, LimitedPerformance, Rates
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

_SHAPES = {"alpha": functions.expit(np.linspace(-2.5, 3.5, 13)), "beta": np.geomspace(0.06, 0.6, 7)}


class _ToptAndBreadth:
    """`RidgeCoordinates`: as a limit runs off, alpha and beta degenerate while Topt and breadth stay put."""

    parameters = ("alpha", "beta")

    def linked(self, which: Integers, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        own, lowest, highest = reads[..., 0], reads[..., 1], reads[..., 2]
        (below, above), odds = _margins(lowest, highest, *assayed), np.exp(own)
        share, span = (highest - lowest - below - above) / (1 + odds), assayed[1] - assayed[0]
        alpha, beta = (below + share * odds) / (above + share), odds * span / (highest - lowest)
        return np.log(np.where(which == 0, alpha, beta))

    def straightened(self, which: Integers, reads: Floats, assayed: tuple[float, float]) -> Floats:
        own, lowest, highest = reads.T
        (below, above), width = _margins(lowest, highest, *assayed), highest - lowest
        parts = np.maximum([width / (1 + np.exp(-own)) - below, width / (1 + np.exp(own)) - above], 1e-12)
        return np.where(which == 0, np.log(parts[0] / parts[1]), own + np.log(width / np.ptp(assayed)))


def _margins(lowest: Numeric, highest: Numeric, coolest: float, hottest: float) -> tuple[Numeric, Numeric]:
    """The parts of a range, below and above, that are too far from the data to hold Topt."""
    span = hottest - coolest
    below, above = (e * (e.real > 0) for e in (coolest - span - lowest, highest - hottest - span))
    return below**2 / (below + span), above**2 / (above + span)


class FlexTPC(LimitedPerformance):
    name = "flextpc"
    has_ceiling = True
    limits = (Limit("Tmin", -1), Limit("Tmax", 1))
    ridge = _ToptAndBreadth()
    reads: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Topt": ("Tmin", "Tmax", "alpha"),
        "breadth": ("Tmin", "Tmax", "beta"),
    }

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        is_probability = self.mean_limits[1] == 1
        return (
            Parameter("Tmin", "Tmin"),
            Parameter("Tmax", "Tmax"),
            Parameter("rmax", "logit_rmax", LOGIT, closed=True)
            if is_probability
            else Parameter("rmax", "log_rmax", LOG),
            Parameter("alpha", "logit_alpha", LOGIT),
            Parameter("beta", "log_beta", LOG),
        )

    @property
    def key(self) -> str:
        return f"FlexTPC {self.zero}"  # its special cases share the expression

    def limit_powers(self, v: Values) -> dict[str, Numeric]:
        alpha = v["alpha"]
        total = alpha * (1 - alpha) / v["beta"] ** 2
        return {"Tmin": alpha * total, "Tmax": (1 - alpha) * total}

    def inside(self, m: Functions, v: Values) -> Numeric:
        powers, span = self.limit_powers(v), v["Tmax"] - v["Tmin"]
        rise = m.log((v["temp"] - v["Tmin"]) / (v["alpha"] * span))
        fall = m.log((v["Tmax"] - v["temp"]) / ((1 - v["alpha"]) * span))
        return v["rmax"] * m.exp(powers["Tmin"] * rise + powers["Tmax"] * fall)

    @np.errstate(all="ignore")
    def complement(self, m: Functions, v: Values) -> Numeric | None:
        if self.mean_limits[1] != 1:
            return None
        return self.by_range(m, v, m.absolute(1 - self.inside(m, v)) + TINY, 1.0)

    def optimum(self, v: Values) -> Numeric:
        return v["Tmin"] + v["alpha"] * (v["Tmax"] - v["Tmin"])

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        return grid_starts(self, rates, "rmax", _SHAPES)


CURVE = FlexTPC
