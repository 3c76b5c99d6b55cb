"""The log likelihood to the second order around a fit, from which score tests need no refit.

A *direction* is a column that might be added to one predictor, its *owner*. Its score is judged once the
model's own coefficients and effects have taken up what they can of it (Neyman's C(alpha) test). So the tests
hold for a sample of the rows, under REML and with priors, where the model's own scores are not zero.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.checks.row_scores import RowScores
from tlsmixed.families.binomial import trials_of
from tlsmixed.fitting.fit import Fit
from tlsmixed.formula import NewRows, Observed
from tlsmixed.numerics.sparse_columns import Columns, SparseColumns
from tlsmixed.numerics.spectra import clear_inverse, eigen
from tlsmixed.targets import rows as at_rows

#: A direction is taken to lie within the model if less than this share of its information is left.
SPANNED = 1e-7
_MOST_LEVERAGE = 0.8


def inverse_of(information: Floats, least: float = 0.0) -> Floats:
    """The inverse of a symmetric matrix, among the directions in which it is clearly positive."""
    if len(information) < 2:
        return np.where(information > least, 1 / information, 0.0)
    if clear := clear_inverse(information, least, 1e-10):
        return clear[0]
    roots, vectors = eigen(information)
    return (vectors * np.where(roots > max(1e-10 * roots[-1], least), 1 / roots, 0.0)) @ vectors.T


class Scores(NamedTuple):
    """For each direction: its score, and that one's variance. That is NaN if the model has it already."""

    score: Floats
    variance: Floats


class Expansion:
    """Arrays have rows on their last axis. Equal rows of a binomial model may be merged into one.

    Attributes
    ----------
    count
        How many of the predictors are expanded: up to the last that is not a plain dispersion.
    owners, design
        The directions of the coefficients that are estimated.
    scores, weights
        The rows' scores once one Newton step has fitted the model to them, and their information.
    """

    def __init__(self, fit: Fit, arrays: RowScores) -> None:
        self.fit, self.arrays, self.effects = fit, arrays, arrays.effects
        problem, likelihood = arrays.problem, fit.likelihood
        parameters = enumerate(likelihood.parameters.values())
        self.count = count = 1 + max(k for k, p in parameters if not p.spread or p.name in likelihood.mixed)
        self._is_whole = len(arrays.rows) == likelihood.design.nobs
        self.weights = np.ascontiguousarray(arrays.weights[:count, :count])
        free = fit.optimum.free if len(fit.x) == len(problem.lower) else problem.lower < problem.upper
        kept = (free[: problem.n_fixed] & (problem.owners < count)).nonzero()[0]
        self.owners, self.design = problem.owners[kept], arrays.design[kept]
        self._loads, self._latents = self.absorbed(self.owners, self.design)
        self._covariance = inverse_of(self._cross(self.owners, self.design, self._latents), 1e-6)
        self.scores = self._stepped(arrays.averaged[:count])

    def _stepped(self, scores: Floats) -> Floats:
        gradient = self._in_coefficients(scores)
        if effects := self.effects:
            gradient -= self._latents @ effects.gradient[0]
        step = self._covariance @ gradient
        moves = (step * (self.owners == np.arange(self.count)[:, None])) @ self.design
        scores = scores - np.einsum("abn,an->bn", self.weights, moves)
        if effects:
            latents = effects.factor.solve(effects.gradient.copy()) - step @ self._latents
            scores -= self.through_effects(effects.layout.to_effects(effects.values, latents), self.weights)
        return scores

    def _in_coefficients(self, rows: Floats) -> Floats:
        """The sum of each coefficient's column times its predictor's `rows`."""
        if isinstance(self.design, SparseColumns):
            return self.design.sums(self.owners, rows)[:, 0]
        return np.vecdot(self.design, rows[self.owners])

    def by_effect(self, owners: Integers, columns: Columns) -> Floats:
        """The information between each direction and each random effect."""
        assert self.effects
        which = owners[:, None] * self.count + np.arange(self.count)
        if isinstance(columns, np.ndarray):
            columns = np.ascontiguousarray(columns)  # another order would be compiled anew
        return self.effects.layout.sum_by_level(columns, which, self.weights.reshape(self.count**2, -1))

    def absorbed(self, owners: Integers, columns: Columns) -> tuple[Floats, Floats]:
        """The information between each direction and u, and the u that mimics the direction best."""
        if not (effects := self.effects):
            return (np.empty((len(owners), 0)),) * 2
        loads = effects.layout.to_latents(effects.values, self.by_effect(owners, columns))
        return loads, effects.factor.solve(loads.copy())

    def through_effects(self, effects: Floats, rows: Floats) -> Floats:
        """For vectors of effects, the sum over predictors of what they add to each, times its `rows`."""
        assert self.effects
        layout = self.effects.layout
        return sum(
            effects[:, start:].take(layout.cells[cells], axis=1) * (z * rows[owner])
            for z, (owner, cells, start) in zip(layout.z, layout.effects.tolist(), strict=True)
        )  # type: ignore[return-value]

    def _cross(self, owners: Integers, columns: Columns, latents: Floats) -> Floats:
        """The marginal information between the coefficients and some directions."""
        products = np.empty((len(self.owners), len(owners)))
        if isinstance(columns, SparseColumns):
            products = columns.products(owners, self.weights)
        elif isinstance(self.design, SparseColumns):
            for j, (k, column) in enumerate(zip(owners, columns, strict=True)):
                products[:, j] = self._in_coefficients(self.weights[:, k] * column)
        else:
            for k in set(owners.tolist()):
                weighted = self.weights[self.owners, k]
                weighted *= self.design
                products[:, owners == k] = weighted @ columns[owners == k].T
        return products - self._loads @ latents.T if self.effects else products

    def added(self, owners: Integers, columns: Floats, of_interest: float = 0.0) -> Scores:
        """The score tests of directions, each as one more coefficient.

        A variance is the model's information, or the rows' own sum of squares if that is more, so that one
        wild row is no evidence. A linear model's information is exact, and moves only halfway. That takes
        time, and is left out if no squared standardised score passes `of_interest`.
        """
        loads, latents = self.absorbed(owners, columns)
        cross = self._cross(owners, columns, latents)
        slopes = cross.T @ self._covariance
        whole = np.vecdot(columns * columns, self.weights[owners, owners])
        left = whole - np.vecdot(loads, latents) - np.vecdot(slopes, cross.T)
        variance = np.where(left > SPANNED * np.abs(whole), left, np.nan)
        score = np.vecdot(columns, self.scores[owners])
        if not (score * score > of_interest * variance).any():
            return Scores(score, variance)
        variance = variance * self.dispersion
        rows = columns * self.noise[owners]
        for k in set(self.owners.tolist()):
            rows -= ((slopes * (self.owners == k)) @ self.design) * self.noise[k]
        if effects := self.effects:
            moved = effects.layout.to_effects(effects.values, latents - slopes @ self._latents)
            rows -= self.through_effects(moved, self.noise)
        squares, count = np.vecdot(rows, rows), self.frequencies.sum()
        if self.fit.likelihood.is_linear:
            return Scores(score, np.maximum(variance, (variance + squares) / 2))
        # Both are too small by the share of the rows that the coefficients have used up.
        return Scores(score, np.maximum(variance, squares) * count / max(count - len(self.owners), 1))

    def couplings(self) -> Iterator[tuple[int, int, Floats]]:
        """Each pair of effects that rows share, and each row's covariance of them, doubled if they differ."""
        if effects := self.effects:
            for e, f, cells, start in effects.layout.couplings[:, :4].tolist():
                yield e, f, effects.spread[start:].take(effects.layout.cells[cells])

    @cached_property
    def leverage(self) -> Floats:
        """The share of each row's own error that the random effects take up."""
        total = np.zeros(self.scores.shape[1])
        if effects := self.effects:
            z, owners = effects.layout.z, effects.layout.effects[:, 0].tolist()
            for e, f, covariance in self.couplings():
                total += covariance * z[e] * z[f] * self.weights[owners[e], owners[f]]
        return total

    @cached_property
    def noise(self) -> Floats:
        """The rows' scores, scaled so that their squares estimate their variances."""
        arrays = self.arrays
        kept = 1 - np.minimum(np.maximum(self.leverage, 0), _MOST_LEVERAGE) if self.effects else 1.0
        if not arrays.joint:
            return self.scores / np.sqrt(kept)
        scores = arrays.central[: self.count]
        if arrays.pools is None:
            return scores / np.sqrt(kept * arrays.joint.columns[-1])
        # A merged row's score is proportional to the sum of its members' residuals.
        gaps = self.response.value - trials_of(self.response) * self.distribution[0]
        total, squares = (np.bincount(arrays.pools, self.frequencies * each) for each in (gaps, gaps * gaps))
        return scores * np.sqrt(squares / np.maximum(total**2, 1e-12 * squares + 1e-300) / kept)

    @cached_property
    def dispersion(self) -> float:
        """How much more the rows vary than a family without a dispersion allows, and at least 1."""
        if any(each.spread for each in self.fit.likelihood.family.parameters):
            return 1.0
        information = self.weights[0, 0].sum()
        return max(1.0, self.noise[0] @ self.noise[0] / information) if information > 0 else 1.0

    # The rows of the data, none merged.

    @cached_property
    def firsts(self) -> Integers:
        """A row of the data for each of these."""
        rows, pools = self.arrays.rows, self.arrays.pools
        if pools is None:
            return rows
        firsts = np.empty(self.scores.shape[1], np.intp)
        firsts[pools] = rows
        return firsts

    def unpooled(self, values: Floats) -> Floats:
        """Values for these rows, spread over those of the data."""
        return values if self.arrays.pools is None else values.take(self.arrays.pools, axis=-1)

    @cached_property
    def response(self) -> Observed:
        response = self.fit.likelihood.design.response
        return response if self._is_whole else response.at_rows(self.arrays.rows)

    @cached_property
    def frequencies(self) -> Floats:
        return self.fit.likelihood.frequencies[self.arrays.rows]

    @cached_property
    def _data_rows(self) -> tuple[NewRows, at_rows.Effects]:
        likelihood, shifts = self.fit.likelihood, self.arrays.shifts
        assert shifts is not None
        rows = at_rows.fitted_rows(likelihood.design)
        if not self._is_whole:
            rows = at_rows.take(rows, self.arrays.rows)
        names = enumerate(likelihood.parameters)
        return rows, {name: self.unpooled(shifts[k]) for k, name in names if name in likelihood.mixed}

    @cached_property
    def distribution(self) -> tuple[Floats, dict[str, Floats]]:
        """The two arguments of the family's methods, at the centre of the effects."""
        return at_rows.distribution(self.fit.likelihood, self.fit.x, *self._data_rows)

    def parameter(self, name: str) -> Floats:
        """A parameter's working value in these rows."""
        likelihood = self.fit.likelihood
        assert self.arrays.predictors is not None
        eta, parameter = (
            self.arrays.predictors[list(likelihood.parameters).index(name)],
            likelihood.parameters[name],
        )
        return eta if likelihood.predictors[name].direct else parameter.working(parameter.link.inverse(eta))
