"""Each row's predictors: their estimates, and the covariances that make up their uncertainty.

Arrays of predictors have the rows along their last axis but one, and the model's parameters along the last.
In memory the rows lie together, since there may be very many of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement, product

import numpy as np
from scipy import special

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import FixedRows, NewRows
from tlsmixed.intervals.allowance import allowance
from tlsmixed.intervals.band import parts_covariance
from tlsmixed.intervals.effect_sums import EffectSum, Kriged, kriged_effects
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.blocks import Block
from tlsmixed.likelihood.predictors import ONE_ROW, Linked, Predictor
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.combinations import Basis, Combinations, Gradients
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.sparse_columns import Coded, entries_by_row
from tlsmixed.targets import rows as at_rows

_LARGEST_BASIS = 6_000  # vectors, for each pair of which a few numbers are kept
#: How many times longer than their sum the vectors in a row's gradient may be. Its variance loses the square.
_MOST_CANCELLED = 3e4


def fixed_part(likelihood: Likelihood, rows: NewRows, x: Floats) -> Floats:
    """The predictors without any random effects."""
    predictors = likelihood.predictors.items()
    return np.array([(p.working if p.direct else p.linked)(x, rows.fixed[name]) for name, p in predictors]).T


def shared_basis(fit: Fit, rows: NewRows) -> Basis | None:
    """The gradients of the coefficients and then of the fitted effects, if the rows each use few of many.

    There is none if the fit's errors need more than quadratic forms of a row's gradient, or if those
    would lose their digits, as with the powers of a year.
    """
    likelihood, count = fit.likelihood, int(np.count_nonzero(rows.complete))
    if all(isinstance(each.coded, np.ndarray) for each in rows.fixed.values()) or rows.points or rows.smooths:
        return None
    if fit.sandwich or fit.contact or fit.penalty or likelihood.curve.limits:
        return None
    if any(_cancels(own, rows.fixed[name]) for name, own in likelihood.predictors.items()):
        return None
    vectors = [_shared_slopes(own, fit.x) for own in likelihood.predictors.values() if own.names]
    if any(codes is not None and (codes >= 0).any() for _, codes in rows.random):
        vectors.append(fit.conditional.response.T)
    size = sum(map(len, vectors))
    return Basis(np.vstack(vectors) * fit.optimum.free) if size <= min(count, _LARGEST_BASIS) else None


def _cancels(predictor: Predictor, rows: FixedRows) -> bool:
    """Whether some row is a small difference of its columns. Whitened, a row has a length of 1 or more."""
    if predictor.direct or not predictor.names or predictor.design.constant:
        return False
    lengths = np.linalg.norm(predictor.design.whitened[0], axis=1)
    return bool((abs(rows.coded) @ lengths > _MOST_CANCELLED).any())


def _shared_slopes(predictor: Predictor, x: Floats) -> Floats:
    """The gradients that rows combine: of a predictor's coefficients, or a direct one's coordinates."""
    span = np.arange(predictor.span.start, predictor.span.stop)
    if predictor.direct:
        return 1.0 * (span[:, None] == np.arange(len(x)))
    if not isinstance(predictor, Linked):
        return complex_step.jacobian(predictor.coefficients, x)
    slopes = np.zeros((len(span), len(x)))
    slopes[:, predictor.span] = predictor.transform
    return slopes


def _loads(predictor: Predictor, x: Floats, rows: FixedRows) -> Coded:
    """Each row's weights on the `_shared_slopes`."""
    if not predictor.direct:
        return rows.coded
    own = partial(predictor.working, rows=ONE_ROW if predictor.design.constant else rows)
    slopes = complex_step.derivative(own, x, _shared_slopes(predictor, x))
    return np.broadcast_to(slopes.T, (rows.size, len(slopes)))


def distribution(
    likelihood: Likelihood, rows: NewRows, predictors: Numeric
) -> tuple[Numeric, dict[str, Numeric]]:
    """A family's arguments at any predictors, with the mean and each parameter kept in range."""
    return distribution_of(likelihood, rows, np.moveaxis(predictors, -1, 0))


def distribution_of(
    likelihood: Likelihood, rows: NewRows, predictors: Iterable[Numeric]
) -> tuple[Numeric, dict[str, Numeric]]:
    """The same from an array for each predictor. These need only broadcast."""
    values, link, family = {}, likelihood.link, likelihood.family
    for (name, own), value in zip(likelihood.predictors.items(), predictors, strict=True):
        if not own.direct:
            value = own.parameter.working(own.parameter.link.inverse(value))
        elif own.names:
            value = complex_step.clip(value, *own.parameter.working_limits)
        values[name] = value
    eta = likelihood.curve.mean(functions, values | likelihood.curve.columns(rows.covariates))
    mean = link.inverse(complex_step.clip(eta, 0.0, np.inf) if link.name in ("inverse", "sqrt") else eta)
    return complex_step.clip(mean, *family.mean_limits), at_rows.family_values(likelihood, rows, values)


@dataclass(frozen=True, eq=False)
class RowPredictors:
    """The predictors of some rows: each parameter's link-scale value, or a direct one's working value.

    Each random term is taken as it was estimated where the row names a level (a code from 0 up), as a fresh
    draw where the code is -1, and as zero where there are no codes. At a new point of a known series it
    is partly the effects around that point, and partly a fresh draw. With the `shared_basis`, gradients are
    combinations of its vectors, and the whole `jacobian` is not needed.
    """

    fit: Fit
    rows: NewRows
    basis: Basis | None = None

    @cached_property
    def names(self) -> list[str]:
        return list(self.fit.likelihood.predictors)

    @cached_property
    def _kriged(self) -> list[Kriged]:
        return list(kriged_effects(self.fit, self.rows))

    @cached_property
    def _fitted_effects(self) -> list[EffectSum]:
        """What the effects of fitted levels add to the predictors."""
        effects = [each.sum for each in self._kriged]
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (codes >= 0).any():
                block, places = self.fit.likelihood.blocks[term], self.fit.conditional.places[term][codes]
                weights = matrix @ block.transform * (codes >= 0)[:, None]
                if term in self.rows.smooths:
                    effects.append(EffectSum(self.names.index(block.parameters[0]), places, weights))
                    continue
                owners = map(self.names.index, block.parameters)
                effects += map(EffectSum, owners, places.T[..., None], weights.T[..., None])
        return effects

    @cached_property
    def centre(self) -> Floats:
        centre = fixed_part(self.fit.likelihood, self.rows, self.fit.x)
        for each in self._fitted_effects:
            centre[:, each.predictor] += each.of(self.fit.conditional.mean)
        return centre

    @cached_property
    def jacobian(self) -> Floats:
        """The derivatives of `centre` in the coordinates, along a new last axis. The BLUPs move too."""
        x, jacobian = self.fit.x, self._zeros(len(self.fit.x))
        for k, (name, own) in enumerate(self.fit.likelihood.predictors.items()):
            if own.names:
                jacobian[:, k] = (_shared_slopes(own, x).T @ _loads(own, x, self.rows.fixed[name]).T).T
        for each in self._fitted_effects:
            jacobian[:, each.predictor] += each.of(self.fit.conditional.response).T
        for kriged in self._kriged:
            jacobian[:, kriged.sum.predictor, kriged.coordinate] += kriged.slope
        jacobian[..., ~self._moving] = 0
        return jacobian

    def _zeros(self, count: int) -> Floats:
        """So many for each row and predictor."""
        return np.zeros((*self.centre.shape, count), order="F")

    @cached_property
    def _gradients(self) -> list[Combinations]:
        """The `jacobian` of each predictor, in the `basis`."""
        assert self.basis
        parts: list[list[tuple[Integers, Floats]]] = [[] for _ in self.names]
        first = 0
        for own, (name, predictor) in zip(parts, self.fit.likelihood.predictors.items(), strict=True):
            rows = self.rows.fixed[name]
            loads = _loads(predictor, self.fit.x, rows) if predictor.names else np.empty((rows.size, 0))
            places, weights = entries_by_row(loads)
            own.append((first + places.T, weights.T))
            first += loads.shape[1]
        for each in self._fitted_effects:
            parts[each.predictor].append((first + each.places.T, each.weights.T))
        stacked = (map(np.vstack, zip(*own, strict=True)) for own in parts)
        return [Combinations(places, weights, self.basis) for places, weights in stacked]

    @cached_property
    def _moving(self) -> Flags:
        """The free coordinates, and a curve's limits even on a cusp: its shape moves in step with them."""
        fit, moving = self.fit, self.fit.optimum.free.copy()
        for limit in fit.likelihood.curve.limits:
            span = fit.likelihood.predictors[limit.name].span
            moving[span] = fit.estimated[span]
        return moving

    def in_coordinates(self, in_predictors: Floats) -> Gradients:
        """Each row's gradient in the coordinates, from that in its predictors."""
        if not self.basis:
            return np.einsum("na,nap->np", in_predictors, self.jacobian)
        weights = [each.weights * slope for each, slope in zip(self._gradients, in_predictors.T, strict=True)]
        return Combinations(
            np.vstack([each.places for each in self._gradients]), np.vstack(weights), self.basis
        )

    def distribution(self, predictors: Numeric) -> tuple[Numeric, dict[str, Numeric]]:
        return distribution(self.fit.likelihood, self.rows, predictors)

    @cached_property
    def from_parameters(self) -> Floats:
        """The covariance that comes from estimating the parameters."""
        if not self.basis:
            return parts_covariance(self.fit, self.jacobian)
        between = self.basis.between(self.fit.spreads)[0]
        return np.array([[a.paired(b, between) for a in self._gradients] for b in self._gradients]).T

    @cached_property
    def from_fitted_levels(self) -> Floats:
        """The covariance of the fitted groups' effects, given the parameters."""
        covariance = self._zeros(len(self.names))
        for first, second in combinations_with_replacement(self._fitted_effects, 2):
            half = first.covariance(second, self.fit.conditional) * (0.5 if first is second else 1.0)
            covariance[:, first.predictor, second.predictor] += half
        return covariance + covariance.swapaxes(1, 2)

    def allowance(self, alpha: float) -> Floats:
        """What the uncertain variances between groups add to the ellipsoid of the predictors' limits."""
        added = self._zeros(len(self.names))
        for term, (matrix, codes) in enumerate(self.rows.random):
            if codes is not None and (own := allowance(self.fit, term)):
                block = self.fit.likelihood.blocks[term]
                owners = np.equal.outer(self.names, block.parameters)
                # A fitted level's interval already allows for its BLUP's change with the variance.
                quantiles = np.where(codes < 0, special.stdtrit(own.df, alpha / 2), special.ndtri(alpha / 2))
                weights = (block.transform.T @ matrix.T) * quantiles
                if term in self.rows.smooths:
                    k = owners.argmax(axis=0)[0]
                    added[:, k, k] += np.einsum("en,en->n", own.by_level[0] @ weights, weights)
                    continue
                products = own.by_level.T.take(codes, axis=-1) * weights * weights[:, None]
                for a, b in product(np.flatnonzero(owners.any(axis=1)), repeat=2):
                    added[:, a, b] += products[owners[a]][:, owners[b]].sum(axis=(0, 1))
        return added

    def near_limits(self, alpha: float) -> tuple[Floats, Floats]:
        """For a share near a limit: how far the ellipsoid's centre moves, and what its diagonal gains.

        The variance of a share, such as an asymptote, grows with its distance from a limit, as that of a rate
        of rare events does. So its profile interval lies z^2 / 3 events further in than Wald's, and the other
        predictors follow it. On the limit, where it has no variance, it gets Wilson's interval.
        """
        fit, z = self.fit, -special.ndtri(alpha / 2)
        moves, gains = np.zeros_like(self.centre), np.zeros_like(self.centre)
        # How far from its limit each resting coordinate's deviance, as a quadratic, reaches z^2.
        slope, curvature = (
            np.abs(fit.optimum.point.gradient) / 2,
            fit.optimum.point.information.diagonal().clip(0),
        )
        # The moves follow the likelihood's own shape, of which a robust covariance is only a noisy picture.
        shape = (
            parts_covariance(fit.with_sandwich(None), self.jacobian) if fit.sandwich else self.from_parameters
        )
        resting = fit.estimated & ~fit.optimum.free
        from_limit = np.fmin(z**2 / (slope + np.sqrt(slope**2 + z**2 * curvature)), fit.scale) * resting
        for k, (name, own) in enumerate(fit.likelihood.predictors.items()):
            if own.direct and own.names and not own.parameter.spread and fit.calibration == "auto":
                below, above = np.abs(self.centre[:, k] - np.c_[list(own.parameter.working_limits)])
                variance = shape[:, k, k].clip(0)
                one_event = np.fmin(variance / np.minimum(below, above), np.sqrt(variance))
                move = z**2 * one_event / 3 * np.where(below < above, 1, -1)
                moves += shape[:, k] * np.nan_to_num(move / variance)[:, None]
                if resting[own.span].any():
                    loads = _loads(own, fit.x, self.rows.fixed[name])
                    gains[:, k] = (np.abs(loads) @ from_limit[own.span]) ** 2
        return moves, gains

    def _group_loads(self, seen: bool) -> list[tuple[Block, Floats]]:
        """The random terms' columns, one a row, where the row's level is `seen`, or where it is not."""
        unseen = [np.nan if codes is None else 1.0 * (codes < 0) for _, codes in self.rows.random]
        for each in self._kriged:
            unseen[each.term] *= each.left_open
        loads = []
        for block, (matrix, codes), share in zip(
            self.fit.likelihood.blocks, self.rows.random, unseen, strict=True
        ):
            if codes is not None and not block.design.term.is_smooth and np.any(share != seen):
                variance = 1.0 if block.design.known is None else block.design.known.mean_variance
                loads.append((block, matrix.T * np.sqrt(variance * np.abs(seen - share))))
        return loads

    def between_groups(self, x: Numeric, seen: bool) -> Numeric:
        """The covariance, over all groups, of the effects of those terms whose level is `seen`, or is not."""
        covariance = np.zeros((*x.shape[:-1], len(self.names), *self.centre.shape[::-1]), x.dtype)
        for block, loads in self._group_loads(seen):
            owners, sigma = np.array([self.names.index(name) for name in block.parameters]), block.matrix(x)
            for a, b in product(np.unique(owners).tolist(), repeat=2):
                part = sigma[..., owners == a, :][..., owners == b] @ loads[owners == b]
                covariance[..., a, b, :] += (part * loads[owners == a]).sum(axis=-2)
        return np.moveaxis(covariance, -1, -3)

    def between_groups_along(self, direction: Floats, x: Numeric, seen: bool) -> Numeric:
        """The variance that `between_groups` gives to each row's combination of its predictors."""
        total = np.zeros((*x.shape[:-1], len(direction)), x.dtype)
        for block, loads in self._group_loads(seen):
            loads = loads * direction.T[[self.names.index(name) for name in block.parameters]]
            total += np.einsum("...en,en->...n", block.matrix(x) @ loads, loads)
        return total
