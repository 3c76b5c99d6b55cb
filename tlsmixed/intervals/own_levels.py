"""Prediction intervals for functions of the parameters and of some fitted levels' effects.

They are formed as a fitted row's are. The BLUPs move with the parameters, their variance given the parameters
is added, each part is calibrated, and an uncertain variance between groups gets its `allowance`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.allowance import allowance
from tlsmixed.intervals.band import StandardErrors, wald_calibration, wald_covariance, wald_variance
from tlsmixed.intervals.calibration import Calibrated
from tlsmixed.intervals.effect_calibration import calibrate_effects, pooled
from tlsmixed.intervals.family_variance import FamilyVariance
from tlsmixed.intervals.interval import Interval
from tlsmixed.intervals.row_predictors import RowPredictors, shared_basis
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.rows import fitted_rows
from tlsmixed.targets.target import GroupLevel, Target, combined

METHOD = "prediction"
_TEST_ALPHA = 0.05  # the level at which a test agrees exactly with its interval
_MOST_VALUES = 2_000_000  # in the complex steps of the targets that are differentiated at one time

_of_family: WeakKeyDictionary[Fit, Calibrated] = WeakKeyDictionary()


def _family_calibration(fit: Fit) -> Calibrated:
    """That of the family's variance, averaged over the fitted rows."""
    if fit not in _of_family:
        rows = fitted_rows(fit.likelihood.design)
        inflation, df = FamilyVariance(RowPredictors(fit, rows, shared_basis(fit, rows))).calibration
        means = np.average([inflation, 1 / df], axis=1, weights=fit.likelihood.frequencies)
        _of_family[fit] = Calibrated(means[:1], 1 / means[1:])
    return _of_family[fit]


class OwnLevels:
    """Sets of levels from the same terms. Each has a row of `points`: the coordinates, and then its BLUPs."""

    def __init__(self, fit: Fit, levels: Sequence[Sequence[GroupLevel]]) -> None:
        self._fit, self._terms = fit, [level.term for level in levels[0]]
        self._codes = np.array([[level.code for level in each] for each in levels], dtype=np.intp).T
        blups = (fit.blups[term][codes] for term, codes in zip(self._terms, self._codes, strict=True))
        self.points = np.hstack([np.tile(fit.x, (len(levels), 1)), *blups])
        self._ends = np.cumsum([len(fit.x), *(level.size for level in levels[0])])

    @cached_property
    def _given_parameters(self) -> tuple[Floats, Floats]:
        """For each set, the derivatives of its BLUPs in the coordinates, and their conditional covariance."""
        from scipy.linalg import block_diag

        fit, conditional = self._fit, self._fit.conditional
        places = np.hstack([conditional.places[t][c] for t, c in zip(self._terms, self._codes, strict=True)])
        transform = block_diag(*(fit.likelihood.blocks[term].transform for term in self._terms))
        first, second = np.broadcast_arrays(places[:, None], places[..., None])
        covariance = conditional.covariance(first.ravel(), second.ravel()).reshape(first.shape)
        return transform @ conditional.response.T[places], transform @ covariance @ transform.T

    def covariance(self) -> Floats:
        """The uncalibrated covariance of the errors in the first set's point."""
        count, (response, given) = len(self._fit.x), self._given_parameters
        moves = np.vstack([np.eye(count), response[0]])
        covariance = moves @ wald_covariance(self._fit) @ moves.T
        covariance[count:, count:] += given[0]
        return covariance

    @np.errstate(all="ignore")
    def errors(self, jacobian: Floats, alpha: float | Floats) -> StandardErrors:
        """Those of functions with these gradients at the points: one for each set, or any number for one.

        They include the allowance, on the scale that gives the right limits at this `alpha`.
        """
        fit, (response, given) = self._fit, self._given_parameters
        in_x, *by_level = np.split(jacobian, self._ends[:-1], axis=1)
        in_effects = jacobian[:, None, len(fit.x) :]
        in_x = in_x + (in_effects @ response)[:, 0] * fit.optimum.free
        conditional = np.maximum((in_effects @ given @ in_effects.swapaxes(1, 2))[:, 0, 0], 0)
        blocks = [fit.likelihood.blocks[term] for term in self._terms]

        def between(x: Numeric, seen: bool) -> Numeric:
            each = (
                ((g @ block.matrix(x)) * g).sum(axis=-1) for g, block in zip(by_level, blocks, strict=True)
            )
            return sum(each) if seen else 0.0

        of_parameters = wald_calibration(fit, in_x)
        of_effects = calibrate_effects(fit, between, conditional, _family_calibration(fit))
        from_effects = of_effects.inflation * conditional
        variance = of_parameters.inflation * wald_variance(fit, in_x) + from_effects
        calibration = pooled(of_effects, of_parameters, from_effects / variance)
        scale = (special.ndtri(alpha / 2) / calibration.quantile(alpha)) ** 2
        for term, block, gradient, codes in zip(self._terms, blocks, by_level, self._codes, strict=True):
            if own := allowance(fit, term):
                weights = (gradient @ block.transform)[:, None]
                variance += scale * (weights @ own.by_level[codes] @ weights.swapaxes(1, 2))[:, 0, 0]
        return StandardErrors(np.sqrt(variance), calibration.df)


def _alike(targets: Sequence[Target], key: Callable[[Target], object]) -> list[list[int]]:
    """The positions of the targets, in lists that share a key."""
    found: dict[object, list[int]] = {}
    for k, target in enumerate(targets):
        found.setdefault(key(target), []).append(k)
    return list(found.values())


@np.errstate(all="ignore")
def predicted(
    fit: Fit, targets: Sequence[Target], alpha: float | Floats
) -> tuple[Floats, Floats, StandardErrors]:
    """Each target's estimate, its value on the link scale, and its errors there. All must name levels.

    Targets that differ only in their levels share a function, and are worked out together.
    """
    estimate, linked, error, df = np.full((4, len(targets)), np.nan)
    for rows in _alike(targets, lambda target: tuple(level.term for level in target.levels)):
        own = [targets[k] for k in rows]
        levels = OwnLevels(fit, [target.levels for target in own])
        jacobian, size = np.empty_like(levels.points), 1 + _MOST_VALUES // levels.points.shape[1] ** 2
        for same in _alike(own, lambda target: target.definition):
            for batch in np.split(np.array(same), range(size, len(same), size)):
                first, points, at = own[same[0]], levels.points[batch], [rows[k] for k in batch]
                estimate[at], linked[at] = first.value(points), first.linked(points)
                jacobian[batch] = complex_step.row_gradients(first.linked, points)
        error[rows], df[rows] = levels.errors(jacobian, np.broadcast_to(alpha, len(targets))[rows])
    return estimate, linked, StandardErrors(error, df)


def _prediction_intervals(fit: Fit, targets: Sequence[Target], alpha: Floats) -> list[Interval]:
    estimates, linked, errors = predicted(fit, targets, alpha)
    limits, rows = errors.limits(linked, alpha, lambda ends: ends).T, []
    for target, estimate, ends, error, df in zip(targets, estimates.tolist(), limits, *errors, strict=True):
        if np.isnan(estimate) or not 0 < error < np.inf:
            note = (
                target.refusal or "it cannot be attained at the estimates"
                if np.isnan(estimate)
                else "the data do not determine it, or it rests on a limit, so it has no prediction interval"
            )
            rows.append(
                Interval(estimate, np.nan, np.nan, METHOD, np.nan, "unavailable", "unavailable", note)
            )
        else:
            lower, upper = sorted(target.link.inverse(ends).tolist())
            statuses = ("crossed" if abs(end) < np.inf else "unbounded" for end in (lower, upper))
            rows.append(Interval(estimate, lower, upper, METHOD, df, *statuses))
    return rows


@np.errstate(all="ignore")
def with_predictions(
    fit: Fit,
    targets: Sequence[Target],
    alphas: Sequence[float],
    of_others: Callable[[Sequence[Target], Sequence[float]], list[Interval]],
) -> list[Interval]:
    """Prediction intervals for the targets that name levels, and `of_others` for each distinct other one."""
    keys = [(target.definition, alpha) for target, alpha in zip(targets, alphas, strict=True)]
    own, others = (
        [k for k, target in enumerate(targets) if target.levels],
        dict[tuple[object, float], Target](),
    )
    for key, target in zip(keys, targets, strict=True):
        if not target.levels:
            others.setdefault(key, target)
    rows = of_others(list(others.values()), [alpha for _, alpha in others]) if others else []
    found = dict(zip(others, rows, strict=True))
    predictions = iter(
        _prediction_intervals(fit, [targets[k] for k in own], np.take(alphas, own)) if own else ()
    )
    return [
        next(predictions) if target.levels else found[key] for key, target in zip(keys, targets, strict=True)
    ]


def level_covariance(fit: Fit, targets: Sequence[Target]) -> Floats:
    """The uncalibrated covariance of the errors of some targets, on their link scales."""
    whole = combined("", targets, lambda x, *parts: np.stack([part.linked(x) for part in parts], axis=-1))
    levels = OwnLevels(fit, [whole.levels])
    jacobian = complex_step.jacobian(whole.working, levels.points[0])
    return jacobian @ levels.covariance() @ jacobian.T


@np.errstate(all="ignore")
def level_tests(fit: Fit, pairs: Sequence[tuple[Target, Target]]) -> tuple[Floats, Floats]:
    """The t statistic and df of each pair's difference on the link scale, signed as on the natural one."""
    gaps = [combined("", pair, lambda x, a, b: a.linked(x) - b.linked(x)) for pair in pairs]
    gap, _, errors = predicted(fit, gaps, _TEST_ALPHA)
    rising = [np.sign(np.diff(a.link.inverse(np.array([0.25, 0.5])))[0]) for a, _ in pairs]
    return rising * gap / errors.error, errors.df


@np.errstate(all="ignore")
def natural_errors(fit: Fit, targets: Sequence[Target]) -> tuple[Floats, Floats]:
    """The errors of prediction on the natural scale, and their df, for targets that name levels."""
    _, linked, (error, df) = predicted(fit, targets, _TEST_ALPHA)
    slopes = [
        complex_step.derivative(each.link.inverse, at) for each, at in zip(targets, linked, strict=True)
    ]
    return error * np.abs(slopes), df
