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
from tlsmixed.curves.grid_starts import grid_starts
from tlsmixed.curves.links import LOG, LOGIT
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import LimitedPerformance, Rates
from tlsmixed.curves.ridges import margins
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric
from tlsmixed.numerics.roots import implicit_root

_MARGIN = 1e-3  # the share by which a bracket is widened, against rounding
_SHAPES = {"alpha": functions.expit(np.linspace(-2.5, 3.5, 9)), "beta": np.geomspace(0.06, 0.6, 5)}


class _ToptAndBreadth:
    """`RidgeCoordinates`: as a limit runs off, alpha and beta degenerate while Topt and breadth stay put."""

    parameters = ("alpha", "beta")

    def linked(self, which: Integers, reads: Numeric, assayed: tuple[float, float]) -> Numeric:
        own, lowest, highest = reads[..., 0], reads[..., 1], reads[..., 2]
        (below, above), odds = margins(lowest, highest, *assayed), np.exp(own)
        share, span = (highest - lowest - below - above) / (1 + odds), assayed[1] - assayed[0]
        alpha, beta = (below + share * odds) / (above + share), odds * span / (highest - lowest)
        return np.log(np.where(which == 0, alpha, beta))

    def straightened(self, which: Integers, reads: Floats, assayed: tuple[float, float]) -> Floats:
        own, lowest, highest = reads.T
        (below, above), width = margins(lowest, highest, *assayed), highest - lowest
        parts = np.maximum([width / (1 + np.exp(-own)) - below, width / (1 + np.exp(own)) - above], 1e-12)
        return np.where(which == 0, np.log(parts[0] / parts[1]), own + np.log(width / np.ptp(assayed)))


def _share_to_limit(near: Numeric, far: Numeric, level: float) -> Numeric:
    """The share of the way from the peak to a limit, ``1 - exp(u)``, where the curve's log is `level`.

    That log is ``near u + far log(1 - near / far expm1(u))``. For u < 0 it lies below its asymptote, and
    above both ``near u`` and its parabola at the peak. The root is sought between those bounds, as a multiple
    of the upper one, and on the scale of the log's square root, which is nearly linear.
    """

    a, b = np.real(near), np.real(far)
    lower = (level - b * np.log1p(a / b)) / a
    upper = np.minimum(level / a, -np.sqrt(-2 * level / (a * (1 + a / b))))

    def excess(powers: Values, multiple: Numeric) -> Numeric:
        a, b, u = powers["near"], powers["far"], multiple * upper
        return np.sqrt((a * u + b * functions.log1p(-a / b * np.expm1(u))) / level) - 1

    ends = 1 - _MARGIN, lower / upper * (1 + _MARGIN)
    return -np.expm1(upper * implicit_root(excess, {"near": near, "far": far}, *ends))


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
        alpha, beta = Parameter("alpha", "logit_alpha", LOGIT), Parameter("beta", "log_beta", LOG)
        return Parameter("Tmin", "Tmin"), Parameter("Tmax", "Tmax"), self.rmax, alpha, beta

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

    def optimum(self, v: Values, m: Functions = functions) -> Numeric:
        return v["Tmin"] + v["alpha"] * (v["Tmax"] - v["Tmin"])

    def distance_to(self, v: Values, fraction: float, sign: int) -> Numeric:
        """As for any curve, but exact even where the fall to a limit is a cliff."""
        near, far = list(self.limit_powers(v).values())[::-sign]
        width = (1 - v["alpha"] if sign > 0 else v["alpha"]) * (v["Tmax"] - v["Tmin"])
        return width * _share_to_limit(near, far, np.log(fraction))

    def breadth(self, v: Values, fraction: float | None) -> Numeric:
        return super().breadth(v, fraction) if fraction else v["beta"] * (v["Tmax"] - v["Tmin"])

    def starts(self, rates: Rates) -> list[dict[str, float]]:
        return grid_starts(self, rates, _SHAPES)


CURVE = FlexTPC
