"""The curves of `tls` for rows that move or are repaired. Only the dose differs from the static ones."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Values
from tlsmixed.curves.parameter import Parameter
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.families.censored.censoring import EXACT
from tlsmixed.formula.response import INTERVAL
from tlsmixed.models.tls.moving.paths import Paths
from tlsmixed.numerics.functions import Functions, Numeric


@dataclass(frozen=True, eq=False)
class _DoseAtExit:
    """The `log_time` of a survival curve."""

    names: ClassVar[tuple[str, ...]] = ("log_time",)
    paths: Paths
    parameters: tuple[str, ...]

    def __call__(self, v: Values) -> Floats:
        return self.paths.jets(v, v["time"])


class _DoseAtFailure(_DoseAtExit):
    """The `y` and the `extent` of `MovingTime`."""

    names = ("y", "extent")

    def __call__(self, v: Values) -> Floats:
        spans, count = np.flatnonzero(v["kind"] == INTERVAL), len(v["kind"])
        if len(spans):  # both ends in one pass
            v = {name: np.concatenate([column, column[spans]]) for name, column in v.items()}
            v["first"][count:] = v["last"][count:]
        jets = self.paths.jets(v, v["first"], with_growth=True)
        jets[np.flatnonzero(v["kind"] != EXACT), 1] = 0
        jets[spans, 1] = (jets[count:, 0] - jets[spans, 0]) / 2
        jets[spans, 0] += jets[spans, 1]
        jets[:, 0, 0] += np.log10(self.paths.tref)
        return jets[:count]


class MovingLine(DeathTime):
    """The line of a `static` curve at each row's reference temperature, with any parameter of repair."""

    _supply: ClassVar[type[_DoseAtExit]] = _DoseAtFailure

    def __init__(self, static: Any, paths: Paths, repair: tuple[Parameter, ...]) -> None:
        vars(self).update(vars(static))
        self.static, self.paths, self._repair = static, paths, repair
        self.parameters = static.parameters + repair
        self.supplied = self._supply(paths, ("z", *(each.name for each in repair)))
        # Under repair a trace's dose has several peaks, and a corner wherever another becomes the highest.
        self.has_cases = bool(repair) and paths.has_traces

    @property
    def key(self) -> str:
        """That of the static curve, which has the same expression and is a special case."""
        return self.static.key

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        path = {role: covariates[role] for role in ("time", "ramp", "trace", "entry") if role in covariates}
        reference = covariates.get("assayed", covariates["temp"])
        return DeathTime.columns(self, {"temp": reference}) | path | {"start": covariates["temp"]}

    def prior_units(self, covariates: Values, start: Values) -> dict[str, float]:
        return super().prior_units({"temp": covariates.get("assayed", covariates["temp"])}, start)


class MovingSurvival(MovingLine, Survival):
    """A survival curve, whose `log_time` is that of the dose."""

    _supply = _DoseAtExit

    def with_split(self, split: float) -> "MovingSurvival":
        return (
            self
            if split == self.split
            else type(self)(self.static.with_split(split), self.paths, self._repair)
        )

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        return super().columns(covariates) | {"exposed": np.sign(covariates["time"])}

    def _with_dose(self, v: Values) -> Values:
        """A kernel is given the dose. Elsewhere it is worked out here."""
        return v if "log_time" in v else {**v, "log_time": self.paths.log_time(v, v["time"]) - v["log_tref"]}

    def mean(self, m: Functions, v: Values) -> Numeric:
        return self.static.mean(m, self._with_dose(v))

    def complement(self, m: Functions, v: Values) -> Numeric:
        return self.static.complement(m, self._with_dose(v))


def static_curve(curve: Any) -> Any:
    """The curve of rows that neither move nor are repaired."""
    return curve.static if isinstance(curve, MovingLine) else curve
