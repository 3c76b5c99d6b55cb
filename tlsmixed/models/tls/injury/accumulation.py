"""The course of one group's dose and survival along a trace, as a function of the coordinates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import DeathTime
from tlsmixed.data.durations import one_hour
from tlsmixed.formula import Design, FixedRows
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.injury.dose import Exposure, accumulate
from tlsmixed.models.tls.lethal_time import Shape, level_shift, log_lethal_time, shape_of, shape_parameters
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Numeric

# The survival levels that are followed, as shares of the way from `low` to `up`: closest around one half.
_SHARES = 1 / (1 + np.exp(np.sinh(np.linspace(-3.6, 3.6, 361))))
# The cells across the assayed temperatures, when a parameter depends on temperature.
_CELLS = 48
#: Degrees beyond the assays that still count as within them, so that a trace may rest on the last one.
LEEWAY = 0.01


class Progress(NamedTuple):
    """The dose and the sigmoid's argument at each reading, and the damage done in each cell between knots."""

    dose: Numeric
    argument: Numeric
    by_cell: Floats


def death_time(likelihood: Likelihood) -> DeathTime:
    assert isinstance(likelihood.curve, DeathTime)
    return likelihood.curve


def injury_parameters(likelihood: Likelihood) -> tuple[str, ...]:
    curve = death_time(likelihood)
    return (curve.critical, "z", *shape_parameters(curve))


def assayed(design: Design, at: Mapping[str, Any], names: Iterable[str]) -> tuple[float, float]:
    """The range of assay temperatures at these levels of the named factors, or else of all rows."""
    temp = design.covariates["temp"]
    exposed = design.covariates["time"] > 0 if "time" in design.covariates else np.ones(len(temp), bool)
    own = exposed.copy()
    for name in names:
        if name in at and design.variables[name].levels is not None:
            own &= design.variables[name].values == at[name]
    temp = temp[own if own.any() else exposed]
    return float(temp.min()), float(temp.max())


def knots_for(likelihood: Likelihood, settings: Sequence[Mapping[str, Any]], temp: Floats) -> Floats:
    """Temperatures that span a trace, between which every group's log damage rate is linear."""
    design = likelihood.design
    knots = [end for at in settings for end in np.add(assayed(design, at, at), [-LEEWAY, LEEWAY])]
    for name in injury_parameters(likelihood):
        if design.covariate_names["temp"] in (variables := design.fixed[name].variables):
            knots += [end for at in settings for end in assayed(design, at, variables)]
            knots += list(np.linspace(*assayed(design, {}, ()), _CELLS + 1))
            knots += design.variables[design.covariate_names["temp"]].levels or ()
    ordered = np.unique(np.array([*knots, temp.min() - 1, temp.max() + 1], dtype=float))
    first = np.searchsorted(ordered, temp.min(), "right") - 1
    return ordered[first : max(np.searchsorted(ordered, temp.max()), first + 1) + 1]


class Course:
    """A typical member of the group `at`, under one exposure. `x` may be complex, with leading axes."""

    def __init__(
        self, likelihood: Likelihood, at: Mapping[str, Any], knots: Floats, exposure: Exposure
    ) -> None:
        self.likelihood, self.at, self.knots, self.exposure = likelihood, at, knots, exposure
        self.curve = death_time(likelihood)
        self._hour = one_hour(likelihood.design.time_unit, "heat_injury")
        self._rows = {name: self._design_rows(name) for name in injury_parameters(likelihood)}
        self.estimable = all(rows.estimable.all() for rows in self._rows.values())

    def _design_rows(self, name: str) -> FixedRows:
        """A parameter's row at each knot. Beyond the assayed temperatures it is that of the nearest."""
        design, terms = self.likelihood.design, self.likelihood.design.fixed[name]
        column = design.covariate_names["temp"]
        if column not in terms.variables:
            return terms.at([self.at])
        ends = assayed(design, self.at, terms.variables)
        temps = [ends[self.curve.sign < 0]] if name == "up" else np.clip(self.knots, *ends).tolist()
        if levels := design.variables[column].levels:
            temps = [levels[np.abs(np.array(levels, dtype=float) - temp).argmin()] for temp in temps]
        return terms.at([{**self.at, column: temp} for temp in temps])

    def values(self, x: Numeric) -> dict[str, Numeric]:
        """The parameters at each knot, or just once if they do not depend on temperature."""
        predictors = self.likelihood.predictors
        return {name: predictors[name].working(x, rows).astype(x.dtype) for name, rows in self._rows.items()}

    def shape(self, x: Numeric) -> Shape:
        """The shape at each knot, with one pair of asymptotes: `low` is the least that the trace meets."""
        sigmoid, low, up, k = shape_of(self.curve, self.likelihood.family, self.values(x))
        low, up = low + 0 * k, up + 0 * k[..., :1]
        return Shape(sigmoid, np.take_along_axis(low, low.real.argmin(-1, keepdims=True), -1), up, k)

    def log_rate(self, x: Numeric) -> Numeric:
        """The natural log of lethal doses per hour, at each knot."""
        mid = log_lethal_time(self.curve, self.likelihood.family, self.values(x), self.knots)
        return np.log(self._hour) - np.log(10) * mid

    @np.errstate(all="ignore")
    def progress(self, x: Numeric) -> Progress:
        sigmoid, low, up, _ = self.shape(x)
        survival, log_rate = low + (up - low) * _SHARES, self.log_rate(x)
        values = {name: value[..., None, :] for name, value in self.values(x).items()}
        shift = level_shift(self.curve, self.likelihood.family, values, survival[..., None])
        gain = np.where(np.isnan(shift), 0.0, np.exp(-np.log(10) * shift))  # none at or below low(T)
        gain = np.broadcast_to(gain, (*survival.shape, len(self.knots)))
        return Progress(*accumulate(self.exposure, log_rate, sigmoid.quantile(_SHARES), gain, survival / up))

    @np.errstate(all="ignore")
    def survival(self, x: Numeric, progress: Progress | None = None) -> Numeric:
        """Survival at each reading: an array (..., readings). Pass the `progress` at `x` if it is known."""
        sigmoid, low, up, _ = self.shape(x)
        return low + (up - low) * sigmoid.surviving(functions, (progress or self.progress(x)).argument)
