"""The thermal-load-sensitivity curve (Noble, Arnold, Nakagawa and Pottier 2026).

    S = low + (up - low) / (1 + exp(k (log10 t - mid))),    mid = log10 tref - (T - CTmax) / z

Under cold stress ``mid = log10 tref + (T - CTmin) / z``. A control, with t = 0, has ``S = up``.
"""

import numpy as np

from tlsmixed.curves.curve import Curve, Values
from tlsmixed.curves.links import LOG, between
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.sigmoids import SIGMOIDS
from tlsmixed.numerics.functions import Functions, Numeric

#: How far each asymptote stays from the bounds and from the split between the two, as a share of `scale`.
MARGIN = 0.001
#: Keeps a log density's derivatives finite where a held asymptote lets survival reach 0 or 1.
_TINY = 1e-30
_STRESSES = {"heat": (1, "CTmax"), "cold": (-1, "CTmin")}


class DeathTime(Curve):
    """The thermal death time line: ``mid``, the log10 of the median lethal time at a temperature."""

    def __init__(self, stress: str, tref: float) -> None:
        if stress not in _STRESSES:
            raise ValueError(f"stress must be 'heat' or 'cold', not {stress!r}.")
        self.stress, self.tref = stress, tref
        self.sign, self.critical = _STRESSES[stress]
        self.parameters = (Parameter(self.critical, self.critical), Parameter("z", "log_z", LOG))
        #: The parameters that place the midpoint.
        self.line: tuple[str, ...] = (self.critical, "z")

    @property
    def key(self) -> str:
        return f"{super().key} {self.stress}"

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        return {
            "temp": covariates["temp"],
            "log_tref": np.full(np.shape(covariates["temp"]), np.log10(self.tref)),
        }

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return {self.critical: max(start["z"], np.ptp(covariates["temp"]) / 8)}

    def relative_mid(self, v: Values) -> Numeric:
        """``mid - log10 tref``."""
        return self.sign * (v[self.critical] - v["temp"]) / v["z"]

    def mid_slopes(self, v: Values) -> dict[str, Numeric]:
        """The derivative of `mid` in each predictor of `line`."""
        return {self.critical: self.sign / v["z"], "z": -self.relative_mid(v)}

    def mean(self, m: Functions, v: Values) -> Numeric:
        return v["log_tref"] + self.relative_mid(v)


class Survival(DeathTime):
    """Survival against temperature and time. `low` lies below `split` and `up` above, within `bounds`.

    `scale` is roughly the response of an unharmed sample: 1 for survival, 100 for percentages.
    `first_split` is where the split lay before any fit moved it.
    """

    def __init__(
        self,
        stress: str,
        tref: float,
        shape: str,
        bounds: tuple[float, float],
        split: float,
        scale: float = 1,
        first_split: float | None = None,
    ) -> None:
        super().__init__(stress, tref)
        if shape not in SIGMOIDS:
            raise ValueError(f"curve must be one of {', '.join(map(repr, SIGMOIDS))}, not {shape!r}.")
        self.shape, self.bounds, self.split, self.scale = shape, bounds, split, scale
        self.first_split = split if first_split is None else first_split
        self.margin, step = MARGIN * scale, Parameter.step * scale
        low = between(bounds[0] + self.margin, split - self.margin)
        up = between(split + self.margin, bounds[1] - self.margin)
        self.parameters += (
            Parameter("low", "low", low, closed=True, step=step),
            Parameter("up", "up", up, closed=True, step=step),
            Parameter("k", "log_k", LOG),
        )

    @property
    def key(self) -> str:
        return f"{super().key} {self.shape}"

    def with_split(self, split: float) -> "Survival":
        if split == self.split:
            return self
        return type(self)(
            self.stress, self.tref, self.shape, self.bounds, split, self.scale, self.first_split
        )

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        time = covariates["time"]
        relative = np.where(time > 0, time / self.tref, 1.0)
        return {"temp": covariates["temp"], "log_time": np.log10(relative), "exposed": np.sign(time)}

    def log_dose(self, m: Functions, v: Values) -> Numeric:
        return v["log_time"] - self.relative_mid(v)

    def mean(self, m: Functions, v: Values) -> Numeric:
        fall = (v["up"] - v["low"]) * SIGMOIDS[self.shape].surviving(m, v["k"] * self.log_dose(m, v))
        return m.cases((v["exposed"] > 0, v["low"] + fall + _TINY), otherwise=v["up"])

    def complement(self, m: Functions, v: Values) -> Numeric:
        fall = (v["up"] - v["low"]) * SIGMOIDS[self.shape].dying(m, v["k"] * self.log_dose(m, v))
        return m.cases((v["exposed"] > 0, _dead_anyway(m, v) + fall), otherwise=_dead_anyway(m, v))


def _dead_anyway(m: Functions, v: Values) -> Numeric:
    return m.absolute(1 - v["up"]) + _TINY  # the call keeps the tiny term from being rounded into the 1
