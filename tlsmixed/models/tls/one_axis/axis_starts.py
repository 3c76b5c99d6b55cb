"""Starting values along one axis, from those of the two-axis curve that it is a slice of."""

from dataclasses import replace

import numpy as np

from tlsmixed.curves.one_axis import OneAxis
from tlsmixed.curves.survival import Survival
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start


def as_slice(design: Design, curve: OneAxis) -> tuple[Design, Survival]:
    """The same assay at the reference time, or at 0 degrees, and the curve over both axes."""
    whole = Survival(curve.stress, 1.0, curve.shape, curve.bounds, curve.split, curve.scale)
    covariates = {"time": np.ones(design.nobs), "temp": np.zeros(design.nobs)} | design.covariates
    fixed = design.fixed | {whole.critical: design.fixed[curve.critical]}
    return replace(design, covariates=covariates, fixed=fixed), whole


def along_axis(start: Start, whole: Survival, curve: OneAxis) -> Start:
    """A start of the `whole` curve, in the parameters of its slice."""
    values = dict(start.values)
    critical, z = values.pop(whole.critical), values.pop("z")
    if curve.axis == "time":
        return replace(start, values=values | {"LT50": 10 ** (whole.sign * critical / z)}, units={})
    values |= {"T50": critical, "k": values["k"] / z}
    return replace(start, values=values, units={"T50": start.units[whole.critical]})
