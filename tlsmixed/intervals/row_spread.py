"""Each row's predictors: their estimates, their covariance, and the extremes that these allow.

Arrays of predictors have the rows along their last axis but one, and the model's parameters along the last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy import special

from tlsmixed.arrays import Floats, Integers
from tlsmixed.curves.links import LOG, LOGIT, Link
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import FixedRows, NewRows, RandomRows
from tlsmixed.intervals.allowance import allowance
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets import rows as at_rows

_MOST_STEPS = 25


def response_scale(likelihood: Likelihood) -> Link:
    """A link whose limits are those of the response."""
    if likelihood.family.is_unbounded:
        return likelihood.link
    return LOGIT if likelihood.family.mean_limits == (0, 1) else LOG


def take(rows: NewRows, chosen: slice | Integers) -> NewRows:
    """Some of the complete rows."""

    def part(values: Numeric) -> Numeric:
        return None if values is None else values[chosen]

    fixed = {name: FixedRows(*map(part, each)) for name, each in rows.fixed.items()}
    count = len(next(iter(fixed.values())).matrix)
    return NewRows(
        rows.index[:0],
        np.ones(count, dtype=bool),
        {name: part(values) for name, values in rows.covariates.items()},
        part(rows.trials),
        part(rows.weights),
        fixed,
        tuple(RandomRows(*map(part, each)) for each in rows.random),
    )


def _within(value: Numeric, lower: float, upper: float) -> Numeric:
    return np.where(value.real < lower, lower, np.where(value.real > upper, upper, value))


def distribution(
    likelihood: Likelihood, rows: NewRows, predictors: Numeric
) -> tuple[Numeric, dict[str, Numeric]]:
    """A family's arguments at any predictors, with the mean and each parameter kept in range."""
    values, link, family = {}, likelihood.link, likelihood.family
    for (name, own), value in zip(likelihood.predictors.items(), np.moveaxis(predictors, -1, 0), strict=True):
        if not own.direct:
            value = own.parameter.working(own.parameter.link.inverse(value))
        elif own.names:
            value = _within(value, *own.parameter.working_limits)
        values[name] = value
    eta = likelihood.curve.mean(functions, values | likelihood.curve.columns(rows.covariates))
    mean = link.inverse(_within(eta, 0.0, np.inf) if link.name in ("inverse", "sqrt") else eta)
    return _within(mean, *family.mean_limits), at_rows.family_values(likelihood, rows, values)


def gradient(function: Callable[[Numeric], Numeric], predictors: Floats) -> Floats:
    """The slopes of a function of each row's predictors."""
    return complex_step.jacobian(
        lambda shift: function(predictors + shift[:, None]), np.zeros(predictors.shape[-1])
    )


def quadratic(covariance: Numeric, vectors: Floats) -> Numeric:
    return np.einsum("...nab,na,nb->...n", covariance, vectors, vectors)


@dataclass(frozen=True, eq=False)
class RowSpread:
    """The predictors of some rows: each parameter's link-scale value, or a direct one's working value.

    Each random term is taken as it was estimated where the row names a level (a code from 0 up), as a fresh
    draw where the code is -1, and as zero where there are no codes.
    """

    fit: Fit
    rows: NewRows

    @cached_property
    def names(self) -> list[str]:
        return list(self.fit.likelihood.predictors)

    @cached_property
    def _known(self) -> list[tuple[int, Integers, Floats]]:
        """For each of the engine's effects: its predictor, each row's place among all, and its weight."""
        known: list[tuple[int, Integers, Floats]] = []
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (codes >= 0).any():
                block, places = self.fit.likelihood.blocks[term], self.fit.conditional.places[term][codes]
                weights = matrix @ block.transform * (codes >= 0)[:, None]
                known += zip(map(self.names.index, block.parameters), places.T, weights.T, strict=True)
        return known

    @cached_property
    def centre(self) -> Floats:
        x, predictors = self.fit.x, self.fit.likelihood.predictors.items()
        columns = [(p.working if p.direct else p.linked)(x, self.rows.fixed[name]) for name, p in predictors]
        centre = np.stack(columns, axis=-1)
        for k, places, weights in self._known:
            centre[:, k] += weights * self.fit.conditional.mean[places]
        return centre

    @cached_property
    def jacobian(self) -> Floats:
        """The slopes of `centre` in the coordinates, along a new last axis. The BLUPs move too."""
        x, jacobian = self.fit.x, np.zeros((*self.centre.shape, len(self.fit.x)))
        for k, (name, own) in enumerate(self.fit.likelihood.predictors.items()):
            rows = self.rows.fixed[name]
            if own.names and own.direct:
                jacobian[:, k] = complex_step.jacobian(partial(own.working, rows=rows), x)
            elif own.names:
                jacobian[:, k] = rows.matrix @ complex_step.jacobian(own.coefficients, x)
        for k, places, weights in self._known:
            jacobian[:, k] += (self.fit.conditional.response[:, places] * weights).T
        return jacobian * self.fit.optimum.free

    @cached_property
    def from_parameters(self) -> Floats:
        """The covariance that comes from estimating the parameters."""
        moved = self.jacobian.reshape(-1, len(self.fit.x)) @ self.fit.covariance
        return np.einsum("nap,nbp->nab", moved.reshape(self.jacobian.shape), self.jacobian)

    @cached_property
    def from_known(self) -> Floats:
        """The covariance of the fitted groups' effects, given the parameters."""
        covariance = np.zeros((*self.centre.shape, len(self.names)))
        for first, second in combinations_with_replacement(self._known, 2):
            weights = first[2] * second[2] * (0.5 if first is second else 1.0)
            used = weights != 0
            half = weights[used] * self.fit.conditional.covariance(first[1][used], second[1][used])
            covariance[used, first[0], second[0]] += half
        return covariance + covariance.swapaxes(1, 2)

    def allowance(self, alpha: float) -> Floats:
        """What the uncertain variances between groups add to the ellipsoid of the predictors' limits."""
        added = np.zeros((*self.centre.shape, len(self.names)))
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (own := allowance(self.fit, term)):
                block = self.fit.likelihood.blocks[term]
                owners = np.array(self.names)[:, None] == np.array(block.parameters)
                # A fitted level's interval already allows for its BLUP's change with the variance.
                quantiles = np.where(codes < 0, special.stdtrit(own.df, alpha / 2), special.ndtri(alpha / 2))
                weights = owners * (matrix @ block.transform * quantiles[:, None])[:, None]
                added += weights @ own.by_level[codes] @ weights.swapaxes(1, 2)
        return added

    def near_limits(self, alpha: float) -> tuple[Floats, Floats]:
        """How far the predictors' intervals move for a share near a limit, and what their squares gain.

        The variance of a share, such as an asymptote, grows with its distance from a limit, as that of a rate
        of rare events does. So its profile interval lies z^2 / 3 events further in than Wald's, and the other
        predictors follow it. On the limit, where it has no variance, it gets Wilson's interval.
        """
        fit, z = self.fit, -special.ndtri(alpha / 2)
        moves, gains = np.zeros((2, *self.centre.shape))
        pull, bend = np.abs(fit.optimum.point.gradient) / 2, fit.optimum.point.information.diagonal().clip(0)
        resting = fit.estimated & ~fit.optimum.free
        from_limit = np.fmin(z**2 / (pull + np.sqrt(pull**2 + z**2 * bend)), fit.scale) * resting
        for k, (name, own) in enumerate(fit.likelihood.predictors.items()):
            if own.direct and own.names and not own.parameter.spread and fit.calibration == "auto":
                below, above = np.abs(self.centre[:, k] - np.c_[list(own.parameter.working_limits)])
                variance = self.from_parameters[:, k, k].clip(0)
                one_event = np.fmin(variance / np.minimum(below, above), np.sqrt(variance))
                move = z**2 * one_event / 3 * np.where(below < above, 1, -1)
                moves += self.from_parameters[:, k] * np.nan_to_num(move / variance)[:, None]
                own_slopes = complex_step.jacobian(partial(own.working, rows=self.rows.fixed[name]), fit.x)
                gains[:, k] = (np.abs(own_slopes) @ from_limit) ** 2
        return moves, gains

    def between_groups(self, x: Numeric, seen: bool) -> Numeric:
        """The covariance, over all groups, of the effects of those terms whose level is `seen`, or is not."""
        random = tuple(
            RandomRows(matrix * (0.0 if codes is None else ((codes >= 0) == seen)[:, None]), codes)
            for matrix, codes in self.rows.random
        )
        names, own = at_rows.effect_covariance(self.fit.likelihood, x, replace(self.rows, random=random))
        covariance = np.zeros((*own.shape[:-2], len(self.names), len(self.names)), x.dtype)
        places = np.array([self.names.index(name) for name in names], dtype=np.intp)
        covariance[..., places[:, None], places] = own
        return covariance


def farthest(function: Callable[[Numeric], Numeric], centre: Floats, ellipsoid: Floats, sign: int) -> Floats:
    """For each row, the shift within ``shift' ellipsoid^-1 shift <= 1`` that makes sign * function greatest.

    For a monotone function of one linear combination this gives the Wald limit on that combination's scale.
    The search also starts along each axis, since a curve's plateau has no slope towards its fall.
    """

    def unit(direction: Floats) -> Floats:
        direction = direction / np.abs(direction).max(axis=1, keepdims=True)
        return np.nan_to_num(
            direction / np.sqrt(quadratic(ellipsoid, direction))[:, None], posinf=0, neginf=0
        )

    def shift(direction: Floats) -> Floats:
        return np.einsum("nab,nb->na", ellipsoid, direction)

    def attempt(direction: Floats) -> Floats:
        """Keep a direction in the rows where it is better. Returns the gains."""
        value = sign * function(centre + shift(direction))
        gain = np.where(value > height, value - height, 0.0)
        best[gain > 0], height[gain > 0] = direction[gain > 0], value[gain > 0]
        return gain

    best, start = np.zeros_like(centre), sign * function(centre)
    height, axes, share = start.copy(), np.eye(centre.shape[1]), np.ones((len(centre), 1))
    for direction in (sign * gradient(function, centre), *axes, *-axes):
        attempt(unit(np.broadcast_to(direction, centre.shape)))
    for _ in range(_MOST_STEPS):
        turn = unit(sign * gradient(function, centre + shift(best))) - best
        if not (share[:, 0] ** 2 * quadratic(ellipsoid, turn) > 1e-7).any():
            break
        share[
            attempt(unit(best + share * turn))
            <= 0.01 * share[:, 0] * quadratic(ellipsoid, turn) * (height - start)
        ] /= 2
    return shift(best)
