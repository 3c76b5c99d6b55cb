"""The flexTPC thermal performance curve (Cruz-Loya, Mordecai and Savage).

    x = (T - Tmin) / (Tmax - Tmin),    r = rmax (x / alpha)^a ((1 - x) / (1 - alpha))^b,    0 < x < 1

with ``a = alpha s``, ``b = (1 - alpha) s`` and ``s = alpha (1 - alpha) / beta^2``. It is 0 elsewhere.
"""

import numpy as np

from tlsmixed.curves.curve import Limit, Values
from tlsmixed.curves.links import LOG, LOGIT
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.performance import Performance
from tlsmixed.numerics.functions import Functions, Numeric

#: What each named curve holds. The exponents (a, b) are (1, 1) for the quadratic and (2, 1/2) for Briere's.
SPECIAL_CASES: dict[str, dict[str, float]] = {
    "flextpc": {},
    "quadratic": {"alpha": 0.5, "beta": 8**-0.5},
    "briere": {"Tmin": 0.0, "alpha": 0.8, "beta": 0.064**0.5},
}
#: The direction in which each limit moves away from the peak.
OUTWARD = {"Tmin": -1, "Tmax": 1}
#: Stands for 0 in a family that takes the log of its mean.
_TINY = 1e-30


def exponents(v: Values) -> dict[str, Numeric]:
    """The power of the distance from each limit. Below 1, the curve meets that limit vertically."""
    alpha = v["alpha"]
    total = alpha * (1 - alpha) / v["beta"] ** 2
    return {"Tmin": alpha * total, "Tmax": (1 - alpha) * total}


class FlexTPC(Performance):
    """Performance against temperature, for a family whose mean lies within `mean_limits`."""

    limits = (Limit("Tmin", -1), Limit("Tmax", 1))

    def __init__(self, name: str, mean_limits: tuple[float, float]) -> None:
        self.name, self.is_probability = name, mean_limits[1] == 1
        self._zero = _TINY if mean_limits[0] == 0 else 0.0
        self.parameters = (
            Parameter("Tmin", "Tmin"),
            Parameter("Tmax", "Tmax"),
            Parameter("rmax", "logit_rmax", LOGIT, closed=True)
            if self.is_probability
            else Parameter("rmax", "log_rmax", LOG),
            Parameter("alpha", "logit_alpha", LOGIT),
            Parameter("beta", "log_beta", LOG),
        )

    @property
    def key(self) -> str:
        return f"{super().key} {self._zero}"

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return dict.fromkeys(OUTWARD, np.ptp(covariates["temp"]) / 8)

    def positive_within(self, covariates: Values) -> dict[str, tuple[Numeric, Numeric]]:
        return {"Tmin": (-np.inf, covariates["temp"]), "Tmax": (covariates["temp"], np.inf)}

    def optimum(self, v: Values) -> Numeric:
        return v["Tmin"] + v["alpha"] * (v["Tmax"] - v["Tmin"])

    @np.errstate(all="ignore")
    def _inside(self, m: Functions, v: Values) -> Numeric:
        powers, span = exponents(v), v["Tmax"] - v["Tmin"]
        rise = m.log((v["temp"] - v["Tmin"]) / (v["alpha"] * span))
        fall = m.log((v["Tmax"] - v["temp"]) / ((1 - v["alpha"]) * span))
        return v["rmax"] * m.exp(powers["Tmin"] * rise + powers["Tmax"] * fall)

    def mean(self, m: Functions, v: Values) -> Numeric:
        return _by_range(m, v, self._inside(m, v) + self._zero, self._zero)

    def complement(self, m: Functions, v: Values) -> Numeric | None:
        if not self.is_probability:
            return None
        return _by_range(m, v, m.absolute(1 - self._inside(m, v)) + _TINY, 1.0)


def _by_range(m: Functions, v: Values, inside: Numeric, outside: float) -> Numeric:
    return m.cases((v["temp"] <= v["Tmin"], outside), (v["temp"] >= v["Tmax"], outside), otherwise=inside)
