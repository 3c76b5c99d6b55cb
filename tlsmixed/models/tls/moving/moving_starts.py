"""Starting values for rows that move or are repaired, and the failures that repair makes impossible."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tlsmixed.arrays import Flags
from tlsmixed.curves.curve import Curve, Values
from tlsmixed.families import Family
from tlsmixed.families.censored.censoring import EXACT
from tlsmixed.families.censored.moving_times import MovingTime
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.formula.response import INTERVAL
from tlsmixed.likelihood import Start
from tlsmixed.models.tls.moving.moving_curves import MovingLine
from tlsmixed.models.tls.moving.static_equivalent import static_equivalent
from tlsmixed.targets import rows

#: Rates of repair, in the parameter's steps: those of a first start, in order, and those of further ones.
_FIRST_RATES, _OTHER_RATES = (1.0, 0.3, 0.1), (0.1, 5.0, 25.0)
#: An estimate this near, as a factor, to a rate that makes some failure impossible is decided by that row.
_NEAR_IMPOSSIBLE = 1.02
#: The standard error of the log of repair from which a fit may have another maximum.
_DOUBTFUL_ERROR = 0.4
#: The distance in log z within which the usual z serves for a start.
_NEAR_USUAL = 0.1

Found = TypeVar("Found")


def from_static(
    design: Design, curve: Curve, family: Family, started: Callable[[Design], tuple[Found, float]]
) -> Found:
    """What `started` finds in the static assays that stand for the rows. It gives their z as well.

    Those assays depend on z, so they are made again if the usual one was far off.
    """
    if not (isinstance(curve, MovingLine) and design.moves):
        return started(design)[0]
    found, z = started(static_equivalent(design, family, curve.paths))
    if abs(np.log(z / curve.paths.usual_z)) < _NEAR_USUAL:
        return found
    return started(static_equivalent(design, family, curve.paths, {"z": z}))[0]


def with_repair(
    start: Start, design: Design, curve: Curve, family: Family, fixed: Mapping[str, float]
) -> Start:
    """A start with a rate of repair under which every failure is possible, if the curve has repair."""
    if (repair := curve.parameters[-1]).name != "repair":
        return start
    for rate in [fixed["repair"]] if "repair" in fixed else repair.step * np.array(_FIRST_RATES):
        impossible = _impossible(design, curve, family, {"z": start.values["z"], "repair": rate})
        if not impossible.any():
            break
    _refuse(design, impossible)
    return replace(start, values={**start.values, "repair": rate})


def repair_starts(fit: Fit, first: Start) -> Iterator[Start]:
    """Other rates of repair, where the fit has none or says little about it."""
    predictor = fit.likelihood.predictors.get("repair")
    if predictor is None or not predictor.names:
        return
    size = fit.x[predictor.span] if predictor.direct else 1.0
    errors = np.sqrt(fit.covariance.diagonal()[predictor.span])
    if not (fit.optimum.converged and (errors < _DOUBTFUL_ERROR * size).all()):
        for rate in _OTHER_RATES:
            yield replace(first, values={**first.values, "repair": rate * predictor.parameter.step})


def refuse_failures_below_peak(fit: Fit) -> None:
    """Raise if the search was stopped by an exact time that a little more repair would make impossible.

    The likelihood ends abruptly there, so that one row would decide the estimate and its interval.
    """
    likelihood, design, curve = fit.likelihood, fit.likelihood.design, fit.likelihood.curve
    if design.regimes and "repair" in likelihood.predictors and "repair" not in likelihood.fixed:
        values = rows.working_values(likelihood, fit.x, rows.fitted_rows(design), {})
        more = {"z": values["z"], "repair": _NEAR_IMPOSSIBLE * values["repair"]}
        _refuse(design, _impossible(design, curve, likelihood.family, more, with_intervals=False))


def _impossible(
    design: Design, curve: Curve, family: Family, values: Values, with_intervals: bool = True
) -> Flags:
    """The failures on traces at which the dose is below its earlier peak."""
    if not (design.regimes and isinstance(family, MovingTime)):
        return np.zeros(design.nobs, bool)
    assert curve.supplied
    v = curve.columns(design.covariates) | family.columns(design.response)
    extent = curve.supplied(v | {name: np.broadcast_to(each, design.nobs) for name, each in values.items()})[
        :, 1, 0
    ]
    exact, spanned = (v["kind"] == EXACT) & (extent == -np.inf), (v["kind"] == INTERVAL) & (extent < 1e-14)
    return (exact | (spanned & with_intervals)) & (v["trace"] >= 0)


def _refuse(design: Design, impossible: Flags) -> None:
    response = design.response
    design.reject(
        impossible,
        "Under repair no animal can fail while its dose is below an earlier peak, "
        f"but {response.name!r} is such a time",
        lambda row: f"{response.value[row]:g}",
        "Such data need interval censoring: give each failure as an interval from before that peak, such as "
        "the whole of a bout of stress and the rest after it, with cens(flag, upper).",
    )
