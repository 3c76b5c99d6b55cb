"""Starting values for a performance curve: the curve's own guesses, fitted to the model's formulas."""

from collections.abc import Mapping

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.performance import STEPS_IN_RANGE, Performance, Rates
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.numerics import functions

_VARIANCE = 0.02  # of each random effect, in squared plausible steps
_LEAST_MEAN = 0.01  # of the peak, where the family's mean must be positive
_CLEAR = 0.02  # of the assayed range


def groups(design: Design, curve: Curve) -> tuple[list[dict], Integers]:
    """The cells of the factors that the curve depends on, and each row's cell."""
    names = dict.fromkeys(name for each in curve.parameters for name in design.fixed[each.name].variables)
    factors = [name for name in names if design.variables[name].levels is not None]
    return design.cells(factors) if factors else ([{}], np.zeros(design.nobs, np.intp))


@np.errstate(all="ignore")
def performance_starts(
    design: Design, curve: Performance, family: Family, fixed: Mapping[str, float]
) -> list[Start]:
    """Starts that may lead to different maxima, the most promising first."""
    response, temp = design.response, design.covariates["temp"]
    rate, weight = family.scaled(response), np.ones(design.nobs)
    for counts in (response.trials, response.weights):
        weight *= 1.0 if counts is None else counts
    mixed = {name for block in design.random for name in block.parameters}

    def guess(rows: Integers | slice) -> list[dict[str, float]]:
        return curve.starts(Rates(temp[rows], rate[rows], weight[rows], fixed, mixed, float(np.ptp(temp))))

    pooled = guess(slice(None))
    guesses = [{name: np.full(design.nobs, value) for name, value in each.items()} for each in pooled]
    cells, codes = groups(design, curve)
    if curve.limits and len(cells) > 1:  # each cell's limits lie among its own temperatures
        members = (np.flatnonzero(codes == cell) for cell in range(len(cells)))
        own = [(guess(rows) if rate[rows].max() > 0 else pooled)[0] for rows in members]
        guesses.insert(0, {name: np.array([each[name] for each in own])[codes] for name in pooled[0]})
    starts, refusals = [], []
    for values in guesses:
        # A family whose SD vanishes with the mean refuses rows beyond the limits, so then those move out.
        for each in (values, *([_enclosing(values, curve, temp)] if rate.all() else [])):
            try:
                starts.append(_start(dict(each), design, curve, family, fixed))
                break
            except DataError as refusal:
                refusals.append(refusal)
    if not starts:
        raise refusals[0]
    return starts


def _enclosing(values: dict[str, Floats], curve: Performance, temp: Floats) -> dict[str, Floats]:
    """The same guess, with its limits beyond all rows."""
    return values | {
        name: sign * np.maximum(sign * values[name], (sign * temp).max() + _CLEAR * np.ptp(temp))
        for name, sign, _ in curve.limits
    }


def _start(
    values: dict[str, Floats], design: Design, curve: Performance, family: Family, fixed: Mapping[str, float]
) -> Start:
    for each in curve.parameters:
        name, link = each.name, each.link
        values[name] = (
            np.full(design.nobs, fixed[name])
            if name in fixed
            else link.inverse(project(design.fixed[name], link.forward(values[name])))
        )
    temp = design.covariates["temp"]
    height = float(np.mean(values["rmax"]) if "rmax" in values else design.response.value.max())
    mean = curve.mean(functions, values | {"temp": temp})
    if family.mean_limits[0] == 0:
        mean = np.maximum(mean, _LEAST_MEAN * height)
    # A power of two, so that a limit can equal an assay temperature exactly.
    degrees = 2.0 ** round(float(np.log2(np.ptp(temp) / STEPS_IN_RANGE)))
    units = {each.name: degrees for each in curve.limits} | curve.units(float(np.ptp(temp)), height)
    units["sd_slope"] = 1 / height
    return Start(values | family.start(design.response, mean), units, variance=_VARIANCE)
