"""Starting values for a survival curve, and the check that survival runs the right way."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from tlsmixed.arrays import Floats
from tlsmixed.curves.survival import Survival
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import Design
from tlsmixed.likelihood import Start
from tlsmixed.models.tls.asymptote_split import asymptotes
from tlsmixed.numerics import functions

_MOST_ROWS = 3_000
_TYPICAL_K, _TYPICAL_Z = 4.0, 4.0
CLEAR_T = 4.0  # the t statistic from which a trend counts as clear


class Shape(NamedTuple):
    """A start: the shares of their ranges by which low and up lie inside, and factors on k and z."""

    low: float = 0.04
    up: float = 0.06
    k: float = 1.2
    z: float = 1.0
    tilt: float = 0.0  # the change in log k for each SD of temperature


USUAL_SHAPE = Shape()
OTHER_SHAPES = (
    Shape(0.02, 0.02, 4.0),
    Shape(0.5, 0.06, 3.0),
    Shape(0.04, 0.5, 3.0),
    Shape(0.6, 0.6, 5.0),
    Shape(0.01, 0.01, 0.6, 2.0),
    Shape(0.2, 0.1, 3.0, 0.5),
    Shape(0.2, 0.1, 3.0, 2.0),
    Shape(0.3, 0.2, 15.0),
    Shape(0.6, 0.05, 12.0, 1.5),
)
#: The k at which survival falls from 90% to 10% within 0.5% of the time, which no assay can tell from a step.
_STEP = 2000.0
STEP_SHAPE = Shape(0.04, 0.04, 20.0)
_DOUBTFUL_SHAPE, _HUNDREDS = 0.25, 200
#: For a steepness that has covariates: a step at one end of the assay, and a gentle fall at the other.
TILTED_SHAPES = tuple(
    Shape(low, up, 4.0, tilt=tilt) for low, up in ((0.1, 0.4), (0.4, 0.05)) for tilt in (-2, 2)
)


class Guess(NamedTuple):
    """A rough curve: the critical temperature for all rows or for each, z and k."""

    critical: Floats | float
    z: float
    k: float


def guess_curve(design: Design, curve: Survival, survival: Floats) -> Guess:
    """Regress the logit of survival on log time, temperature and the fixed terms of CTmax.

    Without asymptotes that is the curve itself. A faint pull towards typical slopes stands in wherever the
    design does not determine one.
    """
    columns = curve.columns(design.covariates)
    exposed = np.flatnonzero(columns["exposed"])
    if len(exposed) > _MOST_ROWS:
        exposed = np.random.default_rng(0).choice(exposed, _MOST_ROWS)
    load, terms = curve.sign * columns["temp"], design.fixed[curve.critical]
    axes = np.array([columns["log_time"][exposed], load[exposed]])
    centre = axes.mean(axis=1)
    shifts = (
        np.ones((1, design.nobs)) if terms.constant else np.vstack([np.ones(design.nobs), terms.whitened[1]])
    )
    x = np.concatenate([axes - centre[:, None], shifts[:, exposed]])
    lower, upper = curve.bounds
    y = np.clip((survival[exposed] - lower) / (upper - lower), 0.01, 0.99)

    typical = np.concatenate([[-_TYPICAL_K, -_TYPICAL_K / _TYPICAL_Z], np.zeros(len(shifts))])
    pull = np.diag(np.full(len(x), 0.002))
    beta = np.zeros(len(x))
    for step in range(4):
        p = functions.expit(beta @ x) if step else (y + 0.25) / 1.5
        weighted = x * (p * (1 - p))
        working = weighted @ (beta @ x if step else functions.logit(p)) + x @ (y - p)
        beta = lapack.dposv(weighted @ x.T + pull, working + pull @ typical)[1]
    if beta[0] > 0 or beta[1] > 0:
        _check_direction(design, curve, survival, columns)

    k = float(np.clip(-beta[0], 1, 20))
    z = float(np.clip(k / max(-beta[1], 1e-9), 0.3, 25))
    logits = beta[2] if terms.constant else beta[2:] @ shifts
    reach = 3 + k * np.ptp(axes[0] + axes[1] / z)
    return Guess(curve.sign * (centre[1] + z * (centre[0] + np.clip(logits, -reach, reach) / k)), z, k)


def start_from(
    guess: Guess, design: Design, curve: Survival, family: Family, shape: Shape = USUAL_SHAPE
) -> Start:
    links = {parameter.name: parameter.link for parameter in curve.parameters}
    temp = design.covariates["temp"]
    tilt = np.exp(shape.tilt * (temp - temp.mean()) / (temp.std() or 1)) if shape.tilt else 1.0
    values = {
        curve.critical: guess.critical,
        "z": guess.z * shape.z,
        "k": guess.k * shape.k * tilt,
        "low": links["low"].shift + shape.low * links["low"].span,
        "up": links["up"].shift + (1 - shape.up) * links["up"].span,
    }
    if family.parameters:
        values |= family.start(
            design.response, curve.mean(functions, values | curve.columns(design.covariates))
        )
    return Start(values, {curve.critical: min(max(guess.z, 1.0), 5.0)}, ceilings={"k": _STEP})


def shape_error(fit: Fit) -> float:
    """The greatest standard error of log z or log k, in its mean or along any of its terms."""
    errors, predictors = np.sqrt(fit.covariance.diagonal()), fit.likelihood.predictors
    return max(errors[predictors[name].span].max(initial=0) for name in ("z", "k"))


def other_shapes(fit: Fit, curve: Survival) -> tuple[Shape, ...]:
    """Where another maximum is plausible, as it is when the asymptotes trade off against the slope.

    Hundreds of animals in small groups can leave k weak too, but only beside the groups' variance. The one
    rival is then a step, with all variation between the groups.
    """
    likelihood, (lower, upper), values = fit.likelihood, curve.bounds, asymptotes(fit)
    is_tilted = not likelihood.design.fixed["k"].constant
    is_unusual = not (fit.optimum.converged and fit.is_determined) or any(
        likelihood.predictors[name].names
        and (len(values[name]) > 1 or abs(values[name][0] - end) > 0.15 * (upper - lower))
        for name, end in (("low", lower), ("up", upper))
    )
    if not is_unusual and shape_error(fit) <= _DOUBTFUL_SHAPE:
        return ()
    has_small_groups = not fit.marginal.takes_effects_as_normal
    if not (is_unusual or is_tilted) and has_small_groups and fit.n_observations >= _HUNDREDS:
        return (STEP_SHAPE,)
    return OTHER_SHAPES + TILTED_SHAPES * is_tilted


def _check_direction(design: Design, curve: Survival, survival: Floats, columns: dict[str, Floats]) -> None:
    """Raise if survival clearly rises with duration or with stress, within groups."""
    exposed = columns["exposed"] > 0
    table = np.vstack(
        [survival, columns["log_time"], curve.sign * columns["temp"], design.fixed[curve.critical].matrix.T]
    )
    table, groups = table[:, exposed], np.zeros(np.count_nonzero(exposed), np.intp)
    if design.random:
        groups = np.unique(design.random[0].codes[exposed], return_inverse=True)[1]
    sizes = np.bincount(groups)
    y, *x = table - np.array([np.bincount(groups, row) / sizes for row in table])[:, groups]
    with_time, with_stress = (partial_t(y, x[j], x[:j] + x[j + 1 :], len(sizes)) > CLEAR_T for j in (0, 1))
    name, time, temp = design.response.name, design.covariate_names["time"], design.covariate_names["temp"]
    survivors = "The response must be survival: pass the survivors, not the deaths"
    if with_time:
        raise DataError(
            f"{name!r} rises with {time!r}. {survivors}, as in `I(total - dead) | trials(total)`."
        )
    if with_stress:
        direction, other = ("rises", "cold") if curve.stress == "heat" else ("falls", "heat")
        raise DataError(
            f"{name!r} {direction} with {temp!r}, under stress={curve.stress!r}. For a {other} assay pass "
            f"stress={other!r}. Otherwise, check the response. {survivors}."
        )


def partial_t(y: Floats, column: Floats, others: list[Floats], absorbed: int) -> float:
    """The t statistic of one column in a regression on it and others; 0 if it adds nothing to them."""
    basis, both = np.transpose(others), np.transpose([y, column])
    y, rest = (both - basis @ np.linalg.lstsq(basis, both)[0]).T
    df = len(y) - absorbed - len(others)
    if rest @ rest <= 1e-12 * (column @ column) + 1e-18 * len(y) or df < 2:
        return 0.0
    slope = (rest @ y) / (rest @ rest)
    return slope * np.sqrt((rest @ rest) * df / (np.sum((y - slope * rest) ** 2) + 1e-9))
