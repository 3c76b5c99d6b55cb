"""The temperatures that were assayed, and the parameters held constant beyond them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.formula import Design
from tlsmixed.likelihood import Likelihood
from tlsmixed.models.tls.lethal_time import death_time_curve
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.named_levels import ParameterAt, slope_variables


def exposed_rows(design: Design) -> Flags:
    """All rows but the controls, whose duration is 0."""
    return design.covariates["time"] > 0 if "time" in design.covariates else np.ones(design.nobs, bool)


def assayed_temps(design: Design) -> Floats:
    """Each row's temperature, or for one that moves, the temperature at which its damage is done."""
    return design.covariates.get("assayed", design.covariates["temp"])


def assayed_range(
    design: Design, at: Mapping[str, Any] | None = None, names: Iterable[str] = ()
) -> tuple[float, float]:
    """The range of assay temperatures at these levels of the named factors, or else of all rows."""
    exposed = own = exposed_rows(design)
    for name in names:
        if at and name in at and name in design.variables and design.variables[name].levels is not None:
            own = own & (design.variables[name].values == at[name])
    temp = assayed_temps(design)[own if own.any() else exposed]
    return float(temp.min()), float(temp.max())


def temperature_dependent(design: Design, names: Iterable[str]) -> list[str]:
    """Those of these parameters whose formulas read the temperature."""
    column = design.covariate_names["temp"]
    return [
        name
        for name in names
        if column in (*design.fixed[name].variables, *slope_variables(design.random, [name]))
    ]


class ClampedParameters:
    """A group's parameters at the setting `at`, and at each of some temperatures.

    A ramp or a trace goes far beyond the assays, where a formula in temperature means nothing. So each
    parameter keeps its value at the nearest assayed temperature. `up` is background survival, which counts
    once, and has its value at the mildest throughout.
    """

    def __init__(
        self, likelihood: Likelihood, names: Iterable[str], at: Mapping[str, Any], temps: Floats
    ) -> None:
        self.each = {
            name: ParameterAt(likelihood, name, _settings(likelihood, name, at, temps)) for name in names
        }
        self.estimable = all(each.rows.estimable.all() for each in self.each.values())

    def values(self, x: Numeric) -> dict[str, Numeric]:
        """Each parameter, with the shape (..., temperatures), or (..., 1) if it is the same at all."""
        return {name: each.working(x) for name, each in self.each.items()}


def _settings(
    likelihood: Likelihood, name: str, at: Mapping[str, Any], temps: Floats
) -> list[Mapping[str, Any]]:
    design, terms = likelihood.design, likelihood.design.fixed[name]
    column = design.covariate_names["temp"]
    if not temperature_dependent(design, [name]):
        return [at]
    ends = assayed_range(design, at, terms.variables)
    mildest = ends[death_time_curve(likelihood).sign < 0]
    own = [mildest] if name == "up" else np.clip(temps, *ends).tolist()
    if levels := design.variables[column].levels:
        own = [levels[np.abs(np.array(levels, dtype=float) - temp).argmin()] for temp in own]
    return [{**at, column: temp} for temp in own]
