"""Whether a formula has one axis, what it may then ask for, and the ranges of its asymptotes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.curves.one_axis import AgainstTemperature, AgainstTime, OneAxis
from tlsmixed.curves.survival import MARGIN
from tlsmixed.errors import DataError, FormulaError
from tlsmixed.families import Family
from tlsmixed.formula import Design, Formula, Observed
from tlsmixed.models.tls.response_choices import asymptote_ranges, has_event_times
from tlsmixed.targets.named_levels import slope_variables

_OF_LINE = {"CTmax", "CTmin", "z", "log_z"}
#: The quantile of a measured response that stands for its plateau, and the least share of its range for that.
_PLATEAU, _LEAST_PLATEAU = 0.9, 0.1


def one_axis_curve(formula: Formula, family: Any) -> type[OneAxis] | None:
    """The curve of a formula that has time() alone, or temp() alone and a response that is no event time."""
    called = {term.call()[0] for _, term in formula.first.fixed}
    is_survival = not has_event_times(formula, family) or (
        family is None and "T50" in formula.parameter_names
    )
    if not is_survival or len(called & {"time", "temp"}) != 1 or called & {"ramp", "trace"}:
        return None
    kind = AgainstTime if "time" in called else AgainstTemperature
    for name in (name for name in formula.parameter_names if name in _OF_LINE):
        raise formula.error(
            f"{name} needs both time() and temp(), but {missing_axis(kind)}() is missing. With one axis the "
            f"midpoint is {kind.midpoint.linked}.",
            name,
        )
    return kind


def missing_axis(curve: OneAxis | type[OneAxis]) -> str:
    return "time" if curve.axis == "temp" else "temp"


def refuse_options(kind: type[OneAxis], temp_unit: str | None, **of_both: Any) -> None:
    """Raise on any of the options that only a model with the missing axis has."""
    given = of_both | ({"temp_unit": temp_unit} if kind.axis == "time" else {})
    for name in (name for name, value in given.items() if value is not None and value is not False):
        raise FormulaError(
            f"{name}= needs both time() and temp(), but {missing_axis(kind)}() is missing. Add it, or leave "
            f"out {name}= to estimate {kind.midpoint.name}."
        )


def check_axis(design: Design, curve: OneAxis) -> None:
    """The axis must vary, and the curve alone must say how the response depends on it."""
    column, values = design.covariate_names[curve.axis], design.covariates[curve.axis]
    for name in (parameter.name for parameter in curve.parameters):
        if column in (*design.fixed[name].variables, *slope_variables(design.random, [name])):
            raise FormulaError(
                f"{column!r} is the curve's one axis, so the formula of {name} cannot use it. For a curve "
                "that is not symmetric, choose curve='weibull1' or 'weibull2'."
            )
    if not np.ptp(values):
        raise DataError(f"{column!r} is {values[0]:g} throughout, so there is no curve along it.")


def measured_plateau(response: Observed, family: Family, bounds: tuple[float, float]) -> float:
    """Roughly what an unharmed sample gives. Counts can reach the upper bound, but Fv/Fm stops near 0.7."""
    if family.counted:
        return bounds[1]
    least = bounds[0] + _LEAST_PLATEAU * (bounds[1] - bounds[0])
    return float(np.clip(np.quantile(response.value, _PLATEAU), least, bounds[1]))


def axis_ranges(
    response: Observed, family: Family, bounds: Any, fixed: Mapping[str, float]
) -> tuple[tuple[float, float], float, float]:
    """As `asymptote_ranges`, but one held asymptote leaves the whole range to the other.

    Otherwise the split is at most halfway up to the measured plateau.
    """
    bounds, split, scale = asymptote_ranges(response, family, bounds, fixed)
    gap = 2.5 * MARGIN * scale
    if "low" in fixed:
        return bounds, max(fixed["low"], bounds[0]) + gap, scale
    if "up" in fixed:
        return bounds, min(fixed["up"], bounds[1]) - gap, scale
    return bounds, min(split, (bounds[0] + measured_plateau(response, family, bounds)) / 2), scale
