"""Starting values: a first death time line from a regression, and other shapes where a fit leaves doubt."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats, cross_products
from tlsmixed.curves.survival import DeathTime, Survival
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.families.censored.censoring import EXACT, flags_of
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start
from tlsmixed.likelihood.predictors import project
from tlsmixed.models.tls.assay_errors import check_survival_falls, check_times_shorten
from tlsmixed.models.tls.asymptote_split import asymptotes
from tlsmixed.numerics import functions
from tlsmixed.numerics.sparse_columns import stacked

#: What stands in where the data say nothing, and the ranges within which a start is kept.
_TYPICAL_K, _TYPICAL_Z, _TYPICAL_SIGMA = 4.0, 4.0, 0.2
_K_RANGE, _Z_RANGE = (1, 20), (0.3, 25)
#: The rough logistic regression: its most rows, its steps, and its ridge towards the typical values.
_MOST_ROWS, _STEPS, _RIDGE = 3_000, 4, 0.002
#: The k at which survival falls from 90% to 10% within 0.5% of the time, which no assay can tell from a step.
_STEP_K = 2000.0
#: A fit is in doubt from this standard error of log z or log k, or an asymptote this far inside its range.
_DOUBTFUL_ERROR, _DOUBTFUL_ASYMPTOTE = 0.25, 0.15
_MANY_ROWS = 200


class StartingShape(NamedTuple):
    """The shares of their ranges by which low and up lie inside, and factors on the rough k and z."""

    low: float = 0.04
    up: float = 0.06
    k: float = 1.2
    z: float = 1.0
    tilt: float = 0.0  # the change in log k for each SD of temperature


USUAL_SHAPE = StartingShape()
_OTHER_SHAPES = (
    StartingShape(0.02, 0.02, 4.0),
    StartingShape(0.5, 0.06, 3.0),
    StartingShape(0.04, 0.5, 3.0),
    StartingShape(0.6, 0.6, 5.0),
    StartingShape(0.01, 0.01, 0.6, 2.0),
    StartingShape(0.2, 0.1, 3.0, 0.5),
    StartingShape(0.2, 0.1, 3.0, 2.0),
    StartingShape(0.3, 0.2, 15.0),
    StartingShape(0.6, 0.05, 12.0, 1.5),
)
_STEP_SHAPE = StartingShape(0.04, 0.04, 20.0)
#: For a steepness that has covariates: a step at one end of the assay, and a gentle fall at the other.
_TILTED_SHAPES = tuple(
    StartingShape(low, up, 4.0, tilt=tilt) for low, up in ((0.1, 0.4), (0.4, 0.05)) for tilt in (-2, 2)
)


class RoughCurve(NamedTuple):
    """The critical temperature, for all rows or for each, with z and k."""

    critical: Floats | float
    z: float
    k: float


def _units(curve: DeathTime, z: float) -> dict[str, float]:
    """A large but plausible change in the critical temperature is z, but from 1 to 5 degrees."""
    return {curve.critical: min(max(z, 1.0), 5.0)}


class RoughLine(NamedTuple):
    """Static assays, with their log times and the z that those suggest."""

    design: Design
    log_time: Floats
    z: float


def rough_line(design: Design, curve: DeathTime, family: Family, fixed: Mapping[str, float]) -> RoughLine:
    """Regress log time on temperature and the fixed terms of CTmax, taking censored times at face value."""
    response, terms = design.response, design.fixed[curve.critical]
    log_time, stress = family.columns(response)["y"], curve.sign * design.covariates["temp"]
    root = np.sqrt(np.ones(design.nobs) if response.weights is None else response.weights)
    axes = np.array([stress - stress.mean(), np.ones(design.nobs)])
    if isinstance(terms.coded, np.ndarray):
        slope = np.linalg.lstsq((np.vstack([axes, terms.coded.T]) * root).T, log_time * root)[0][0]
    else:  # a factor of many levels, for which a faint ridge stands in for the singular values
        x = stacked([axes, terms.whitened[1]]) * root
        slope = lapack.dposv(cross_products(x) + _RIDGE * np.eye(len(x)), x @ (log_time * root))[1][0]
    if slope > 0:
        check_times_shorten(design, curve, log_time)
    z = fixed.get("z") or float(np.clip(-1 / slope if slope < -1e-9 else _TYPICAL_Z, *_Z_RANGE))
    return RoughLine(design, log_time, z)


def event_time_start(line: RoughLine, curve: DeathTime, fixed: Mapping[str, float]) -> Start:
    """The critical temperatures and the scatter that go with the line's z."""
    design, log_time, z = line
    response, terms = design.response, design.fixed[curve.critical]
    stress = curve.sign * design.covariates["temp"]
    own = curve.sign * (stress + z * (log_time - np.log10(curve.tref)))  # each row's own critical temperature
    critical = project(terms, own)
    spread = float(np.std(own - critical)) / z
    if spread < 1e-9 and "sigma" not in fixed and (flags_of(response) == EXACT).all():
        raise DataError(f"The line fits {response.name!r} exactly, so its scatter cannot be estimated.")
    sigma = spread if spread > 1e-9 else _TYPICAL_SIGMA
    return Start({curve.critical: critical, "z": z, "sigma": sigma}, _units(curve, z))


def rough_curve(design: Design, curve: Survival, survival: Floats) -> RoughCurve:
    """Regress the logit of survival on log time, temperature and the fixed terms of CTmax.

    Without asymptotes that is the curve itself. A faint ridge towards typical values decides wherever the
    design does not.
    """
    columns = curve.columns(design.covariates)
    exposed = np.flatnonzero(columns["exposed"])
    terms = design.fixed[curve.critical]
    if len(exposed) > (most := max(_MOST_ROWS, len(terms.names) ** 2 // 10)):  # each level needs its rows
        exposed = np.random.default_rng(0).choice(exposed, most)
    axes = np.array([columns["log_time"][exposed], curve.sign * columns["temp"][exposed]])
    centre, ones = axes.mean(axis=1), np.ones((1, design.nobs))
    shifts = ones if terms.constant else stacked([ones, terms.whitened[1]])
    x = stacked([axes - centre[:, None], shifts.take(exposed, axis=1)])
    lower, upper = curve.bounds
    y = np.clip((survival[exposed] - lower) / (upper - lower), 0.01, 0.99)

    typical = np.concatenate([[-_TYPICAL_K, -_TYPICAL_K / _TYPICAL_Z], np.zeros(len(shifts))])
    ridge, beta = np.diag(np.full(len(x), _RIDGE)), np.zeros(len(x))
    for step in range(_STEPS):
        p = functions.expit(beta @ x) if step else (y + 0.25) / 1.5
        weights = p * (1 - p)
        working = x @ (weights * (beta @ x if step else functions.logit(p)) + y - p)
        beta = lapack.dposv(cross_products(x * np.sqrt(weights)) + ridge, working + ridge @ typical)[1]
    if beta[0] > 0 or beta[1] > 0:
        check_survival_falls(design, curve, survival, columns["log_time"])

    k = float(np.clip(-beta[0], *_K_RANGE))
    z = float(np.clip(k / max(-beta[1], 1e-9), *_Z_RANGE))
    widest = 3 + k * np.ptp(axes[0] + axes[1] / z)  # keeps the midpoint within 3 logits of the assays
    logits = np.clip(beta[2] if terms.constant else beta[2:] @ shifts, -widest, widest)
    return RoughCurve(curve.sign * (centre[1] + z * (centre[0] + logits / k)), z, k)


def survival_start(
    rough: RoughCurve, design: Design, curve: Survival, family: Family, shape: StartingShape
) -> Start:
    links = {parameter.name: parameter.link for parameter in curve.parameters}
    temp = design.covariates["temp"]
    tilt = np.exp(shape.tilt * (temp - temp.mean()) / (temp.std() or 1)) if shape.tilt else 1.0
    values = {
        curve.critical: rough.critical,
        "z": rough.z * shape.z,
        "k": rough.k * shape.k * tilt,
        "low": links["low"].shift + shape.low * links["low"].span,
        "up": links["up"].shift + (1 - shape.up) * links["up"].span,
    }
    if family.parameters:
        mean = curve.mean(functions, values | curve.columns(design.covariates))
        values |= family.start(design.response, mean)
    return Start(values, _units(curve, rough.z), ceilings={"k": _STEP_K})


def shape_error(fit: Fit) -> float:
    """The greatest standard error of log z or log k, in its mean or along any of its terms."""
    errors, predictors = np.sqrt(fit.covariance.diagonal()), fit.likelihood.predictors
    return max(errors[predictors[name].span].max(initial=0) for name in ("z", "k") if name in predictors)


def other_shapes(fit: Fit, curve: Survival) -> tuple[StartingShape, ...]:
    """Where another maximum is plausible, as it is when the asymptotes trade off against the slope.

    Hundreds of animals in small groups can leave k weak too, but only beside the groups' variance. The one
    other maximum is then a step, with all variation between the groups.
    """
    likelihood, (lower, upper), values = fit.likelihood, curve.bounds, asymptotes(fit)
    is_tilted = not likelihood.design.fixed["k"].constant
    is_unusual = not (fit.optimum.converged and fit.is_determined) or any(
        likelihood.predictors[name].names
        and (len(values[name]) > 1 or abs(values[name][0] - end) > _DOUBTFUL_ASYMPTOTE * (upper - lower))
        for name, end in (("low", lower), ("up", upper))
    )
    if not is_unusual and shape_error(fit) <= _DOUBTFUL_ERROR:
        return ()
    has_small_groups = not fit.marginal.takes_effects_as_normal
    if not (is_unusual or is_tilted) and has_small_groups and fit.n_observations >= _MANY_ROWS:
        return (_STEP_SHAPE,)
    return _OTHER_SHAPES + _TILTED_SHAPES * is_tilted
